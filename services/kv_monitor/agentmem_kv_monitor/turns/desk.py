"""The scheduler, shared by the gateways. Each keeps one call open, and loses its requests' places with it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

import grpc

from agentmem_kv import times
from agentmem_kv.internal.v1 import kv_monitor_pb2 as pb
from agentmem_kv.settings import Settings
from agentmem_kv.v1.kv_pb2 import CachePressure
from agentmem_kv_monitor.turns import figures
from agentmem_kv_monitor.turns.scheduler import Scheduler

_BEAT_S = 0.5
# A gateway that has sent nothing for so long is taken for dead.
_SILENCE_S = 10.0
# How often the scheduler is told the time while anybody waits, as a share of `max_hold_s`.
_TICK_SHARE = 1 / 1000
_TICKS_S = (0.005, 0.25)


@dataclass(eq=False)
class _Line:
    """One gateway's call. None in the queue ends it."""

    answers: SimpleQueue[pb.TakeTurnsResponse | None] = field(default_factory=SimpleQueue)
    heard_at: float = field(default_factory=time.monotonic)
    is_closed: bool = False


class Desk:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._scheduler = settings, Scheduler(settings, time.monotonic)
        self._lock, self._drained = threading.Condition(), pb.Drained()
        # By the ids of their requests.
        self._lines: dict[int, _Line] = {}
        threading.Thread(target=self._keep_time, daemon=True).start()

    def describe(
        self, engine: str, capacities: Mapping[str, int], *, has_lower_tier: bool, is_caching: bool
    ) -> None:
        with self._lock:
            self._scheduler.describe(engine, capacities, has_lower_tier=has_lower_tier, is_caching=is_caching)

    def serve(
        self, requests: Iterator[pb.TakeTurnsRequest], on_end: Callable[[Callable[[], None]], object]
    ) -> Iterator[pb.TakeTurnsResponse]:
        line, beat_at = _Line(), 0.0
        on_end(lambda: self._close(line))
        threading.Thread(target=self._listen, args=(line, requests), daemon=True).start()
        while (now := time.monotonic()) - line.heard_at < _SILENCE_S:
            if now >= beat_at:
                beat_at = now + _BEAT_S
                with self._lock:
                    self._deliver(self._scheduler.advance())
                    state = figures.between(self._scheduler, self._settings, now, now)
                yield pb.TakeTurnsResponse(drained=self._drained, state=state)
            with suppress(Empty):
                if (answer := line.answers.get(timeout=max(beat_at - time.monotonic(), 0))) is None:
                    return
                yield answer

    def _listen(self, line: _Line, requests: Iterator[pb.TakeTurnsRequest]) -> None:
        try:
            for request in requests:
                line.heard_at = time.monotonic()
                with self._lock:
                    if not line.is_closed:
                        self._take(line, request)
        except grpc.RpcError:  # The gateway has gone.
            pass
        finally:
            self._close(line)

    def _take(self, line: _Line, request: pb.TakeTurnsRequest) -> None:
        scheduler = self._scheduler
        if request.drained.time_ms > self._drained.time_ms:
            self._drained, scheduler.drained = request.drained, [*request.drained.engines]
        if request.HasField("ask"):
            if earlier := self._lines.get(request.ask.id):  # The gateway has given that call up.
                self._close(earlier)
            self._lines[request.ask.id] = line
            self._deliver(scheduler.arrive(request.ask))
            self._lock.notify()
        if self._lines.pop(request.outcome.id, None):
            before = scheduler.ledger.evicted_tokens or 0
            self._deliver(scheduler.end(request.outcome))
            if evicted := (scheduler.ledger.evicted_tokens or 0) - before:
                line.answers.put(pb.TakeTurnsResponse(evicted_tokens=evicted))

    def _deliver(self, grants: Iterable[pb.Grant]) -> None:
        for grant in grants:
            if line := self._lines.get(grant.id):
                line.answers.put(pb.TakeTurnsResponse(grant=grant))

    def _close(self, line: _Line) -> None:
        with self._lock:
            line.is_closed = True
            line.answers.put(None)
            # Those that wait go first, or they would get the seats of the others.
            own = [id_ for id_, holder in self._lines.items() if holder is line]
            for id_ in sorted(own, key=self._scheduler.running.__contains__):
                del self._lines[id_]
                self._deliver(self._scheduler.end(pb.Outcome(id=id_)))

    def _keep_time(self) -> None:
        tick_s = sorted((*_TICKS_S, self._settings.max_hold_s * _TICK_SHARE))[1]
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._scheduler.waiting)
                self._deliver(self._scheduler.advance())
            time.sleep(tick_s)

    def set_drained(self, request: pb.SetDrainedRequest) -> pb.SetDrainedResponse:
        with self._lock:
            if request.engine:
                names = {*self._drained.engines, request.engine} - (
                    {request.engine} if request.undo else set()
                )
                time_ms = max(times.now_ms(), self._drained.time_ms + 1)
                self._drained = pb.Drained(engines=sorted(names), time_ms=time_ms)
                self._scheduler.drained = sorted(names)
            response = pb.SetDrainedResponse(drained=self._drained)
            for each in self._scheduler.running.values():
                response.running_requests[each.home.engine if each.home else ""] += 1
            return response

    def report(self, since_ms: int, until_ms: int) -> CachePressure:
        with self._lock:
            self._deliver(self._scheduler.advance())
            now = time.monotonic()
            # A time in milliseconds stands for the end of that millisecond.
            since, until = (now - time.time() + (time_ms + 1) / 1000 for time_ms in (since_ms, until_ms))
            report = figures.between(self._scheduler, self._settings, since, until)
            report.seats.extend(figures.seats(self._scheduler, now))
            return report
