"""What a search must know of a memory without reading it: its row, and its units."""

import re
from enum import IntEnum

import numpy as np

from agentmem_kv import memories, rights, tool_words
from agentmem_kv.text import decode
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.search.cues import ASSISTANTS, USERS
from agentmem_retriever.units.document import Unit
from agentmem_retriever.units.splitting import pieces

SHARED, NEVER = 0, (1 << 63) - 1
# A session and an owner are hashes of their names.
ROW = np.dtype(
    [
        *(
            (name, "i8")
            for name in ("time_ms", "valid_to_ms", "expires_ms", "session", "owner", "private_to")
        ),
        ("units", "i4"),
        *((name, "i1") for name in ("kind", "role")),
        *((name, "?") for name in ("alive", "captured", "only_asks", "outdated")),
    ]
)
UNIT = np.dtype([("length", "f4"), ("by_assistant", "?")])

_UNIT_CHARS = 600
_TURN = re.compile(
    rf"(?:^|(?<=\r))(?=[^\w\r\n]{{0,3}}({'|'.join(sorted(USERS | ASSISTANTS))})[*\]]{{0,2}}:)",
    re.IGNORECASE | re.MULTILINE,
)
# A user's turn that has nothing but questions, with no clause that could state a fact.
_QUESTIONS = re.compile(r"user: (?:[^.!,;:。\uff01\uff0c\uff1a\uff1b\n]|[.!](?=\S)){1,400}[?\uff1f]")
# A shell command that prints files, at the start of a command line or after `&&` or `;`.
_PRINTERS = "|".join([*tool_words.PRINTERS, *tool_words.FINDERS, "git (?:diff|show|grep|blame)"])
_PRINTS_FILES = re.compile(rf'(?:"|&&|;|\\n) ?(?:{_PRINTERS})\b(?!":)')
_NUMBERED_LINES = re.compile(r"^ *\d+(?:\t|→|: ?|\|).*\n *\d+(?:\t|→|: ?|\|)", re.MULTILINE)


class Role(IntEnum):
    """A memory's part in a turn."""

    none = 0
    prompt = 1
    # What the assistant said between its calls, and what it said at the end.
    remark = 2
    answer = 3
    # A tool's result. One that holds a file's text, as it then was, is a `file`.
    result = 4
    file = 5


def number_of(*name: str) -> int:
    return int.from_bytes(memories.hashed(*name)[:8], signed=True)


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


def row_of(memory: Memory, units: list[Unit]) -> tuple[int, ...]:
    return (
        memory.time_ms,
        memory.valid_to_ms if memory.superseded_by else NEVER,
        memory.expires_at_ms if memory.HasField("expires_at_ms") else NEVER,
        # What is derived does not use up its session's share of the hits.
        number_of(memory.session) if memory.session and not memory.derived_from else number_of("", memory.id),
        number_of(memory.owner),
        number_of(memory.owner) if rights.is_personal(memory) else SHARED,
        len(units),
        memories.KINDS.index(memory.kind),
        _role(memory, units),
        True,
        bool(memory.source.node),
        len(units) == 1 and bool(_QUESTIONS.fullmatch(units[0].text)),
        bool(memory.outdated_by),
    )


def _role(memory: Memory, units: list[Unit]) -> Role:
    if memories.is_tool_result(memory):
        return Role.file if _holds_file(*memories.split_result(memory)) else Role.result
    is_message = memory.source.node or (memory.session and len({unit.speaker for unit in units}) == 1)
    if memory.kind != "episode" or not is_message:
        return Role.none
    if memory.text.startswith(b"assistant:"):
        return Role.remark if memory.source.interim else Role.answer
    return Role.prompt if memory.text.startswith(b"user:") else Role.none


def _holds_file(call: str, output: str) -> bool:
    """Long arguments are not kept, but the paths of the files that they read or changed are."""
    tool, _, arguments = call.partition("(")
    words = tool_words.words(tool)
    if words & {"grep", "glob", "ls", "patch", "edit"} or _NUMBERED_LINES.search(output[:1000]):
        return True
    if not arguments.startswith("{"):
        return "." in arguments or "/" in arguments
    keys = map(tool_words.plain, re.findall(r'"(\w+)": ?["\[]', arguments))
    if tool_words.opens(tool) or tool_words.edits(tool):
        return any(map(tool_words.PATH_KEY.search, keys))
    return bool({"command", "cmd"}.intersection(keys) and _PRINTS_FILES.search(arguments))
