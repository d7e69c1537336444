"""Seeing builds through. The store says which are open, so any gateway finishes one that another began."""

import asyncio
import logging
from contextvars import Context

from agentmem_gateway.clients.features import Features
from agentmem_gateway.clients.retriever import Retriever
from agentmem_kv import assets
from agentmem_kv.errors import AgentMemError, NotFound, Unavailable
from agentmem_kv.internal.v1.assets_pb2 import BuildQuery, BuildState, Edition
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.asset_pb2 import Asset

log = logging.getLogger(__name__)

_RETRY_S = 1.0


class Builder:
    def __init__(self, store: Features, retriever: Retriever) -> None:
        self._store, self._retriever = store, retriever
        self._running: dict[tuple[str, str, int], asyncio.Task[None]] = {}

    def start(self, tenant: str, asset: Asset) -> asyncio.Task[None]:
        if (key := (tenant, asset.id, asset.building_version)) not in self._running:
            building = self._build(Actor(tenant=tenant), assets.edition_of(asset, asset.building_version))
            self._running[key] = asyncio.create_task(building, context=Context())
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        return self._running[key]

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def _build(self, actor: Actor, edition: Edition) -> None:
        while True:
            try:
                state = await self._state(actor, edition)
                await self._store.perform(actor, state, Asset)
                if state.is_done:
                    return
            except NotFound:  # It has been deleted.
                return
            except AgentMemError as error:
                log.debug("A build waits: %s", error)
                await asyncio.sleep(_RETRY_S)

    async def _state(self, actor: Actor, edition: Edition) -> BuildState:
        try:
            return await self._retriever.perform(
                actor, BuildQuery(edition=edition), BuildState, edition.asset_id
            )
        except (NotFound, Unavailable):
            raise
        except AgentMemError as error:
            return BuildState(edition=edition, is_done=True, error=error.message)
