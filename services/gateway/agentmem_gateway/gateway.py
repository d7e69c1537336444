"""The gateway's operations, whichever protocol they arrive in."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from agentmem_gateway import telemetry
from agentmem_gateway.assembler import Assembler
from agentmem_gateway.backend import Backend
from agentmem_gateway.caller import Caller, Doorkeeper
from agentmem_gateway.capacity import Capacity
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.context import Context
from agentmem_gateway.doctor import Doctor
from agentmem_gateway.engine import Engine
from agentmem_gateway.head import Heads
from agentmem_gateway.inspection import Inspection
from agentmem_gateway.journal import Journal
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.injection import Injector
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.messages import count_tokens
from agentmem_gateway.monitor import Monitor
from agentmem_gateway.prompt import Prompt, Setup
from agentmem_gateway.record import Record
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.salt import Salter
from agentmem_gateway.shelf import Shelf
from agentmem_gateway.store import Store
from agentmem_gateway.turn import Turn
from agentmem_gateway.upstream import Upstream
from agentmem_kv import erasures, metrics, tracing
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.references import DIGITS, SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, decode, shorten
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest

PASS_THROUGH_PATHS = (
    "/v1/completions",
    "/v1/embeddings",
    "/v1/responses",
    "/v1/messages",
    "/v1/messages/count_tokens",
)
_STORING_NOTHING = ("off", "canonical")


@dataclass(frozen=True)
class Assembly:
    """The request that goes to the engine first."""

    caller: Caller
    body: JsonObject
    tokens_before: int
    tokens_after: int
    references: list[str]

    def headers(self) -> dict[str, str]:
        return _headers(self.caller, self.tokens_before, self.tokens_after)


@dataclass(frozen=True)
class Chat:
    # A refusal may still change them, until the first reply has come.
    headers: Callable[[], dict[str, str]]
    # The chunks of a streamed reply, or else the one whole reply. The engine is called on first use.
    replies: AsyncGenerator[JsonObject, None]


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.doorkeeper = Doorkeeper(settings)
        self.capacity = Capacity(settings.max_open_requests)
        self.engine = Engine(settings)
        self.upstream = Upstream(self.engine, Salter(settings))
        self._store, self._retriever = Store(settings), Retriever(settings)
        self._journal = Journal(self._store.backend, settings.inspector_requests)
        self.memories = Memories(
            settings, MemoryClient(settings, self._store, self._retriever), self._journal
        )
        self._injector = Injector(settings, self.memories)
        self._heads = Heads(settings, self.memories.pins.text_for)
        self.monitor = Monitor(settings)
        self._backends: list[Backend[Any]] = [
            each.backend for each in (self._heads, self._store, self._retriever, self.monitor)
        ]
        self._catalog = Catalog(settings, self.engine)
        self._assembler = Assembler(settings, self._catalog, self._heads, self._store, self._retriever)
        self.shelf = Shelf(settings, self._catalog, self._store, self._retriever)
        self._doctor = Doctor(settings.band_patterns)
        self.inspection = Inspection(self._journal, self.monitor, settings.trace_url)

    async def warm_up(self) -> None:
        """Connects, and loads the first model's tokenizer, so that the first request need not."""
        await asyncio.gather(*(each.replicas.start() for each in self._backends), self._catalog.lookup(""))
        await self.memories.pins.refresh()

    async def close(self) -> None:
        await self.memories.close()
        await self._journal.close()
        await self.engine.close()
        for each in self._backends:
            await each.replicas.close()

    def nearly_done(self, record: Record) -> None:
        self._journal.expect(record)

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
        record.tenant, record.mode = caller.tenant, caller.mode
        record.model = telemetry.name_of(request.model)
        if caller.mode in _STORING_NOTHING:
            body, assembly = await self._unstored(caller, request)
            record.tokens_before, record.tokens_after = assembly.tokens_before, assembly.tokens_after
            return Chat(assembly.headers, self.upstream.chat(caller, body))
        context = await self._context(caller, request)
        self._note(context)
        if caller.scope.name:
            await self.memories.capture.add_request(context.conversation)
        return Chat(
            lambda: _headers(caller, context.prompt.tokens_before, context.tokens_after),
            self._replies(context),
        )

    async def assemble(self, caller: Caller, request: ChatRequest) -> Assembly:
        if caller.mode in _STORING_NOTHING:
            return (await self._unstored(caller, request))[1]
        context = await self._context(caller, request)
        await (prompt := context.prompt).frozen()
        body = self.upstream.salted(caller, context.body(0))
        references = [each.reference for each in prompt.shown.values()]
        return Assembly(caller, body, prompt.tokens_before, context.tokens_after, references)

    async def _unstored(self, caller: Caller, request: ChatRequest) -> tuple[JsonObject, Assembly]:
        """The body before it is salted. At most its head has changed."""
        model, body = await self._catalog.lookup(request.model), request.body
        before = after = await asyncio.to_thread(count_tokens, model.counter, request.messages, request.tools)
        if caller.mode == "canonical":
            head, per_request = await self._heads.canonical(caller, request, model.counter)
            prompt = Prompt(Setup(caller, request, model, head, b"", per_request), b"", b"", ())
            for message in request.messages[head.length :]:
                prompt.add([message], 0, own_index=0)
            prompt.add_per_request_text()
            body, after = prompt.body(), before - head.tokens_before + prompt.tokens_after
        return body, Assembly(caller, self.upstream.salted(caller, body), before, after, [])

    async def _context(self, caller: Caller, request: ChatRequest) -> Context:
        with tracing.span("assemble"):
            context = Context(*await self._assembler.assemble(caller, request), self._store, self._catalog)
            await self._injector.inject(context)
            return context

    async def _replies(self, context: Context) -> AsyncGenerator[JsonObject, None]:
        first = context.prompt
        try:
            async with aclosing(
                Turn(
                    self._settings, context, self.upstream, self._store, self._retriever, self._injector
                ).run()
            ) as replies:
                async for reply in replies:
                    yield reply
        finally:
            if context.prompt is not first:  # It was folded between two rounds.
                self._note(context)

    def _note(self, context: Context) -> None:
        prompt, record = context.prompt, context.prompt.setup.caller.record
        record.tokens_before, record.tokens_after = prompt.tokens_before, context.tokens_after
        record.head, record.digests = prompt.setup.head.copy, list(prompt.shown)
        record.conversation_id, record.tip_id = prompt.conversation_id, prompt.tip_id
        found = self._doctor.examine(context.conversation)
        record.prefix_break = record.prefix_break or found

    async def quote_memories(self, caller: Caller, search: SearchMemoriesRequest) -> str:
        """What a search finds, as text for a model."""
        style = await self.shelf.style(self._settings.memory_budget)
        return decode((await self.memories.find(caller, search, style)).text)

    def read_reference(self, caller: Caller, reference: str) -> AsyncIterator[bytes]:
        return self._store.read_original(caller, _digits(reference))

    async def delete_reference(self, caller: Caller, reference: str) -> None:
        caller.require_admin()
        await self.memories.capture.flush_for(caller)
        for digest in await self._store.delete_original(caller, _digits(reference)):
            await self._retriever.forget(caller, digest)

    async def delete_tenant(self, caller: Caller) -> None:
        caller.require_admin()
        await self.memories.capture.flush_for(caller)
        await self._store.delete_tenant(caller)
        self._forget_tenant(caller.tenant)
        await self.memories.pins.refresh()

    async def keep_forgetting(self) -> None:
        """Drops the copies of what other gateways, and retention, have deleted, and follows their pins."""
        cursor = erasures.Cursor()
        while True:
            with suppress(AgentMemError):
                erased = cursor.advance(await self._store.erasures(cursor.since_ms))
                for tenant in {each.tenant for each in erased}:
                    digests = {each.digest for each in erased if each.tenant == tenant}
                    if "" in digests:
                        self._forget_tenant(tenant)
                    else:
                        self._store.forget(tenant, digests)
            await asyncio.sleep(erasures.POLL_S)
            await self.memories.pins.refresh()

    def _forget_tenant(self, tenant: str) -> None:
        self._store.forget(tenant, None)
        self._heads.forget(tenant)
        self._doctor.forget(tenant)


def _headers(caller: Caller, tokens_before: int, tokens_after: int) -> dict[str, str]:
    return {
        "x-agentmem-tokens-before": str(tokens_before),
        "x-agentmem-tokens-after": str(tokens_after),
    } | caller.degraded_header()


def _digits(reference: str) -> str:
    digits = reference.removeprefix(SCHEME)
    if not DIGITS.fullmatch(digits):
        raise InvalidRequest(
            f"A reference is 12 to 64 hex digits, not {shorten(digits, 80)!r}", param="reference"
        )
    return digits.lower()
