"""The engine as one caller reaches it: every request carries the tenant's salt."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import aiohttp

from agentmem_gateway import telemetry
from agentmem_gateway.caller import Caller
from agentmem_gateway.engine import Engine, EngineRefusal
from agentmem_gateway.salt import Salter
from agentmem_kv.text import JsonObject


class Upstream:
    def __init__(self, engine: Engine, salter: Salter) -> None:
        self._engine, self._salter = engine, salter

    def salted(self, caller: Caller, body: JsonObject) -> JsonObject:
        return self._salter.salted(caller.tenant, body)

    async def chat(self, caller: Caller, body: JsonObject) -> AsyncGenerator[JsonObject, None]:
        """Yields the chunks of a streamed reply, or else the one whole reply."""
        salted = sent = self.salted(caller, body)
        while True:
            try:
                async with aclosing(telemetry.observed_round(self._engine, caller, sent)) as replies:
                    async for reply in replies:
                        if sent is not salted:
                            self._salter.give_way()
                        yield reply
                return
            except EngineRefusal as refusal:
                if sent is body or not self._salter.may_give_way_to(refusal):
                    raise
                caller.record.rounds.pop()
                sent = body

    @asynccontextmanager
    async def forward(
        self, caller: Caller, path: str, content: bytes | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or with content a POST."""
        sent = (
            None
            if content is None
            else await asyncio.to_thread(self._salter.salted_bytes, caller.tenant, content)
        )
        async with AsyncExitStack() as stack:
            headers = telemetry.engine_headers(caller)
            try:
                response = await stack.enter_async_context(self._engine.open(path, sent, headers))
            except EngineRefusal as refusal:
                if sent is content or not self._salter.may_give_way_to(refusal):
                    raise
                response = await stack.enter_async_context(self._engine.open(path, content, headers))
                self._salter.give_way()
            yield response
