"""Dropping what was derived from deleted originals and memories, even if Qdrant was down at the time."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

import grpc

from agentmem_kv import erasures, rpc
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.segment_store_pb2 import Erasure, ListErasuresRequest
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from agentmem_kv.settings import Settings
from agentmem_retriever.assets.indexes import Indexes
from agentmem_retriever.memory.finder import Finder
from agentmem_retriever.originals.library import Library
from agentmem_retriever.semantic.stages import Stages

_TIMEOUT_S = 10.0


def keep_forgetting(
    store: grpc.Channel,
    settings: Settings,
    holders: Sequence[Library | Finder | Indexes],
    stages: Stages,
    stop: threading.Event,
) -> None:
    stub, cursor, done = SegmentStoreServiceStub(store), erasures.Cursor(), list[Erasure]()
    while not stop.wait(0 if done else erasures.POLL_S):
        request = ListErasuresRequest(since_ms=cursor.since_ms, with_vectors=True, vectors_gone=done)
        done = []
        with suppress(grpc.RpcError, ValueError):  # The second is for a channel that has just been closed.
            listed = stub.ListErasures(request, timeout=_TIMEOUT_S, metadata=rpc.metadata(settings))
            for each in cursor.advance(listed):
                for holder in holders:
                    holder.forget(each.tenant, each.digest)
                stages.forget_held(each.tenant, each.digest)
            done = _without_vectors(stages, listed.with_vectors)
            if listed.disk_is_full:  # The store cannot note them as done, and lists them again.
                stop.wait(erasures.POLL_S)


def _without_vectors(stages: Stages, pending: Iterable[Erasure]) -> list[Erasure]:
    done = []
    with suppress(Unavailable, ImportError):  # The store keeps the rest on its list.
        for each in pending:
            stages.forget(each.tenant, each.digest)
            done.append(each)
    return done
