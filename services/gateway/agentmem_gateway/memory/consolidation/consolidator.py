"""Running lessons: in the background, or for a scope now. The store has all the state."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from contextvars import Context

from prometheus_client import Counter, Gauge

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.checks import check_name
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.consolidation.guest import Guest
from agentmem_gateway.memory.consolidation.learning import Outcome, learn
from agentmem_gateway.memory.consolidation.lesson import MAX_BYTES, Lesson
from agentmem_gateway.memory.operations import as_shown
from agentmem_gateway.reply.extension import Extension
from agentmem_kv import metrics, rights
from agentmem_kv.errors import AgentMemError, InvalidRequest, Unavailable
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.settings import Settings
from agentmem_kv.v1.memory_pb2 import ConsolidateMemoriesRequest, ConsolidateMemoriesResponse

log = logging.getLogger(__name__)

_OURS = metrics.of("gateway")
_TOKENS = Counter("consolidation_tokens", "The engine's tokens for consolidation", ["kind"], **_OURS)
_LESSONS = Counter("consolidation_lessons", "Lessons, by how they ended", ["outcome"], **_OURS)
_PENDING = Gauge("consolidation_pending", "Memories that are still to be read", **_OURS)
_LAG = Gauge("consolidation_lag_seconds", "How long the oldest of those has waited", **_OURS)
# After a kill, another gateway takes over within this time.
_HOLD_MS = 12_000
_LONGEST_POLL_S = 15.0
_LONGEST_PAUSE_S = 600.0
_LISTED = 1000
_OVER_BUDGET = "The tenant has spent its consolidation_daily_tokens. It goes on after midnight, UTC"
_RUBBISH = "The model's answer was not the JSON that was asked for, or the text was too long for it"


class _OverBudget(Exception):
    pass


class Consolidator(Extension):
    def __init__(self, settings: Settings, client: MemoryClient, capture: Capture, guest: Guest) -> None:
        self._settings, self._client, self._capture, self._guest = settings, client, capture, guest
        self._working: asyncio.Task[None] | None = None
        # By tenant and scope: the memories whose lesson failed. The others get their turn first.
        self._failed = defaultdict[tuple[str, str], set[str]](set)

    async def refresh(self) -> None:
        if not self._working:
            self._working = asyncio.create_task(self._keep_working(), context=Context())

    async def close(self) -> None:
        if self._working:
            self._working.cancel()
            await asyncio.wait([self._working], timeout=2)

    async def run_now(
        self, caller: Caller, wanted: ConsolidateMemoriesRequest
    ) -> ConsolidateMemoriesResponse:
        check_name("scope", wanted.scope, required=True)
        if not self._settings.consolidation_model:
            raise InvalidRequest("Consolidation needs a model. Set consolidation_model on the gateway")
        if wanted.rebuild:
            caller.require_admin()
        await self._capture.flush_if_room(caller.tenant)
        report, failed = ConsolidateMemoriesResponse(), set[str]()
        async with self._holding(caller.tenant, wanted.scope, rebuild=wanted.rebuild) as hold:
            try:
                while outcome := await self._teach(hold, 0, failed):
                    _add(report, outcome, caller)
            except _OverBudget:
                report.stopped = _OVER_BUDGET
            except AgentMemError as error:
                report.stopped = f"Consolidation could not go on: {error.message}"
                if not report.cost.calls:
                    raise Unavailable(report.stopped) from error
        for left in await self._backlog(caller.tenant, wanted.scope):
            report.pending, report.lag_ms = left.pending, left.lag_ms
        return report

    async def _keep_working(self) -> None:
        poll_s = pause_s = min(_LONGEST_POLL_S, self._settings.consolidation_idle_s / 2)
        while True:
            await asyncio.sleep(pause_s)
            try:
                outcomes = await self._one_lesson_each()
            except Exception as error:
                log.warning(
                    "Consolidation paused: %s",
                    error if isinstance(error, AgentMemError) else repr(type(error)),
                )
                outcomes = [False]
            if all(outcomes):
                pause_s = 0 if outcomes else poll_s
            else:
                pause_s = poll_s if any(outcomes) else min(_LONGEST_PAUSE_S, max(poll_s, 2 * pause_s))

    async def _one_lesson_each(self) -> list[bool]:
        """For each scope that had a lesson ready: whether it was learned."""
        idle_ms = round(1000 * self._settings.consolidation_idle_s)
        backlog = await self._backlog()
        outcomes = []
        _PENDING.set(sum(scope.pending for scope in backlog))
        _LAG.set(max((scope.lag_ms for scope in backlog), default=0) / 1000)
        for waiting in (scope for scope in backlog if scope.lag_ms >= idle_ms):
            key = waiting.tenant, waiting.scope
            ready = await self._next(
                pb.Hold(tenant=waiting.tenant, scope=waiting.scope), idle_ms, self._failed[key]
            )
            if not ready.sources or ready.spent_tokens >= self._settings.consolidation_daily_tokens:
                outcomes += [False] * bool(self._failed.pop(key))
                continue
            await self._guest.wait_for_turn(waiting.lag_ms)
            try:
                async with self._holding(*key, waits=False) as hold:
                    if hold.holder and (outcome := await self._teach(hold, idle_ms, self._failed[key])):
                        outcomes.append(not outcome.failed)
            except _OverBudget:
                continue
            except AgentMemError as error:  # The model may refuse this lesson only.
                log.warning("A lesson could not be consolidated: %s", type(error).__name__)
                outcomes.append(False)
        return outcomes

    async def _teach(self, hold: pb.Hold, idle_ms: int, failed: set[str]) -> Outcome | None:
        """None if no lesson is ready. The sources of one that fails are added to `failed`."""
        if not (ready := await self._next(hold, idle_ms, failed)).sources:
            return None
        if ready.spent_tokens >= self._settings.consolidation_daily_tokens:
            raise _OverBudget
        ids = {source.id for source in ready.sources}
        failed |= ids
        lesson = await asyncio.to_thread(
            Lesson, list(ready.sources), list(ready.repeated), self._settings.output_markers
        )
        outcome = await learn(hold.tenant, lesson, self._guest, self._client)
        cost = outcome.cost
        request = pb.PutLearnedRequest(
            hold=hold,
            sources={source.id: source.version for source in outcome.sources},
            derived=outcome.derived,
            failed=outcome.failed,
            spent_tokens=max(0, cost.prompt_tokens - cost.cached_tokens) + cost.completion_tokens,
        )
        stored = await self._client.store.perform(pb.Actor(), request, pb.PutLearnedResponse)
        outcome.derived = list(stored.memories)
        if stored.accepted and not outcome.failed:
            failed -= ids
        self._client.index_later(hold.tenant, hold.scope)
        _LESSONS.labels("failed" if outcome.failed else "learned" if stored.accepted else "overtaken").inc()
        for kind in ("prompt", "cached", "completion"):
            _TOKENS.labels(kind).inc(getattr(cost, f"{kind}_tokens"))
        return outcome

    async def _next(self, hold: pb.Hold, idle_ms: int, without_ids: Collection[str]) -> pb.NextLessonResponse:
        request = pb.NextLessonRequest(
            hold=hold, idle_ms=idle_ms, without_ids=without_ids, max_bytes=MAX_BYTES
        )
        return await self._client.store.perform(pb.Actor(), request, pb.NextLessonResponse)

    async def _backlog(self, tenant: str = "", scope: str = "") -> list[pb.Backlog]:
        request = pb.ListBacklogRequest(tenant=tenant, scope=scope)
        return list((await self._client.store.perform(pb.Actor(), request, pb.ListBacklogResponse)).scopes)

    @asynccontextmanager
    async def _holding(
        self, tenant: str, scope: str, *, waits: bool = True, rebuild: bool = False
    ) -> AsyncIterator[pb.Hold]:
        """Without `waits`, the hold has no holder if another gateway has the scope."""
        hold = pb.Hold(tenant=tenant, scope=scope, holder=secrets.token_hex(16))

        async def take(for_ms: int, *, rebuild: bool = False) -> bool:
            request = pb.HoldScopeRequest(hold=hold, for_ms=for_ms, rebuild=rebuild)
            return (await self._client.store.perform(pb.Actor(), request, pb.HoldScopeResponse)).held

        async def keep() -> None:
            while True:
                await asyncio.sleep(_HOLD_MS / 4000)
                with suppress(AgentMemError):
                    await take(_HOLD_MS)

        while not await take(_HOLD_MS, rebuild=rebuild):
            if not waits:
                yield pb.Hold()
                return
            await asyncio.sleep(0.1)
        keeping = asyncio.create_task(keep())
        try:
            yield hold
        finally:
            keeping.cancel()
            with suppress(AgentMemError):
                await take(0)


def _add(report: ConsolidateMemoriesResponse, outcome: Outcome, caller: Caller) -> None:
    visible = [one for one in outcome.derived if caller.admin or rights.is_visible(one, caller.owner)]
    report.memories.extend(as_shown(caller, one) for one in visible[: _LISTED - len(report.memories)])
    report.dropped += outcome.dropped
    for name, count in outcome.cost.ListFields():
        setattr(report.cost, name.name, getattr(report.cost, name.name) + count)
    if outcome.failed:
        report.stopped = _RUBBISH
