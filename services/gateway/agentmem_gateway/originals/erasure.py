"""Deleting an original or a tenant, and dropping this gateway's copies of whatever has been deleted."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.originals.access import reference_digits
from agentmem_gateway.reply.extension import Extension
from agentmem_kv import erasures
from agentmem_kv.errors import AgentMemError


class Eraser:
    def __init__(
        self, store: Store, retriever: Retriever, heads: Heads, extensions: Sequence[Extension]
    ) -> None:
        self._store, self._retriever, self._heads, self._extensions = store, retriever, heads, extensions

    async def delete_original(self, caller: Caller, reference: str) -> None:
        await self._prepare(caller)
        for digest in await self._store.delete_original(caller.tenant, reference_digits(reference)):
            await self._retriever.forget(caller.tenant, digest)

    async def delete_tenant(self, caller: Caller) -> None:
        await self._prepare(caller)
        await self._store.delete_tenant(caller.tenant)
        self._forget_tenant(caller.tenant)
        await self._refresh()

    async def keep_following(self) -> None:
        """Follows what other gateways and retention delete or change. It runs until it is cancelled."""
        cursor = erasures.Cursor()
        while True:
            erased = defaultdict[str, set[str]](set)
            with suppress(AgentMemError):
                for erasure in cursor.advance(await self._store.erasures(cursor.since_ms)):
                    erased[erasure.tenant].add(erasure.digest)
            for tenant, digests in erased.items():
                if "" in digests:  # An erasure without a digest is of the whole tenant.
                    self._forget_tenant(tenant)
                else:
                    self._store.forget_quoting(tenant, digests)
            await asyncio.sleep(erasures.POLL_S)
            await self._refresh()

    async def _prepare(self, caller: Caller) -> None:
        caller.require_admin()
        for extension in self._extensions:
            await extension.before_erasure(caller.tenant)

    async def _refresh(self) -> None:
        for extension in self._extensions:
            await extension.refresh()

    def _forget_tenant(self, tenant: str) -> None:
        self._store.forget_tenant(tenant)
        self._heads.forget_tenant(tenant)
        for extension in self._extensions:
            extension.forget_tenant(tenant)
