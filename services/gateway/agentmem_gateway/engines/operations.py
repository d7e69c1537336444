"""What an admin can ask about the engines, and do to them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from agentmem_gateway.clients.monitor import Monitor
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.engines.pool import Pool
from agentmem_gateway.engines.turns import Turns
from agentmem_kv.errors import Conflict, NotFound
from agentmem_kv.internal.v1.kv_monitor_pb2 import SetDrainedRequest
from agentmem_kv.text import shorten
from agentmem_kv.v1 import engine_pb2 as pb
from agentmem_kv.v1.kv_pb2 import CachePressure, KvQuery, KvReport


class Engines:
    def __init__(self, pool: Pool, turns: Turns, monitor: Monitor) -> None:
        self._pool, self._turns, self._monitor = pool, turns, monitor

    async def report(self, caller: Caller, query: KvQuery) -> KvReport:
        caller.require_admin()
        return self._for_tenant(caller, await self._monitor.report(query))

    async def watch(self, caller: Caller) -> AsyncGenerator[KvReport, None]:
        caller.require_admin()
        async with aclosing(self._monitor.watch()) as reports:
            async for report in reports:
                yield self._for_tenant(caller, report)

    def _for_tenant(self, caller: Caller, report: KvReport) -> KvReport:
        for seat in report.pressure.seats:
            if seat.tenant != caller.tenant:
                seat.tenant = seat.owner = ""
        if not report.pressure.budget_tokens:
            report.pressure.MergeFrom(CachePressure(budget_tokens=self._turns.usual_budget))
        return report

    async def list_engines(self, caller: Caller, request: pb.ListEnginesRequest) -> pb.ListEnginesResponse:
        caller.require_admin()
        return pb.ListEnginesResponse(engines=(await self._after(SetDrainedRequest())).values())

    async def drain_engine(self, caller: Caller, request: pb.DrainEngineRequest) -> pb.DrainEngineResponse:
        caller.require_admin()
        engines = await self._after(SetDrainedRequest())
        if request.name not in engines:
            raise NotFound(
                f"There is no engine {shorten(request.name, 80)!r}. There are: {', '.join(engines)}"
            )
        if not request.undo and all(each.drained for name, each in engines.items() if name != request.name):
            raise Conflict(f"{request.name} is the last engine that takes requests, so it cannot be drained")
        engines = await self._after(SetDrainedRequest(engine=request.name, undo=request.undo))
        return pb.DrainEngineResponse(engine=engines[request.name])

    async def _after(self, request: SetDrainedRequest) -> dict[str, pb.Engine]:
        use = await self._monitor.set_drained(request)
        self._turns.note_drained(use.drained)
        return {
            name: pb.Engine(
                name=name,
                up=await engine.is_healthy(),
                drained=name in use.drained.engines,
                running_requests=use.running_requests[name],
            )
            for name, engine in self._pool.engines.items()
        }
