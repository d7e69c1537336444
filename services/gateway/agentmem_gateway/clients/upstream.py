"""Calling the engine for a tenant. Every request carries that tenant's cache salt."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass

from agentmem_gateway.clients.engine import Engine
from agentmem_gateway.clients.routing import Routing
from agentmem_gateway.clients.salt import Salter
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_kv.text import JsonObject

Payloads = AsyncGenerator[JsonObject, None]


@dataclass(frozen=True)
class Forwarded:
    """The engine's response to a request that only passes through."""

    status: int
    headers: Mapping[str, str]
    content_type: str
    pieces: AsyncIterator[bytes]


class Upstream:
    def __init__(self, engine: Engine, salter: Salter, routing: Routing) -> None:
        self.engine, self.salter, self.routing = engine, salter, routing

    async def with_salt(
        self, tenant: str, body: JsonObject, send: Callable[[JsonObject], Payloads]
    ) -> Payloads:
        """Sends the salted body. If the engine does not know salts, it sends the body again without one."""
        salted = self.salter.salted(tenant, body)
        try:
            async with aclosing(send(salted)) as payloads:
                async for payload in payloads:
                    yield payload
            return
        except EngineRefusal as refusal:
            if salted is body or not self.salter.may_retry_without(refusal):
                raise
        async with aclosing(send(body)) as payloads:
            async for payload in payloads:
                self.salter.turn_off()
                yield payload

    @asynccontextmanager
    async def forward(
        self, tenant: str, path: str, content: bytes | None, headers: Mapping[str, str]
    ) -> AsyncIterator[Forwarded]:
        """Passes a request through: a GET, or a POST if there is content."""
        salted = (
            None if content is None else await asyncio.to_thread(self.salter.salted_bytes, tenant, content)
        )
        async with AsyncExitStack() as stack:
            try:
                response = await stack.enter_async_context(self.engine.open(path, salted, headers))
            except EngineRefusal as refusal:
                if salted is content or not self.salter.may_retry_without(refusal):
                    raise
                response = await stack.enter_async_context(self.engine.open(path, content, headers))
                self.salter.turn_off()
            pieces = await stack.enter_async_context(aclosing(self.engine.pieces(response)))
            yield Forwarded(response.status, response.headers, response.content_type, pieces)
