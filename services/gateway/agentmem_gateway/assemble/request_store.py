"""The store as one request uses it. If the store is down, the request goes on with the gateway's cache."""

from collections.abc import AsyncIterator, Sequence

from agentmem_gateway.clients.store import PART, Store
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, Shown
from agentmem_kv.errors import Unavailable

NO_ROOM_WITHOUT_STORE = "The store is unavailable, and without it this prompt does not fit the context"


class RequestStore:
    """Once a call has failed, no further write or lookup is tried. So a request waits for the store once."""

    def __init__(self, store: Store, tenant: str, degraded: Degraded) -> None:
        self._store, self._tenant, self._degraded = store, tenant, degraded
        self.saves = True

    @property
    def is_down(self) -> bool:
        return PART in self._degraded

    def cached(self, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        return self._store.cached(self._tenant, ids)

    async def find(self, ids: Sequence[bytes], conversation_id: bytes = b"") -> dict[bytes, Rendering]:
        """With a conversation's id, the store also notes that the conversation is in use."""
        if ids and not self.is_down:
            try:
                return await self._store.find(self._tenant, ids, conversation_id)
            except Unavailable:
                self._degraded.add(PART)
        return self.cached(ids)

    async def save(self, drafts: Sequence[Draft]) -> dict[bytes, Rendering]:
        """Returns the renderings that now hold. Raises NotFound if a draft quotes a deleted original."""
        if not self.saves:
            return {draft.id: draft.rendering for draft in drafts}
        if self.is_down:
            self._store.save_later(self._tenant, drafts)
        elif drafts:
            try:
                return await self._store.save(self._tenant, drafts)
            except Unavailable:
                self._degraded.add(PART)
        return {draft.id: draft.rendering for draft in drafts}

    async def put_original(self, text: str, parts: Sequence[str] = ()) -> Shown:
        """Raises Unavailable, because no cache can stand in for a stored original."""
        if self.is_down:
            raise Unavailable(f"The {PART} service is unavailable")
        try:
            return await self._store.put_original(self._tenant, text, parts)
        except Unavailable:
            self._degraded.add(PART)
            raise

    def read_original(self, digest: str) -> AsyncIterator[bytes]:
        return self._store.read_original(self._tenant, digest)
