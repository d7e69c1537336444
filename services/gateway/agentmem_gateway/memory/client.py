"""The client of the store's memory service, and of the retriever's memory search."""

import asyncio
from collections import Counter
from contextlib import suppress
from contextvars import Context

from agentmem_gateway.clients.features import Features
from agentmem_gateway.clients.retriever import Retriever
from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse
from agentmem_kv.settings import Profile
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest

_TIMEOUT_S = 10.0
_MEMORIES_PER_S = 500
# Writes come in bursts. Waiting this long lets a burst be indexed in one go.
_INDEX_DELAY_S = 0.5
# Without vectors, indexing ahead only serves to keep the stored index current.
_FAST_INDEX_DELAY_S = 30.0
# A write of so many returns once they are indexed.
_INDEXED_AT_ONCE = 1000


class MemoryClient:
    def __init__(self, store: Features, retriever: Retriever, profile: Profile) -> None:
        self.store = store
        self._retriever = retriever
        self._index_delay_s = _INDEX_DELAY_S if profile != "fast" else _FAST_INDEX_DELAY_S
        self._indexing: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def put(self, request: pb.PutMemoriesRequest) -> pb.PutMemoriesResponse:
        timeout_s = _TIMEOUT_S + len(request.memories) / _MEMORIES_PER_S
        response = await self.store.perform(request.actor, request, pb.PutMemoriesResponse, timeout_s)
        for scope, count in Counter(memory.scope for memory in request.memories).items():
            if count >= _INDEXED_AT_ONCE:
                await self._index(request.actor.tenant, scope)
            else:
                self.index_later(request.actor.tenant, scope)
        return response

    async def in_trail(self, tenant: str, ids: list[str]) -> set[str]:
        """Those of the ids that the audit trail has."""
        if not ids:
            return set()
        request = pb.FindInTrailRequest(ids=ids)
        return set((await self.store.perform(pb.Actor(tenant=tenant), request, pb.FindInTrailResponse)).ids)

    async def find(self, request: FindMemoriesRequest) -> FindMemoriesResponse:
        """All searches of one scope go to the same retriever, so that only one retriever indexes it."""
        return await self._retriever.find_memories(
            request, memories.hashed(request.actor.tenant, request.search.scope)
        )

    def index_later(self, tenant: str, scope: str) -> None:
        async def index() -> None:
            await asyncio.sleep(self._index_delay_s)
            del self._indexing[tenant, scope]
            await self._index(tenant, scope)

        if (tenant, scope) not in self._indexing:
            self._indexing[tenant, scope] = asyncio.create_task(index(), context=Context())

    async def _index(self, tenant: str, scope: str) -> None:
        """A search without a query only updates the index. If it fails, the next real search does that."""
        with suppress(AgentMemError):
            search = SearchMemoriesRequest(scope=scope)
            await self.find(FindMemoriesRequest(actor=pb.Actor(tenant=tenant), search=search))

    def close(self) -> None:
        for task in self._indexing.values():
            task.cancel()
