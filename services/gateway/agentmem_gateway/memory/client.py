"""The calls to the store and the retriever that concern memories."""

import asyncio
from contextlib import suppress
from contextvars import Context

from agentmem_gateway.caller import Caller
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Store
from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse
from agentmem_kv.settings import Settings
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest

TIMEOUT_S = 10.0
_MEMORIES_PER_S = 500
# Writes come in bursts, which are indexed as one.
_INDEX_DELAY_S = 0.5


def actor_of(caller: Caller) -> pb.Actor:
    return pb.Actor(tenant=caller.tenant, owner=caller.owner, admin=caller.admin)


class MemoryClient:
    def __init__(self, settings: Settings, store: Store, retriever: Retriever) -> None:
        self.store, self._retriever = store.backend, retriever
        # Without vectors, indexing can wait for the next search.
        self._indexes_ahead = settings.profile != "fast"
        self._indexing: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def put(self, request: pb.PutMemoriesRequest) -> pb.PutMemoriesResponse:
        timeout_s = TIMEOUT_S + len(request.memories) / _MEMORIES_PER_S
        response = await self.store.call(lambda stub: stub.PutMemories, request, timeout_s)
        for scope in {each.scope for each in request.memories}:
            self.index_later(request.actor.tenant, scope)
        return response

    async def in_trail(self, caller: Caller, ids: list[str]) -> set[str]:
        if not ids:
            return set()
        request = pb.FindInTrailRequest(tenant=caller.tenant, ids=ids)
        return set((await self.store.call(lambda stub: stub.FindInTrail, request, TIMEOUT_S)).ids)

    async def find(self, request: FindMemoriesRequest) -> FindMemoriesResponse:
        """A scope's searches all go to one replica, which then has it indexed."""
        key = memories.hashed(request.actor.tenant, request.search.scope)
        return await self._retriever.backend.call(
            lambda stub: stub.FindMemories, request, self._retriever.timeout_s, key
        )

    def index_later(self, tenant: str, scope: str) -> None:
        async def index() -> None:
            await asyncio.sleep(_INDEX_DELAY_S)
            del self._indexing[tenant, scope]
            with suppress(AgentMemError):  # The next search does it too.
                await self.find(
                    FindMemoriesRequest(
                        actor=pb.Actor(tenant=tenant), search=SearchMemoriesRequest(scope=scope)
                    )
                )

        if self._indexes_ahead and (tenant, scope) not in self._indexing:
            self._indexing[tenant, scope] = asyncio.create_task(index(), context=Context())

    def close(self) -> None:
        for each in self._indexing.values():
            each.cancel()
