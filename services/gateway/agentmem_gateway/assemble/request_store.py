"""The store as one request uses it. If the store is down, the request goes on with the gateway's cache."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.store import PART, Store
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, Shown
from agentmem_kv import rights
from agentmem_kv.errors import Unavailable


class RequestStore:
    """Once a call has failed, no further write or lookup is tried. So a request waits for the store once."""

    def __init__(self, store: Store, nodes: Nodes, caller: Caller, degraded: Degraded) -> None:
        self._store, self._nodes, self._tenant, self._degraded = store, nodes, caller.tenant, degraded
        self._reader = rights.reader(caller.owner)
        self.saves = True
        self._failure = Unavailable(f"The {PART} service is unavailable")
        # The records that came with the conversation's nodes. None is for one that is not stored.
        self._records: dict[bytes, Rendering | None] = {}
        self._new_originals: set[str] = set()
        self._behind: tuple[Sequence[Draft], asyncio.Future[Any]] | None = None

    @property
    def is_down(self) -> bool:
        return PART in self._degraded

    def no_room(self) -> Unavailable:
        """The error for a prompt that cannot be made to fit while the store is down."""
        return Unavailable(
            f"Without the store, this prompt does not fit the context. {self._failure.message}"
        )

    def cached(self, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        return self._nodes.cached(self._tenant, ids)

    async def find_nodes(self, ids: Sequence[bytes], record_ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """A conversation's nodes. The store notes that it is in use. The records are kept for later."""
        found = await self._find([*ids, *record_ids], b"".join(ids[:1]))
        self._records = {record_id: found.pop(record_id, None) for record_id in dict.fromkeys(record_ids)}
        return found

    async def find_records(self, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        found = await self._find([record_id for record_id in ids if record_id not in self._records], b"")
        return found | {record_id: kept for record_id in ids if (kept := self._records.get(record_id))}

    async def find_view(self, original: Shown, view_id: bytes) -> Rendering | None:
        """An original that this request was the first to store has no view yet."""
        is_new = original.digest in self._new_originals
        return None if is_new else (await self.find_records([view_id])).get(view_id)

    async def _find(self, ids: Sequence[bytes], conversation_id: bytes) -> dict[bytes, Rendering]:
        if ids and not self.is_down:
            try:
                return await self._nodes.find(self._tenant, ids, conversation_id)
            except Unavailable as error:
                self._note_down(error)
        return self.cached(ids)

    async def save(self, drafts: Sequence[Draft]) -> dict[bytes, Rendering]:
        """Returns the renderings that now hold. Raises NotFound if a draft quotes a deleted original."""
        if self.saves and self.is_down:
            self._nodes.save_later(self._tenant, drafts)
        elif self.saves and drafts:
            try:
                await self._save_what_failed()
                return await self._nodes.save(self._tenant, drafts)
            except Unavailable as error:
                self._note_down(error)
        return {draft.id: draft.rendering for draft in drafts}

    async def _save_what_failed(self) -> None:
        """Another gateway may hold other renderings of those messages, from while the store was down."""
        if self._behind and (written := self._behind[1]).done() and written.exception():
            drafts, self._behind = self._behind[0], None
            await self._nodes.save(self._tenant, drafts)

    async def save_soon(self, drafts: Sequence[Draft]) -> None:
        """For drafts that a later request could render again from the client's messages."""
        if self.saves:
            self._behind = drafts, await self._nodes.save_soon(self._tenant, drafts)

    async def put_original(self, text: str, parts: Sequence[str] = ()) -> Shown:
        """Raises Unavailable, because no cache can stand in for a stored original."""
        if self.is_down:
            raise Unavailable(self._failure.message)
        try:
            original, is_new = await self._store.put_original(self._tenant, text, self._reader, parts)
        except Unavailable as error:
            self._note_down(error)
            raise
        if is_new:
            self._new_originals.add(original.digest)
        return original

    def read_original(self, digest: str) -> AsyncIterator[bytes]:
        return self._store.read_original(self._tenant, digest)

    def _note_down(self, error: Unavailable) -> None:
        self._failure = error
        self._degraded.add(PART)
