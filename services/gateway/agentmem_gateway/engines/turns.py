"""The gateway's line to the scheduler, which runs in the monitor. While the line is down, nobody is held."""

import asyncio
import logging
import secrets
from contextlib import suppress
from contextvars import Context

import grpc

from agentmem_gateway.clients.monitor import Exchange, Monitor
from agentmem_gateway.engines import telemetry
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1 import kv_monitor_pb2 as pb
from agentmem_kv.v1.kv_pb2 import CachePressure

log = logging.getLogger(__name__)

# The monitor speaks twice a second. One that has been silent for so many of these beats is taken for dead.
_BEAT_S = 0.5
_SILENT_BEATS = 6
_RETRY_S = 0.2


class Turns:
    def __init__(self, monitor: Monitor, max_hold_s: float) -> None:
        self._monitor, self._max_hold_s = monitor, max_hold_s
        self.drained = pb.Drained()
        # The context budget without a crowd, for the latest request's model.
        self.usual_budget: int | None = None
        # None while the line is down.
        self._outbox: asyncio.Queue[pb.TakeTurnsRequest] | None = None
        self._waiting: dict[int, asyncio.Future[pb.Grant | None]] = {}
        # The requests that are at an engine, for a monitor that has lost them.
        self._gone: dict[int, pb.Ask] = {}
        self._silent_beats = 0
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._keep_connected(), context=Context())

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def wait(self, ask: pb.Ask) -> pb.Grant | None:
        """None if the scheduler does not say where it goes. However this ends, `end` must follow."""
        ask.id = secrets.randbits(64) or 1
        if self._outbox is None:
            return None
        self._waiting[ask.id] = granted = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(pb.TakeTurnsRequest(ask=ask))
        try:
            await asyncio.wait([granted], timeout=self._max_hold_s + _BEAT_S * _SILENT_BEATS)
        finally:
            del self._waiting[ask.id]
        return granted.result() if granted.done() else None

    def note_gone(self, ask: pb.Ask, grant: pb.Grant) -> None:
        ask.gone.CopyFrom(grant)
        self._gone[ask.id] = ask

    def end(self, outcome: pb.Outcome) -> None:
        self._gone.pop(outcome.id, None)
        if self._outbox:
            self._outbox.put_nowait(pb.TakeTurnsRequest(outcome=outcome))

    def note_drained(self, drained: pb.Drained) -> None:
        self.drained = max(self.drained, drained, key=lambda each: each.time_ms)

    async def _keep_connected(self) -> None:
        while True:
            try:
                with suppress(AgentMemError), self._monitor.take_turns() as call:
                    await self._converse(call)
            finally:
                if self._outbox and not (self._task and self._task.cancelling()):
                    log.warning("The scheduler does not answer, so requests go at once until it does")
                self._outbox = None
                for granted in self._waiting.values():
                    _resolve(granted, None)
                telemetry.set_state(CachePressure(), self.usual_budget)
            await asyncio.sleep(_RETRY_S)

    async def _converse(self, call: Exchange) -> None:
        outbox, self._silent_beats = asyncio.Queue[pb.TakeTurnsRequest](), 0
        outbox.put_nowait(pb.TakeTurnsRequest(drained=self.drained))
        work = (self._read(call, outbox), _write(call, outbox), self._beat(outbox))
        reading, *_ = tasks = [*map(asyncio.create_task, work)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        if reading.done() and not reading.cancelled():
            reading.result()

    async def _beat(self, outbox: asyncio.Queue[pb.TakeTurnsRequest]) -> None:
        """Beats are counted, and not seconds, so that our own stall is not put down to the monitor."""
        while self._silent_beats < _SILENT_BEATS:
            await asyncio.sleep(_BEAT_S)
            self._silent_beats += 1
            outbox.put_nowait(pb.TakeTurnsRequest())

    async def _read(self, call: Exchange, outbox: asyncio.Queue[pb.TakeTurnsRequest]) -> None:
        async for response in call:
            self._silent_beats = 0
            if self._outbox is None:
                self._outbox = outbox
                for ask in self._gone.values():
                    outbox.put_nowait(pb.TakeTurnsRequest(ask=ask))
            if granted := self._waiting.get(response.grant.id):
                _resolve(granted, response.grant)
            if response.HasField("state"):
                self.note_drained(response.drained)
                telemetry.set_state(response.state, self.usual_budget)
            telemetry.EVICTED.inc(response.evicted_tokens)


async def _write(call: Exchange, outbox: asyncio.Queue[pb.TakeTurnsRequest]) -> None:
    with suppress(grpc.RpcError, asyncio.InvalidStateError):  # The call has ended.
        while True:
            await call.write(await outbox.get())


def _resolve(granted: asyncio.Future[pb.Grant | None], grant: pb.Grant | None) -> None:
    if not granted.done():
        granted.set_result(grant)
