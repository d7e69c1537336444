"""A memory, cut into units."""

import re
from dataclasses import dataclass

from agentmem_kv import memories
from agentmem_kv.internal.v1.memory_store_pb2 import Revision
from agentmem_kv.text import decode
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.search.cues import ASSISTANTS, USERS
from agentmem_retriever.units.document import Unit
from agentmem_retriever.units.splitting import pieces

_UNIT_CHARS = 600
_TURN = re.compile(
    rf"(?:^|(?<=\r))(?=[^\w\r\n]{{0,3}}({'|'.join(sorted(USERS | ASSISTANTS))})[*\]]{{0,2}}:)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(slots=True, eq=False)
class Entry:
    revision: str
    # Serialized, which takes a fraction of the memory. Empty once it is gone.
    body: bytes
    # Its row in the scope.
    row: int = 0

    @classmethod
    def of(cls, revision: Revision) -> "Entry":
        return cls(revision.name, revision.memory.SerializeToString())

    def read(self) -> Memory:
        return Memory.FromString(self.body)


def units_of(memory: Memory) -> list[Unit]:
    """At least one. In a transcript, each knows its speaker. Date, tags and key find the first."""
    whole = decode(memory.text)
    before, *turns = [whole] if memories.is_tool_result(memory) else _TURN.split(whole)
    spoken = [("", before), *zip(turns[::2], turns[1::2], strict=True)]
    units = [
        Unit(piece, speaker=speaker.lower())
        for speaker, text in spoken
        for piece in pieces(text, _UNIT_CHARS)
        if piece.strip()
    ] or [Unit("")]
    units[0].keywords = " ".join(
        [memories.moment(memory.time_ms).date().isoformat(), memory.key, *memory.tags]
    )
    return units
