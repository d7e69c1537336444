"""The gateway's operations, whichever protocol they arrive in."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

import grpc

from agentmem_gateway.assembler import Assembler
from agentmem_gateway.caller import Caller, Doorkeeper
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.engine import Engine
from agentmem_gateway.head import Heads
from agentmem_gateway.messages import count_tokens
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.store import Store
from agentmem_gateway.turn import Turn
from agentmem_kv import rpc
from agentmem_kv.errors import InvalidRequest, Unavailable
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
        addresses = settings.canonicalizer_address, settings.segment_store_address, settings.retriever_address
        self._channels = [grpc.aio.insecure_channel(each, options=rpc.CHANNEL_OPTIONS) for each in addresses]
        canonicalizer, store, retriever = self._channels
        self.doorkeeper = Doorkeeper(settings)
        self.engine = Engine(settings)
        self._store = Store(store)
        self._retriever = Retriever(retriever, settings.profile)
        self._catalog = Catalog(settings, self.engine)
        self._assembler = Assembler(
            settings, self._catalog, Heads(canonicalizer), self._store, self._retriever
        )

    async def warm_up(self) -> None:
        """Connects, and loads the first model's tokenizer, so that the first request need not."""
        for channel in self._channels:
            channel.get_state(try_to_connect=True)
        await self._catalog.lookup("")

    async def close(self) -> None:
        await self.engine.close()
        for channel in self._channels:
            await channel.close()

    async def chat(self, caller: Caller, request: ChatRequest) -> Chat:
        if caller.mode == "off":
            counter = (await self._catalog.lookup(request.model)).counter
            tokens = await asyncio.to_thread(count_tokens, counter, request.messages, request.tools)
            untouched = Assembly(caller, request.body, tokens, tokens, [])
            return Chat(untouched, self.engine.chat(request.body, caller.engine_headers))
        prompt = await self._assembler.assemble(caller, request)
        references = [each.reference for each in prompt.shown.values()]
        assembly = Assembly(caller, prompt.body(), prompt.tokens_before, prompt.tokens_after, references)
        return Chat(
            assembly, Turn(self._settings, prompt, self.engine, self._store, self._retriever).run(), prompt
        )

    async def assemble(self, caller: Caller, request: ChatRequest) -> Assembly:
        chat = await self.chat(caller, request)
        if chat.prompt:
            await chat.prompt.frozen()
        return chat.assembly

    def read_reference(self, caller: Caller, reference: str) -> AsyncIterator[bytes]:
        return self._store.read_original(caller, _digits(reference))

    async def delete_reference(self, caller: Caller, reference: str) -> None:
        caller.require_admin()
        digest = await self._store.delete_original(caller, _digits(reference))
        with suppress(Unavailable):  # Nothing asks a retriever for an original that no node names.
            await self._retriever.forget(caller, digest)


def _digits(reference: str) -> str:
    digits = reference.removeprefix(SCHEME)
    if not DIGITS.fullmatch(digits):
        raise InvalidRequest(
            f"A reference is 12 to 64 hex digits, not {shorten(digits, 80)!r}", param="reference"
        )
    return digits.lower()
