"""Calling an engine for a tenant. Every request takes its turn, and carries that tenant's cache salt."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass

from agentmem_gateway.clients.monitor import Monitor
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.engines import asks
from agentmem_gateway.engines.pool import Pool
from agentmem_gateway.engines.routing import Routing
from agentmem_gateway.engines.salt import Salter, without_priority
from agentmem_gateway.engines.turns import Turns
from agentmem_gateway.engines.visit import Visit
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.responses.wire import RESPONSES
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.kv_monitor_pb2 import Outcome
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

Payloads = AsyncGenerator[JsonObject, None]


@dataclass(frozen=True)
class Forwarded:
    """The engine's response to a request that only passes through."""

    status: int
    headers: Mapping[str, str]
    content_type: str
    pieces: AsyncIterator[bytes]
    held_s: float
    model: str


class Upstream:
    def __init__(self, settings: Settings, monitor: Monitor, has_several_tenants: Callable[[], bool]) -> None:
        self.has_several_tenants = has_several_tenants
        self.pool, self.turns = Pool(settings), Turns(monitor, settings.max_hold_s)
        self.salter, self.routing = Salter(settings, has_several_tenants), Routing(settings.internal_token)

    def start(self) -> None:
        """Until then, no request is held."""
        self.pool.start()
        self.turns.start()

    async def close(self) -> None:
        """Ends the requests that are still open, each with an error."""
        self.turns.close()
        await self.pool.close()

    def visit(self, model: str, session: Mapping[str, str]) -> Visit:
        return Visit(self.pool, self.turns, model, "".join(session.values()))

    async def with_salt(
        self, tenant: str, body: JsonObject, send: Callable[[JsonObject], Payloads]
    ) -> Payloads:
        """Sends the salted body. If the engine does not know salts, it sends the body again without one."""
        salted = self.salter.salted(tenant, body := without_priority(body))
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
                self.salter.turn_off(tenant)
                yield payload

    @asynccontextmanager
    async def forward(
        self, caller: Caller, path: str, content: bytes | None, headers: Mapping[str, str], model: str = ""
    ) -> AsyncIterator[Forwarded]:
        """Passes a request through: a GET, or a POST if there is content."""
        session, is_pinned = self.routing.session_headers(caller), path.startswith(RESPONSES.path)
        # The body with the salt, and then without it if that is another.
        bodies: Sequence[bytes | None] = [None]
        if content is not None:
            model, bodies = await asyncio.to_thread(self.salter.salted_bytes, caller.tenant, content)
        visit = self.visit(model, {"owner": caller.owner} if is_pinned else session)
        visit.is_pinned, body = is_pinned, bodies[0]
        async with AsyncExitStack() as stack:
            stack.callback(visit.end, Outcome())
            await visit.begin(asks.of_bytes(caller, path, content or b""))
            while True:
                try:
                    opening = visit.engine.open(path, body, {**session, **headers, **visit.headers})
                    response = await stack.enter_async_context(opening)
                    break
                except AgentMemError as error:
                    if body is not bodies[-1] and self.salter.may_retry_without(error):
                        body = bodies[-1]
                    elif not await visit.move_on(error):
                        raise
            if body is not bodies[0]:
                self.salter.turn_off(caller.tenant)
            pieces = await stack.enter_async_context(aclosing(visit.engine.pieces(response)))
            yield Forwarded(
                response.status, response.headers, response.content_type, pieces, visit.held_s, model
            )
