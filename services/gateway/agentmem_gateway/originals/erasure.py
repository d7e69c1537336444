"""Deleting an original, a conversation or a tenant, and dropping this gateway's copies of what is deleted."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from agentmem_gateway.assemble.head import Heads
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.originals.access import reference_digits
from agentmem_gateway.reply.extension import Extension
from agentmem_kv import erasures
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.text import shorten

_CONVERSATION_ID = re.compile(r"(?:[0-9a-fA-F]{2}){8,32}")


class Eraser:
    def __init__(
        self, store: Store, nodes: Nodes, retriever: Retriever, heads: Heads, extensions: Sequence[Extension]
    ) -> None:
        self._store, self._nodes, self._retriever = store, nodes, retriever
        self._heads, self._extensions = heads, extensions

    async def delete_original(self, caller: Caller, reference: str) -> None:
        caller.require_admin()
        digits = reference_digits(reference)
        async with self.erasing(caller.tenant):
            digests = await self._store.delete_original(caller.tenant, digits)
            await self._forget_originals(caller.tenant, digests)

    async def delete_conversation(self, caller: Caller, conversation_id: str) -> None:
        caller.require_admin()
        if not _CONVERSATION_ID.fullmatch(conversation_id):
            raise InvalidRequest(
                "A conversation's id is an even number of 16 to 64 hex digits,"
                f" not {shorten(conversation_id, 80)!r}",
                param="id",
            )
        async with self.erasing(caller.tenant):
            digests = await self._store.delete_conversation(caller.tenant, bytes.fromhex(conversation_id))
            await self._forget_originals(caller.tenant, digests)

    async def delete_tenant(self, caller: Caller) -> None:
        caller.require_admin()
        async with self.erasing(caller.tenant):
            await self._store.delete_tenant(caller.tenant)
        self._forget_tenant(caller.tenant)

    @asynccontextmanager
    async def erasing(self, tenant: str) -> AsyncIterator[None]:
        """Goes around every deletion. What waits for the store is written first, so that it goes too."""
        await self._nodes.flush(tenant)
        for extension in self._extensions:
            await extension.before_erasure(tenant)
        yield
        self._nodes.forget_saved(tenant)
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
                if erasures.WHOLE_TENANT in digests:
                    self._forget_tenant(tenant)
                    continue
                if erasures.MESSAGES in digests:
                    self._nodes.forget_saved(tenant)
                self._nodes.forget_quoting(tenant, digests)
            await asyncio.sleep(erasures.POLL_S)
            await self._refresh()

    async def _forget_originals(self, tenant: str, digests: Sequence[str]) -> None:
        self._nodes.forget_saved(tenant)
        self._nodes.forget_quoting(tenant, set(digests))
        for digest in digests:
            await self._retriever.forget(tenant, digest)

    async def _refresh(self) -> None:
        for extension in self._extensions:
            await extension.refresh()

    def _forget_tenant(self, tenant: str) -> None:
        self._nodes.forget_tenant(tenant)
        self._heads.forget_tenant(tenant)
        for extension in self._extensions:
            extension.forget_tenant(tenant)
