"""One request's stay at the engines: its wait for a seat, and its move to another engine if one fails."""

import hashlib
import time

from agentmem_gateway.clients.engine import Engine
from agentmem_gateway.engines import telemetry
from agentmem_gateway.engines.pool import Pool
from agentmem_gateway.engines.turns import Turns
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_kv import tracing
from agentmem_kv.errors import AgentMemError, EngineTimeout, EngineUnreachable, Overloaded
from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask, Grant, Outcome

_RANK = "x-data-parallel-rank"
# vLLM answers with one of these for the requests that were open when its core died.
_FAILED = (500, 502, 503)


def too_many_open(limit: int) -> Overloaded:
    return Overloaded(
        f"This key's owner is at its limit of {limit:,} open requests (open_requests)."
        " That ends as soon as one of them has its answer"
    )


class Visit:
    def __init__(self, pool: Pool, turns: Turns, model: str, session: str) -> None:
        """Without the scheduler, requests with the same `session` go to the same engine."""
        self._pool, self._turns, self._model, self._session = pool, turns, model, session
        self._ask, self.grant, self._failed = Ask(), Grant(), set[str]()
        self._held_s, self._waiting_since = 0.0, 0.0
        # Set for a request that leans on state in one engine.
        self.is_pinned = False

    @property
    def engine(self) -> Engine:
        return self._pool.engines[self.grant.engine]

    @property
    def headers(self) -> dict[str, str]:
        return {_RANK: self.grant.rank} if self.grant.rank else {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._waiting_since)

    @property
    def held_s(self) -> float:
        return self._held_s + (time.monotonic() - self._waiting_since if self.is_waiting else 0)

    async def begin(self, ask: Ask) -> None:
        """Returns once the request may go. However this ends, `end` must follow."""
        self._ask, names = ask, self._candidates()
        ask.ClearField("gone")
        ask.engines[:], ask.held_s = names[:1] if self.is_pinned else names, self._held_s
        self._waiting_since, started_ns, grant = time.monotonic(), time.time_ns(), Grant(was_held=True)
        try:
            unscheduled = next((name for name in names if name not in self._turns.drained.engines), names[0])
            grant = await self._turns.wait(ask) or Grant(engine=unscheduled, was_held=self.held_s > 1)
        finally:
            if grant.was_held:
                self._note_held(started_ns, grant)
            self._waiting_since = 0.0
        if grant.is_over_limit:
            raise too_many_open(ask.open_limit)
        if grant.retry_after_s:
            raise Overloaded(
                "Too many requests wait for the engine's cache (max_waiting_requests)",
                retry_after_s=grant.retry_after_s,
            )
        self.grant = grant
        self._turns.note_gone(ask, grant)

    def end(self, outcome: Outcome) -> None:
        """Only the first call counts."""
        if id_ := self._ask.id:
            outcome.id, self._ask.id = id_, 0
            self._turns.end(outcome)

    async def move_on(self, error: AgentMemError) -> bool:
        """If the engine has failed and there is another, waits for a seat there, and returns True."""
        is_gone = isinstance(error, EngineUnreachable | EngineTimeout)
        if not (is_gone or (isinstance(error, EngineRefusal) and error.status in _FAILED)):
            return False
        self._failed.add(name := self.grant.engine)
        if is_gone:
            self._pool.note_health(name, is_up=False)
        # A request that makes an engine fail must not be passed on to all of them.
        if not self._candidates() or (not is_gone and len(self._failed) > 1):
            return False
        telemetry.MOVED.labels(name).inc()
        self.end(Outcome())
        self._ask.open_limit = 0
        await self.begin(self._ask)
        return True

    def _candidates(self) -> list[str]:
        names = [name for name in self._pool.usable(self._model) if name not in self._failed]
        return sorted(names, key=lambda name: hashlib.sha256(ascii((self._session, name)).encode()).digest())

    def _note_held(self, started_ns: int, grant: Grant) -> None:
        telemetry.HELD.observe(self.held_s - self._held_s)
        self._held_s = self.held_s
        span = tracing.start_span("wait for a seat", start_ns=started_ns)
        tracing.annotate(span, {"agentmem.engine": grant.engine or None})
        span.end()
