"""How the cache's budget joins requests, and how its figures join the monitor's."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import Context

from agentmem_gateway.clients.monitor import Monitor
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.pressure.figures import FOLDS, Figures
from agentmem_gateway.pressure.governor import Governor, Visit
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.record import Record
from agentmem_gateway.reply.window import Window
from agentmem_kv.errors import AgentMemError
from agentmem_kv.settings import Settings
from agentmem_kv.v1.kv_pb2 import KvQuery, KvReport

_POLL_S = 1.0
# A window that ends in the future takes the monitor's latest reading, and causes no new one.
_FUTURE_MS = 1 << 60


class PressureExtension(Extension):
    """No request waits for the monitor. Without it, the budget follows the engine's usage alone."""

    def __init__(self, settings: Settings, monitor: Monitor) -> None:
        self._monitor, self._governor = monitor, Governor(settings.min_context_budget)
        self._figures = Figures(self._governor)
        self._figures.usual_budget = settings.context_budget
        self._visits: dict[str, Visit] = {}
        self._polling: asyncio.Task[None] | None = None

    def lower_budget(self, caller: Caller, window: Window) -> int | None:
        # A side request, such as for a summary, needs the whole conversation.
        return None if caller.is_aside else self._governor.budget_for(window.conversation, window.limits)

    async def on_request(self, caller: Caller, window: Window) -> None:
        self._figures.usual_budget = window.limits.fold_tokens
        self._visits[caller.request_id] = self._governor.start(window.conversation, window.limits)

    def on_finished(self, record: Record) -> None:
        if (visit := self._visits.pop(record.id, None)) and (result := record.result):
            FOLDS.inc(bool(result.lowered_budget))
            if (evicted := self._governor.finish(visit, result.conversations[-1], result.rounds)) is not None:
                self._figures.note_evicted(evicted)

    async def refresh(self) -> None:
        self._polling = self._polling or asyncio.create_task(self._keep_polling(), context=Context())

    async def _keep_polling(self) -> None:
        watch = self._governor.watch
        while True:
            try:
                query = KvQuery(since_ms=watch.time_ms or _FUTURE_MS, until_ms=_FUTURE_MS)
                self._governor.read(await self._monitor.report(query))
            except AgentMemError:
                watch.lose_sight()
            self._figures.set_gauges()
            await asyncio.sleep(_POLL_S)

    async def close(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def report(self, query: KvQuery) -> KvReport:
        """The monitor's report, with this gateway's figures."""
        return self._completed(await self._monitor.report(query))

    async def watch(self) -> AsyncGenerator[KvReport, None]:
        async with aclosing(self._monitor.watch()) as reports:
            async for report in reports:
                yield self._completed(report)

    def _completed(self, report: KvReport) -> KvReport:
        windows = [engine.window for engine in report.engines if engine.HasField("window")]
        since_ms = min((window.from_ms for window in windows), default=report.time_ms)
        until_ms = max((window.to_ms for window in windows), default=report.time_ms)
        report.pressure.CopyFrom(self._figures.report(since_ms, until_ms))
        return report
