"""Storing and reading originals outside a chat request: for the MCP tools, and for the refs routes."""

import hashlib
from collections.abc import AsyncIterator

from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.clients.store import Store
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.history import make_query
from agentmem_gateway.conversation.stored import Rendering, Shown, lone_original_id
from agentmem_kv import rights
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1.retriever_pb2 import Style
from agentmem_kv.references import DIGITS, SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import shorten

# The most that `lines: all` gives here, where the size of the client's context is unknown.
_ROOM_TOKENS = 20_000


class Originals:
    def __init__(
        self, settings: Settings, catalog: Catalog, store: Store, nodes: Nodes, retriever: Retriever
    ) -> None:
        self._settings, self._catalog, self._retriever = settings, catalog, retriever
        self._store, self._nodes = store, nodes

    def read(self, caller: Caller, reference: str) -> AsyncIterator[bytes]:
        reader = b"" if caller.admin else rights.reader(caller.owner)
        return self._store.read_original(caller.tenant, reference_digits(reference), reader)

    async def offload(self, caller: Caller, text: str, question: str, degraded: Degraded) -> str:
        """Stores the text for the whole tenant, and returns its view."""
        original, _ = await self._store.put_original(caller.tenant, text, rights.EVERYONE)
        await self._note_use(caller, original, degraded)
        style = await self.style(self._settings.view_budget)
        excerpt = await self._retriever.view(caller.tenant, original, make_query(question), style)
        degraded.update(excerpt.degraded)
        return excerpt.text

    async def recall(self, caller: Caller, arguments: recall_tool.RecallArguments, degraded: Degraded) -> str:
        if not DIGITS.fullmatch(arguments.ref):
            raise InvalidRequest(f"'ref' must be {SCHEME} and 12 to 64 hex digits", param="ref")
        hasher = hashlib.sha256()
        async for piece in self.read(caller, arguments.ref):
            hasher.update(piece)
        original = Shown(SCHEME + arguments.ref, hasher.hexdigest())
        await self._note_use(caller, original, degraded)
        style = await self.style(self._settings.recall_budget)
        request = arguments.request(style, self._settings.lines_tokens)
        request.room_tokens = _ROOM_TOKENS
        excerpt = await self._retriever.recall(caller.tenant, original, request)
        degraded.update(excerpt.degraded)
        return excerpt.text

    async def _note_use(self, caller: Caller, original: Shown, degraded: Degraded) -> None:
        """Retention keeps only what a conversation quotes, so the original gets a one-node conversation."""
        node_id = lone_original_id(original.digest)
        draft = Draft(node_id, Rendering([], 0, 0, (original,)), conversation_id=node_id)
        await RequestStore(self._store, self._nodes, caller, degraded).save([draft])

    async def style(self, budget_tokens: int) -> Style:
        """How to write an excerpt when no request names a model."""
        tokenizer = (await self._catalog.lookup()).counter.name
        return Style(budget_tokens=budget_tokens, tokenizer=tokenizer, recall_tool=recall_tool.NAME)


def reference_digits(reference: str) -> str:
    digits = reference.removeprefix(SCHEME)
    if not DIGITS.fullmatch(digits):
        raise InvalidRequest(
            f"A reference is 12 to 64 hex digits, not {shorten(digits, 80)!r}", param="reference"
        )
    return digits.lower()
