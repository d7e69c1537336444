"""Offloading and recall outside a chat request, for a client that calls them as tools."""

import hashlib

from agentmem_gateway import chain, recall_tool
from agentmem_gateway.caller import Caller
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.history import make_query
from agentmem_gateway.recall_tool import RecallArguments
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.shown import Shown
from agentmem_gateway.store import Draft, Store
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest, Style
from agentmem_kv.references import DIGITS, SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import encode

# For `lines: all`, since the client's own context is unknown.
_ROOM_TOKENS = 20_000


class Shelf:
    def __init__(self, settings: Settings, catalog: Catalog, store: Store, retriever: Retriever) -> None:
        self._settings, self._catalog, self._store, self._retriever = settings, catalog, store, retriever

    async def offload(self, caller: Caller, text: str, question: str) -> str:
        """Returns the view."""
        original = await self._store.put_original(caller, text)
        await self._note_use(caller, original)
        style = await self.style(self._settings.view_budget)
        return (await self._retriever.view(caller, original, make_query(question), style)).text

    async def recall(self, caller: Caller, arguments: RecallArguments) -> str:
        if not DIGITS.fullmatch(arguments.ref):
            raise InvalidRequest(f"'ref' must be {SCHEME} and 12 to 64 hex digits", param="ref")
        hasher = hashlib.sha256()
        async for piece in self._store.read_original(caller, arguments.ref):
            hasher.update(piece)
        await self._note_use(caller, original := Shown(SCHEME + arguments.ref, hasher.hexdigest()))
        request = RecallRequest(
            style=await self.style(self._settings.recall_budget),
            offset=arguments.offset,
            room_tokens=_ROOM_TOKENS,
        )
        for name, value in (arguments.selectors or {"lines": "1-"}).items():
            setattr(request, name, encode(value))
        return (await self._retriever.recall(caller, original, request)).text

    async def _note_use(self, caller: Caller, original: Shown) -> None:
        """To retention, it is a conversation of one node."""
        node_id = chain.derive(b"", "offloaded", original.digest)
        await self._store.freeze(caller, [Draft(node_id, Rendering([], 0, 0, (original,)), b"", node_id)])

    async def style(self, budget_tokens: int) -> Style:
        tokenizer = (await self._catalog.lookup("")).counter.name
        return Style(budget_tokens=budget_tokens, tokenizer=tokenizer, recall_tool=recall_tool.NAME)
