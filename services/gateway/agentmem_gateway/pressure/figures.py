"""Telling the operator how the cache is shared: in the monitor's reports, and as metrics."""

import time
from collections import deque

from prometheus_client import Counter, Gauge

from agentmem_gateway.pressure.crowd import held_tokens, wanted_tokens
from agentmem_gateway.pressure.governor import Governor
from agentmem_gateway.pressure.share import FILL_SHARE
from agentmem_kv import metrics
from agentmem_kv.v1.kv_pb2 import CachePressure

_OURS = metrics.of("gateway")
_EVICTED = Counter("evicted_prefill_tokens", "Prompt tokens computed again after an eviction", **_OURS)
FOLDS = Counter("pressure_folds", "Folds that were made for the cache's sake", **_OURS)
# By the field of CachePressure. A figure that is not known is NaN.
_GAUGES = {
    name: Gauge(f"cache_{name}", text, **_OURS)
    for name, text in {
        "active_conversations": "Conversations that are expected to send another request",
        "held_tokens": "The cache that their prompts take",
        "wanted_tokens": "The cache that their prompts would take without pressure",
        "room_tokens": "The cache that is there for them",
        "conversations_that_fit": "How many of them fit without pressure",
        "under_pressure": "1 if the cache has lowered the context budget",
        "budget_tokens": "The context budget in force",
    }.items()
}
_KEPT_EVICTIONS = 100_000


class Figures:
    def __init__(self, governor: Governor) -> None:
        self._governor = governor
        # The budget without pressure, for the latest request's model.
        self.usual_budget: int | None = None
        # Times in milliseconds, with tokens. None until the engine has said what it found cached.
        self._evictions: deque[tuple[int, int]] | None = None

    def note_evicted(self, tokens: int) -> None:
        if self._evictions is None:
            self._evictions = deque(maxlen=_KEPT_EVICTIONS)
        if tokens:
            self._evictions.append((time.time_ns() // 1_000_000, tokens))
            _EVICTED.inc(tokens)

    def set_gauges(self) -> None:
        now = self._now()
        for name, gauge in _GAUGES.items():
            is_known = not now.DESCRIPTOR.fields_by_name[name].has_presence or now.HasField(name)  # type: ignore[arg-type]
            gauge.set(getattr(now, name) if is_known else float("nan"))

    def report(self, since_ms: int, until_ms: int) -> CachePressure:
        figures = self._now()
        if self._evictions is not None:
            figures.evicted_prefill_tokens = sum(
                tokens for time_ms, tokens in self._evictions if since_ms < time_ms <= until_ms
            )
        return figures

    def _now(self) -> CachePressure:
        governor, share = self._governor, self._governor.share
        footprints = [member.footprint for member in governor.active()]
        count, wanted = len(footprints), wanted_tokens(footprints)
        room = governor.room.tokens or governor.room.known_limit(governor.watch.engines)
        budget = min(filter(None, (share.budget_tokens, self.usual_budget)), default=None)
        figures = CachePressure(
            active_conversations=count,
            held_tokens=held_tokens(footprints),
            wanted_tokens=wanted,
            room_tokens=room,
            under_pressure=budget != self.usual_budget,
            budget_tokens=budget,
        )
        if room and footprints:
            heads = sum({footprint.head: footprint.head_tokens for footprint in footprints}.values())
            steps = [footprint.wanted_tokens - footprint.head_tokens for footprint in footprints]
            folded = [
                min(footprint.wanted_tokens, share.limit(footprint, share.least_tokens))
                - footprint.head_tokens
                for footprint in footprints
            ]
            figures.conversations_that_fit, figures.conversations_that_fit_folded = (
                int(max(room * FILL_SHARE - heads, 0) * count / max(sum(sizes), 1))
                for sizes in (steps, folded)
            )
        figures.reason = self._reason(figures)
        return figures

    def _reason(self, figures: CachePressure) -> str:
        least, usual = self._governor.share.least_tokens, self.usual_budget
        if usual and usual <= least:
            return "min_context_budget is not below the context budget, so the cache cannot lower it"
        if not figures.under_pressure:
            return "no eviction calls for a lower budget"
        crowd = (
            f"{figures.active_conversations:,} conversations want {figures.wanted_tokens:,} tokens,"
            f" and the cache has room for {figures.room_tokens:,}"
        )
        if figures.budget_tokens > least:
            return f"{crowd}, so each gets a fair share"
        return f"{crowd}, so each gets the least that min_context_budget allows"
