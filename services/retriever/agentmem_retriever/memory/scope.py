"""One scope's memories, indexed, and kept in step with the store."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import count

import numpy as np

from agentmem_kv import memories, times
from agentmem_kv.internal.v1.memory_store_pb2 import FollowScopeResponse
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest
from agentmem_retriever.memory.entry import Entry
from agentmem_retriever.memory.segment import NEVER, ROW, SHARED, Segment, number_of
from agentmem_retriever.search.postings import Flags, Ints
from agentmem_retriever.search.vocabulary import Vocabulary
from agentmem_retriever.telemetry import indexing, stage

# A deletion costs the store's copy of its segment, so no join makes a larger one.
_JOINED_UNITS = 20_000
_JOIN_RATIO = 4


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
        self.vocabulary, self._sessions = Vocabulary(), defaultdict[int, int](count().__next__)
        self.alive: Flags = np.zeros(0, np.bool_)
        self.session_of_row = np.zeros(0, np.intp)
        # Each of ROW's fields, as an array of its own.
        self.rows = {name: np.zeros(0, ROW[name]) for name in ROW.names or ()}
        self._lay_out_units()

    def apply(self, changes: FollowScopeResponse) -> None:
        if changes.epoch != self.epoch:
            self._start(changes.epoch)
        for memory_id in changes.gone_ids:
            self.drop(memory_id)
        if changes.current or changes.index_part:
            self._add(changes)
        self.through = changes.through

    def drop(self, memory_id: str) -> None:
        if entry := self.by_id.pop(memory_id, None):
            self.size_bytes -= _size_bytes(entry)
            self.alive[entry.row], entry.body = False, b""

    def allowed(self, owner: str, search: SearchMemoriesRequest, without_ids: Sequence[str]) -> Flags:
        rows, wanted = self.rows, search.filter
        allowed = self.alive & (rows["expires_ms"] > times.now_ms())
        if wanted.HasField("as_of_ms"):
            allowed &= (rows["time_ms"] <= wanted.as_of_ms) & (rows["valid_to_ms"] > wanted.as_of_ms)
        elif not search.history:
            allowed &= rows["valid_to_ms"] == NEVER
        if not wanted.all_owners:
            allowed &= (rows["private_to"] == SHARED) | (rows["private_to"] == number_of(owner))
        if wanted.HasField("since_ms"):
            allowed &= rows["time_ms"] >= wanted.since_ms
        if wanted.HasField("until_ms"):
            allowed &= rows["time_ms"] <= wanted.until_ms
        if wanted.kinds:
            allowed &= np.isin(rows["kind"], [memories.KINDS.index(kind) for kind in wanted.kinds])
        else:  # A profile only repeats facts.
            allowed &= rows["kind"] != memories.KINDS.index("profile")
        if wanted.session:
            allowed &= rows["session"] == number_of(wanted.session)
        for tag in wanted.tags:
            tagged = np.zeros_like(allowed)
            for segment in self.segments:
                tagged[segment.entries[0].row + np.array(segment.tagged.get(tag, ()), np.int32)] = True
            allowed &= tagged
        allowed[[self.by_id[each].row for each in without_ids if each in self.by_id]] = False
        return allowed

    def units_with(self, phrase: Sequence[str]) -> Ints:
        if not all(map(self.vocabulary.__contains__, phrase)):
            return np.zeros(0, np.int32)
        found = [
            units + start
            for segment, start in zip(self.segments, self._starts, strict=True)
            if len(units := segment.index.units_with(phrase))
        ]
        return np.concatenate(found) if found else np.zeros(0, np.int32)

    @stage("index memories")
    @indexing(time.thread_time)
    def _add(self, changes: FollowScopeResponse) -> None:
        new = (
            Segment.unpack(changes.index_part)
            if changes.index_part
            else Segment.of([*map(Entry.of, changes.current)])
        )
        by_id = {memories.id_of(entry.revision): entry for entry in new.entries}
        for memory_id in by_id.keys() & self.by_id.keys():
            self.drop(memory_id)
        self.by_id |= by_id
        self.vocabulary.learn(new.index)
        self.size_bytes += sum(map(_size_bytes, new.entries))
        self.unembedded.extend(new.entries)
        joined, units = [new], new.index.size
        while self.segments and not new.stored_count:
            earlier = self.segments[-1].index.size
            if earlier > _JOIN_RATIO * units or units + earlier > _JOINED_UNITS:
                break
            joined, units = [self.segments.pop(), *joined], units + earlier
        kept = sum(len(segment.entries) for segment in self.segments)
        self.segments.append(last := Segment.joined(joined) if joined[1:] else new)
        for row, entry in enumerate(last.entries, kept):
            entry.row = row
        self.entries[kept:] = last.entries
        self.alive = np.concatenate([self.alive[:kept], np.ones(len(last.entries), np.bool_)])
        self.rows = {name: np.concatenate([old[:kept], last.rows[name]]) for name, old in self.rows.items()}
        sessions = [*map(self._sessions.__getitem__, last.rows["session"].tolist())]
        self.session_of_row = np.concatenate([self.session_of_row[:kept], sessions])
        self._lay_out_units()

    def _lay_out_units(self) -> None:
        sizes = [segment.index.size for segment in self.segments]
        self._starts: list[int] = np.cumsum([0, *sizes])[:-1].tolist()
        self.first_unit = np.concatenate([[0], np.cumsum(self.rows["units"])])
        self.row_of_unit = np.repeat(np.arange(len(self.alive)), self.rows["units"])
        self.unit_length = np.concatenate([np.zeros(0), *(segment.index.length for segment in self.segments)])
        self.by_assistant = np.concatenate(
            [np.zeros(0, np.bool_), *(each.by_assistant for each in self.segments)]
        )


def _size_bytes(entry: Entry) -> int:
    """Roughly what it takes, with its share of the index."""
    return 500 + 4 * len(entry.body)
