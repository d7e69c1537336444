"""Consolidation as a guest on the agents' engine: it waits its turn, and uses what the engine has cached."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass

from agentmem_gateway.clients.monitor import Monitor
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.prompt import lay_out
from agentmem_gateway.engines import asks
from agentmem_gateway.engines.upstream import Upstream
from agentmem_gateway.memory.capture import session_of
from agentmem_gateway.memory.consolidation import asking
from agentmem_gateway.reply.delivery import Delivery
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.record import Record
from agentmem_gateway.reply.window import Window
from agentmem_gateway.wire.chat import structured
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.reply import Reply
from agentmem_kv import echoes
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask, Outcome
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject
from agentmem_kv.v1.kv_pb2 import KvQuery

_POLL_S = 0.5
# On an engine that is never idle, a lesson that has waited this long only gives way to a queue.
_PATIENCE_MS = 3_600_000
_WARM_BYTES = 32 << 20
# How long after its session has ended a prompt is taken to be cached, and is distrusted after a miss.
_WARM_S = 300
_ROOM_TOKENS = asking.MAX_TOKENS + 1000


@dataclass(frozen=True)
class Warm:
    """A conversation whose last prompt the engine has probably cached."""

    conversation: Conversation
    reply: Sequence[Message]
    headers: Mapping[str, str]
    ask: Ask
    ended: float

    @property
    def messages(self) -> list[Message]:
        return [*lay_out(self.conversation).messages, *self.reply]

    def words(self) -> frozenset[str]:
        """Of all that an agent's own instructions do not account for."""
        messages, head = self.messages, len(self.conversation.head.messages)
        pins = [message.text.partition(echoes.MARK)[2] for message in messages[:head]]
        said = (
            f"{one.text} {one.reasoning} {[call.arguments for call in one.calls]}" for one in messages[head:]
        )
        return echoes.words_of("\n".join([*pins, *said]))


class Guest(Extension):
    def __init__(self, settings: Settings, upstream: Upstream, monitor: Monitor) -> None:
        self._settings, self._monitor, self._upstream = settings, monitor, upstream
        self._shares_engine = settings.consolidation_upstream in ("", *settings.upstreams.values())
        if settings.consolidation_model and not self._shares_engine:
            own = {
                "upstream": settings.consolidation_upstream,
                "upstream_api_key": settings.consolidation_api_key,
            }
            self._upstream = Upstream(settings.model_copy(update=own), monitor, upstream.has_several_tenants)
        # The agents' open requests, each with its window's size.
        self._open: dict[str, int | None] = {}
        self._warm: Lru[tuple[str, str, str, str], Warm] = Lru(_WARM_BYTES)
        self._missed = -math.inf

    async def on_request(self, caller: Caller, window: Window) -> None:
        self._open[caller.request_id] = window.limits.window_tokens

    async def on_reply(
        self, caller: Caller, conversation: Conversation, delivery: Delivery, hidden: Sequence[Message]
    ) -> None:
        request = conversation.request
        if not (caller.scope.name and self._shares_engine and request.wire is CHAT) or caller.is_aside:
            return
        key = caller.tenant, caller.scope.name, session_of(caller, conversation), caller.owner
        has_room = conversation.used_tokens + _ROOM_TOKENS < (self._open.get(caller.request_id) or math.inf)
        is_whole = not (conversation.fold.cut or conversation.fold.stand_ins or delivery.choice.message.calls)
        self._warm.discard(key)
        if has_room and is_whole and request.model == self._settings.consolidation_model:
            headers = self._upstream.routing.session_headers(caller, request)
            ask = asks.of_conversation(caller, conversation, conversation.used_tokens, may_fold=False)
            warm = Warm(conversation, delivery.node.rendering.messages, headers, ask, time.monotonic())
            self._warm.put(key, warm, sum(1000 + 3 * len(message.text) for message in request.messages))

    def on_finished(self, record: Record) -> None:
        self._open.pop(record.id, None)

    async def before_erasure(self, tenant: str) -> None:
        self.forget_tenant(tenant)

    def forget_tenant(self, tenant: str) -> None:
        self._warm.discard_where(lambda key, _: key[0] == tenant)

    async def close(self) -> None:
        if not self._shares_engine:
            await self._upstream.close()

    async def wait_for_turn(self, lag_ms: int) -> None:
        started = time.monotonic()
        while self._shares_engine:
            is_patient = lag_ms + 1000 * (time.monotonic() - started) < _PATIENCE_MS
            if not (is_patient and self._open) and not await self._is_busy(counts_running=is_patient):
                return
            await asyncio.sleep(_POLL_S)

    async def _is_busy(self, *, counts_running: bool) -> bool:
        """The monitor also sees other gateways' agents."""
        with suppress(AgentMemError):
            states = [engine.state for engine in (await self._monitor.report(KvQuery())).engines]
            return any(
                state.waiting_requests or (counts_running and state.running_requests) for state in states
            )
        return False

    def take_warm(self, tenant: str, scope: str, session: str, owner: str) -> Warm | None:
        warm, now = self._warm.get(key := (tenant, scope, session, owner)), time.monotonic()
        self._warm.discard(key)
        is_fresh = warm and now < warm.ended + self._settings.consolidation_idle_s + _WARM_S
        return warm if is_fresh and now > self._missed + _WARM_S else None

    async def ask_alone(self, tenant: str, instructions: str, schema: JsonObject) -> str:
        """The answer's text, for a question that follows no conversation. It waits its turn."""
        await self.wait_for_turn(0)
        return (await self.ask(tenant, instructions, schema, None)).choices[0].message.text_without_thinking

    async def ask(self, tenant: str, instructions: str, schema: JsonObject, warm: Warm | None) -> Reply:
        messages = [*(warm.messages if warm else ()), CHAT.make_text("user", instructions)]
        tools, like = (warm.conversation.head.tools, warm.conversation.request) if warm else ((), None)
        model = self._settings.consolidation_model
        request = structured.json_request(model, messages, schema, asking.MAX_TOKENS, tools, like)
        ask = Ask(tenant=tenant, is_background=True, tokens=len(instructions) // 4)
        if warm:
            ask.MergeFrom(warm.ask)
        reply = await self._send(tenant, request, warm.headers if warm else {}, ask)
        usage = reply.usage
        if (
            warm
            and usage
            and usage.cached_tokens is not None
            and usage.cached_tokens < warm.conversation.used_tokens / 4
        ):
            self._missed = time.monotonic()
        return reply

    async def _send(self, tenant: str, request: Request, headers: Mapping[str, str], ask: Ask) -> Reply:
        visit = self._upstream.visit(request.model, headers)
        payloads = self._upstream.with_salt(
            tenant,
            CHAT.write_request(request),
            lambda body: visit.engine.generate(
                CHAT, body, {**headers, **visit.headers}, lambda _: None, stream=False
            ),
        )
        try:
            await visit.begin(ask)
            async with aclosing(payloads):
                (payload,) = [payload async for payload in payloads]
        finally:
            visit.end(Outcome())
        return structured.read_reply(request, payload)
