"""One scope's memories, indexed, and kept in step with the store."""

import threading
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from agentmem_kv import memories
from agentmem_kv.internal.v1.memory_store_pb2 import FollowScopeResponse
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest
from agentmem_retriever.memory.entry import Entry
from agentmem_retriever.memory.segment import ROW, SHARED, Names, Segment
from agentmem_retriever.search.index import Flags, Ints
from agentmem_retriever.search.vocabulary import Vocabulary
from agentmem_retriever.telemetry import indexing, stage

# A merge holds up the scope's searches, so none makes a larger segment.
_MERGED_UNITS = 20_000
_MERGE_RATIO = 4


class Scope:
    """Rows number its memories, and units their passages, across all segments. Hold `lock` to use it."""

    def __init__(self, tenant: str, name: str) -> None:
        self.tenant, self.name, self.lock = tenant, name, threading.Lock()
        self._start("")

    def _start(self, epoch: str) -> None:
        self.epoch, self.through, self.size_bytes = epoch, 0, 10_000
        self.segments: list[Segment] = []
        self.entries: list[Entry] = []
        self.by_id: dict[str, Entry] = {}
        # Those that may still lack vectors.
        self.unembedded: deque[Entry] = deque()
        self.vocabulary, self._sessions, self._owners = Vocabulary(), Names(), Names()
        self.alive: Flags = np.zeros(0, np.bool_)
        self._join()

    def apply(self, changes: FollowScopeResponse) -> None:
        if changes.epoch != self.epoch:
            self._start(changes.epoch)
        for memory_id in (*changes.gone_ids, *(each.memory.id for each in changes.current)):
            self.drop(memory_id)
        if changes.current:
            self._add([Entry.of(each) for each in changes.current])
        self.through = changes.through

    def drop(self, memory_id: str) -> None:
        if entry := self.by_id.pop(memory_id, None):
            self.size_bytes -= _size_bytes(entry)
            self.alive[entry.row], entry.body = False, b""

    def allowed(self, owner: str, search: SearchMemoriesRequest, without_ids: Sequence[str]) -> Flags:
        rows, allowed, wanted = self.rows, self.alive.copy(), search.filter
        if not search.history:
            allowed &= ~rows["superseded"]
        if not wanted.all_owners:
            allowed &= (rows["private_to"] == SHARED) | (
                rows["private_to"] == self._owners.get(owner, SHARED)
            )
        if wanted.HasField("since_ms"):
            allowed &= rows["time_ms"] >= wanted.since_ms
        if wanted.HasField("until_ms"):
            allowed &= rows["time_ms"] <= wanted.until_ms
        if wanted.kinds:
            allowed &= np.isin(rows["kind"], [memories.KINDS.index(each) for each in wanted.kinds])
        if wanted.session:
            allowed &= rows["session"] == self._sessions.get(f"s{wanted.session}", -1)
        for tag in wanted.tags:
            tagged = np.zeros_like(allowed)
            for segment in self.segments:
                tagged[segment.entries[0].row + np.array(segment.tagged.get(tag, ()), np.int32)] = True
            allowed &= tagged
        allowed[[self.by_id[each].row for each in without_ids if each in self.by_id]] = False
        return allowed

    def units_with(self, phrase: Sequence[str]) -> Ints:
        found = [
            each.index.units_with(phrase) + start
            for each, start in zip(self.segments, self.starts, strict=True)
        ]
        return np.concatenate([np.zeros(0, np.int32), *found])

    @stage("index memories")
    @indexing(time.thread_time)
    def _add(self, new: list[Entry]) -> None:
        self.segments.append(segment := Segment(new, self._sessions, self._owners))
        self.vocabulary.learn(segment.index)
        self.by_id |= {memories.id_of(each.revision): each for each in new}
        self.size_bytes += sum(map(_size_bytes, new))
        self.unembedded.extend(new)
        merged, units = 1, segment.index.size
        for earlier in reversed(self.segments[:-1]):
            if earlier.index.size > _MERGE_RATIO * units or units + earlier.index.size > _MERGED_UNITS:
                break
            merged, units = merged + 1, units + earlier.index.size
        if merged > 1:
            new = [entry for each in self.segments[-merged:] for entry in each.entries if entry.body]
            self.segments[-merged:] = [Segment(new, self._sessions, self._owners)]
        kept = sum(len(each.entries) for each in self.segments[:-1])
        for row, entry in enumerate(new, kept):
            entry.row = row
        self.entries[kept:] = new
        self.alive = np.concatenate([self.alive[:kept], np.ones(len(new), np.bool_)])
        self._join()

    def _join(self) -> None:
        self.rows = np.concatenate([np.zeros(0, ROW), *(each.rows for each in self.segments)])
        sizes = [each.index.size for each in self.segments]
        self.starts: list[int] = np.cumsum([0, *sizes])[:-1].tolist()
        self.first_unit = np.concatenate([[0], np.cumsum(self.rows["units"])])
        self.row_of_unit = np.repeat(np.arange(len(self.rows)), self.rows["units"])
        self.session_of_row = self.rows["session"].astype(np.intp)
        self.unit_length = np.concatenate([np.zeros(0), *(each.index.length for each in self.segments)])
        self.by_assistant = np.concatenate(
            [np.zeros(0, np.bool_), *(each.by_assistant for each in self.segments)]
        )


def _size_bytes(entry: Entry) -> int:
    """Roughly what it takes, with its share of the index."""
    return 500 + 4 * len(entry.body)
