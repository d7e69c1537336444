"""Keeping a scope's index in the store, so that a retriever that starts need not read every memory."""

import time
from contextlib import suppress

import zstandard
from google.protobuf.empty_pb2 import Empty

from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.memory_store_pb2 import (
    FollowScopeRequest,
    FollowScopeResponse,
    PutIndexPartRequest,
)
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.memory.segment import FORMAT, Segment
from agentmem_retriever.originals.store import Store

# A smaller segment is indexed in no time.
_LEAST_UNITS = 1000
# A segment that keeps losing memories is stored again at most this often.
_RENEWAL_S = 20.0


def catch_up(store: Store, scope: Scope) -> None:
    """Hold the scope's lock."""
    more, index_format = True, FORMAT
    while more:
        asked = FollowScopeRequest(
            tenant=scope.tenant,
            scope=scope.name,
            epoch=scope.epoch,
            after=scope.through,
            index_format=index_format,
        )
        try:
            scope.apply(changes := store.perform(asked.tenant, asked, FollowScopeResponse))
            more = changes.more
        except zstandard.ZstdError:  # The part is damaged. The memories are read instead, and replace it.
            index_format = 0


def unstored(scope: Scope) -> list[Segment]:
    """Hold the scope's lock. The caller is to store them."""
    found, now = [], time.monotonic()
    for segment in scope.segments:
        first = segment.entries[0].row
        alive = int(scope.alive[first : first + len(segment.entries)].sum())
        is_due = not segment.stored_count or now >= segment.stored_at + _RENEWAL_S
        if alive and alive != segment.stored_count and segment.index.size >= _LEAST_UNITS and is_due:
            segment.stored_count, segment.stored_at = alive, now
            found.append(segment)
    return found


def store_parts(store: Store, scope: Scope, segments: list[Segment]) -> None:
    """It needs no lock, because the store refuses a part in which a memory has changed meanwhile."""
    for segment in segments:
        whole = segment if all(entry.body for entry in segment.entries) else Segment.joined([segment])
        if whole.entries:
            part = PutIndexPartRequest(
                tenant=scope.tenant,
                scope=scope.name,
                epoch=scope.epoch,
                format=FORMAT,
                first_seq=memories.seq_of(whole.entries[0].revision),
                last_seq=memories.seq_of(whole.entries[-1].revision),
                memories=len(whole.entries),
                content=whole.pack(),
            )
            with suppress(AgentMemError):
                store.perform(part.tenant, part, Empty)
