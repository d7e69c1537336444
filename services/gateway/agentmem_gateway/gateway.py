"""The gateway's operations, whichever protocol they arrive in."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Any

from agentmem_gateway import telemetry
from agentmem_gateway.assembler import Assembler
from agentmem_gateway.backend import Backend
from agentmem_gateway.caller import Caller, Doorkeeper
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.engine import Engine
from agentmem_gateway.head import Heads
from agentmem_gateway.inspection import Inspection
from agentmem_gateway.journal import Journal
from agentmem_gateway.messages import count_tokens
from agentmem_gateway.monitor import Monitor
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.record import Record
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Store
from agentmem_gateway.turn import Turn
from agentmem_kv import metrics, tracing
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.references import DIGITS, SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, shorten

PASS_THROUGH_PATHS = ("/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages")


@dataclass(frozen=True)
class Assembly:
    """The request that goes to the engine first."""

    caller: Caller
    body: JsonObject
    tokens_before: int
    tokens_after: int
    references: list[str]

    def headers(self) -> dict[str, str]:
        headers = {
            "x-agentmem-tokens-before": str(self.tokens_before),
            "x-agentmem-tokens-after": str(self.tokens_after),
        }
        if self.caller.degraded:
            headers["x-agentmem-degraded"] = ",".join(sorted(self.caller.degraded))
        return headers


@dataclass(frozen=True)
class Chat:
    assembly: Assembly
    # The chunks of a streamed reply, or else the one whole reply. The engine is called on first use.
    replies: AsyncGenerator[JsonObject, None]
    prompt: Prompt | None = None


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.doorkeeper = Doorkeeper(settings)
        self.engine = Engine(settings)
        self._store, self._retriever, heads = Store(settings), Retriever(settings), Heads(settings)
        self.monitor = Monitor(settings)
        self._backends: list[Backend[Any]] = [
            each.backend for each in (heads, self._store, self._retriever, self.monitor)
        ]
        self._catalog = Catalog(settings, self.engine)
        self._assembler = Assembler(settings, self._catalog, heads, self._store, self._retriever)
        self._journal = Journal(self._store.backend, settings.inspector_requests)
        self.inspection = Inspection(self._journal, self.monitor, settings.trace_url)

    async def warm_up(self) -> None:
        """Connects, and loads the first model's tokenizer, so that the first request need not."""
        await asyncio.gather(*(each.replicas.start() for each in self._backends), self._catalog.lookup(""))

    async def close(self) -> None:
        await self._journal.close()
        await self.engine.close()
        for each in self._backends:
            await each.replicas.close()

    def finish(self, record: Record) -> None:
        telemetry.end(record)
        self._journal.add(record)

    async def metrics_page(self) -> bytes:
        """Services on private sockets are this command's children, which have no page of their own."""
        children = [
            each
            for each in self._backends
            if getattr(self._settings, f"{each.service}_address").startswith("unix:")
        ]
        return b"".join([metrics.page(), *await asyncio.gather(*(each.metrics() for each in children))])

    async def chat(self, caller: Caller, request: ChatRequest) -> Chat:
        record = caller.record
        record.tenant, record.mode, record.model = (
            caller.tenant,
            caller.mode,
            telemetry.name_of(request.model),
        )
        chat = await self._prepare(caller, request)
        record.tokens_before, record.tokens_after = chat.assembly.tokens_before, chat.assembly.tokens_after
        if prompt := chat.prompt:
            record.head, record.digests = prompt.setup.head.copy, list(prompt.shown)
            record.conversation_id, record.tip_id = prompt.conversation_id, prompt.tip_id
        return chat

    async def _prepare(self, caller: Caller, request: ChatRequest) -> Chat:
        if caller.mode == "off":
            counter = (await self._catalog.lookup(request.model)).counter
            tokens = await asyncio.to_thread(count_tokens, counter, request.messages, request.tools)
            untouched = Assembly(caller, request.body, tokens, tokens, [])
            return Chat(untouched, telemetry.observed_round(self.engine, caller, request.body))
        with tracing.span("assemble"):
            prompt = await self._assembler.assemble(caller, request)
        references = [each.reference for each in prompt.shown.values()]
        assembly = Assembly(caller, prompt.body(), prompt.tokens_before, prompt.tokens_after, references)
        return Chat(
            assembly, Turn(self._settings, prompt, self.engine, self._store, self._retriever).run(), prompt
        )

    async def assemble(self, caller: Caller, request: ChatRequest) -> Assembly:
        chat = await self._prepare(caller, request)
        if chat.prompt:
            await chat.prompt.frozen()
        return chat.assembly

    def read_reference(self, caller: Caller, reference: str) -> AsyncIterator[bytes]:
        return self._store.read_original(caller, _digits(reference))

    async def delete_reference(self, caller: Caller, reference: str) -> None:
        caller.require_admin()
        for digest in await self._store.delete_original(caller, _digits(reference)):
            await self._retriever.forget(caller, digest)


def _digits(reference: str) -> str:
    digits = reference.removeprefix(SCHEME)
    if not DIGITS.fullmatch(digits):
        raise InvalidRequest(
            f"A reference is 12 to 64 hex digits, not {shorten(digits, 80)!r}", param="reference"
        )
    return digits.lower()
