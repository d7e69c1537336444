"""The index of a batch of memories. It never changes; a scope has several, and joins the small ones."""

import io
import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

import numpy as np
import zstandard
from numpy.typing import NDArray

from agentmem_kv import memories, rights
from agentmem_kv.lazy import lazy
from agentmem_kv.text import dump_json
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory.entry import Entry, units_of
from agentmem_retriever.search.cues import ASSISTANTS
from agentmem_retriever.search.postings import Flags, Postings, Terms

# Of `pack`. Raise it when that changes, or how memories fall into units and terms.
FORMAT = 2
SHARED, NEVER = 0, (1 << 63) - 1
# For each memory. A session and an owner are hashes of their names.
ROW = np.dtype(
    [
        *((name, "i8") for name in ("time_ms", "valid_to_ms", "expires_ms", "session", "private_to")),
        ("units", "i4"),
        ("kind", "i1"),
        *((name, "?") for name in ("captured", "only_asks", "outdated", "is_result")),
    ]
)
# A user's turn that has nothing but questions, with no clause that could state a fact.
_QUESTIONS = re.compile(r"user: (?:[^.!,;:。\uff01\uff0c\uff1a\uff1b\n]|[.!](?=\S)){1,400}[?\uff1f]")


def number_of(*name: str) -> int:
    return int.from_bytes(memories.hashed(*name)[:8], signed=True)


@dataclass(eq=False)
class Segment:
    entries: list[Entry]
    rows: NDArray[np.void]
    index: Postings
    # By unit.
    by_assistant: Flags
    # By memory.
    tags: list[list[str]]
    # How many memories the store's copy of it has, if it has one, and when this process wrote that.
    stored_count: int = 0
    stored_at: float = -math.inf

    @classmethod
    def of(cls, entries: list[Entry]) -> "Segment":
        units, rows, tags = [], [], []
        for memory in (entry.read() for entry in entries):
            units += (own := units_of(memory))
            rows.append(_row(memory, len(own), len(own) == 1 and bool(_QUESTIONS.fullmatch(own[0].text))))
            tags.append(list(memory.tags))
        by_assistant = np.array([unit.speaker in ASSISTANTS for unit in units], np.bool_)
        return cls(entries, np.array(rows, ROW), Postings(Terms.of(units)), by_assistant, tags)

    @classmethod
    def joined(cls, segments: Sequence["Segment"]) -> "Segment":
        """Without the memories that are gone."""
        entries = [entry for segment in segments for entry in segment.entries]
        alive = np.array([bool(entry.body) for entry in entries], np.bool_)
        rows = np.concatenate([segment.rows for segment in segments])
        terms = Terms.joined([segment.index.terms for segment in segments])
        kept = np.repeat(alive, rows["units"])
        return cls(
            list(compress(entries, alive)),
            rows[alive],
            Postings(terms if alive.all() else terms.only(kept)),
            np.concatenate([segment.by_assistant for segment in segments])[kept],
            list(compress((tags for segment in segments for tags in segment.tags), alive)),
        )

    @lazy
    def tagged(self) -> dict[str, list[int]]:
        places = defaultdict[str, list[int]](list)
        for place, tags in enumerate(self.tags):
            for tag in tags:
                places[tag].append(place)
        return places

    def pack(self) -> bytes:
        terms, bodies, file = self.index.terms, [entry.body for entry in self.entries], io.BytesIO()
        texts = [terms.names, terms.compounds, self.tags, [entry.revision for entry in self.entries]]
        np.savez(
            file,
            rows=self.rows,
            sequence=terms.sequence,
            by_assistant=self.by_assistant,
            ends=np.cumsum([0, *map(len, bodies)]),
            bodies=np.frombuffer(b"".join(bodies), np.uint8),
            texts=np.frombuffer(dump_json(texts).encode(), np.uint8),
        )
        return zstandard.ZstdCompressor(1, write_checksum=True).compress(file.getvalue())

    @classmethod
    def unpack(cls, packed: bytes) -> "Segment":
        """Raises ZstdError if it is damaged."""
        arrays = np.load(io.BytesIO(zstandard.decompress(packed)))
        names, compounds, tags, revisions = json.loads(arrays["texts"].tobytes())
        bodies, ends = arrays["bodies"].tobytes(), pairwise(arrays["ends"].tolist())
        entries = [
            Entry(revision, bodies[start:end]) for revision, (start, end) in zip(revisions, ends, strict=True)
        ]
        terms = Terms(names, arrays["sequence"], {word: tuple(found) for word, found in compounds.items()})
        return cls(entries, arrays["rows"], Postings(terms), arrays["by_assistant"], tags, len(entries))


def _row(memory: Memory, units: int, only_asks: bool) -> tuple[int, ...]:
    return (
        memory.time_ms,
        memory.valid_to_ms if memory.superseded_by else NEVER,
        memory.expires_at_ms if memory.HasField("expires_at_ms") else NEVER,
        # What is derived does not use up its session's share of the hits.
        number_of(memory.session) if memory.session and not memory.derived_from else number_of("", memory.id),
        number_of(memory.owner) if rights.is_personal(memory) else SHARED,
        units,
        memories.KINDS.index(memory.kind),
        bool(memory.source.node),
        only_asks,
        bool(memory.outdated_by),
        memories.is_tool_result(memory),
    )
