"""The index of a batch of memories. It is built once; a scope has several, and merges the small ones."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np

from agentmem_kv import memories
from agentmem_retriever.memory.entry import Entry, units_of
from agentmem_retriever.memory.graph import Mentions
from agentmem_retriever.search.cues import ASSISTANTS
from agentmem_retriever.search.index import Index

SHARED = -1
# For each memory. A session and an owner are numbers that the scope gives them.
ROW = np.dtype(
    {
        "names": ["time_ms", "session", "private_to", "kind", "captured", "only_asks", "units", "superseded"],
        "formats": ["i8", "i4", "i4", "i1", "?", "?", "i4", "?"],
    }
)
# A user's turn that has nothing but questions, with no clause that could state a fact.
_QUESTIONS = re.compile(r"user: (?:[^.!,;:。\uff01\uff0c\uff1a\uff1b\n]|[.!](?=\S)){1,400}[?\uff1f]")


class Names(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))


class Segment:
    def __init__(self, entries: list[Entry], sessions: Names, owners: Names) -> None:
        self.entries, self.tagged = entries, defaultdict[str, list[int]](list)
        units, rows = [], []
        for at, memory in enumerate(each.read() for each in entries):
            units += (own := units_of(memory))
            private_to = owners[memory.owner] if memory.visibility == memories.PRIVATE else SHARED
            session = sessions[f"s{memory.session}" if memory.session else f"m{memory.id}"]
            kind, captured = memories.KINDS.index(memory.kind), bool(memory.source.node)
            only_asks = len(own) == 1 and bool(_QUESTIONS.fullmatch(own[0].text))
            rows.append(
                (
                    memory.time_ms,
                    session,
                    private_to,
                    kind,
                    captured,
                    only_asks,
                    len(own),
                    bool(memory.superseded_by),
                )
            )
            for tag in memory.tags:
                self.tagged[tag].append(at)
        self.rows, self.index = np.array(rows, ROW), Index(units)
        self.by_assistant = np.array([each.speaker in ASSISTANTS for each in units], np.bool_)

    @cached_property
    def mentions(self) -> Mentions:
        texts = []
        for entry, count in zip(self.entries, self.rows["units"].tolist(), strict=True):
            texts += [each.text for each in units_of(entry.read())] if entry.body else [""] * count
        return Mentions(texts)
