"""An engine's readings over time, and the figures for a window of them."""

import math
import threading
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import pairwise

from agentmem_kv.v1.kv_pb2 import KvWindow
from agentmem_kv_monitor.scrape import Counters, Metrics

_MAX_SAMPLES = 7200
_COUNTS = (
    "prompt_tokens",
    "uncached_prefill_tokens",
    "prefix_queried_tokens",
    "prefix_hit_tokens",
    "preemptions",
)


@dataclass(frozen=True, slots=True)
class Peak:
    blocks: int
    exact: bool


@dataclass(frozen=True, slots=True)
class _Sample:
    time_ms: int
    # Sums that only grow, across the engine's restarts. None if the engine did not answer.
    totals: Counters | None
    # Since the sample before.
    peak: Peak | None
    # The monitor's own sums, from events and the block trace.
    tallies: Counters


class History:
    """Bounded: when it is full, the older half keeps every second reading, and all of its peaks."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._last: Metrics | None = None
        self.totals: Counters = {}
        self.tallies: Counters = {}
        self._lock = threading.Lock()

    def add(
        self, time_ms: int, metrics: Metrics | None, peak: Peak | None, tallies: Counters | None = None
    ) -> None:
        with self._lock:
            if tallies and tallies != self.tallies:
                self.tallies = tallies
            if metrics:
                self._accumulate(metrics)
            self._samples.append(_Sample(time_ms, self.totals if metrics else None, peak, self.tallies))
            if len(self._samples) > _MAX_SAMPLES:
                first, *older = self._samples[: _MAX_SAMPLES // 2 + 1]
                merged = [
                    replace(late, peak=_highest([early, late]))
                    for early, late in zip(older[::2], older[1::2], strict=True)
                ]
                self._samples[: len(older) + 1] = [first, *merged]

    def _accumulate(self, metrics: Metrics) -> None:
        now, last = metrics.counters, self._last.counters if self._last else {}
        if self._last and (
            metrics.started != self._last.started or any(now[key] < last.get(key, 0) for key in now)
        ):
            last = {}
        if now != last:  # An idle engine's samples share one dictionary.
            self.totals = {key: self.totals.get(key, 0) + now[key] - last.get(key, 0) for key in now}
        self._last = metrics

    def windows(self, since_ms: int, until_ms: int, parts: int = 1) -> list[KvWindow]:
        return [_window(samples) for samples in self._stretches(since_ms, until_ms, parts)]

    def growth(self, since_ms: int, until_ms: int) -> Counters:
        """Of every counter and tally, over one window."""
        for samples in self._stretches(since_ms, until_ms, 1):
            return _grown([sample.tallies for sample in samples]) | _grown_totals(samples)
        return {}

    def _stretches(self, since_ms: int, until_ms: int, parts: int) -> list[list[_Sample]]:
        """The samples of consecutive windows. Each end moves back to the reading at or before it."""
        with self._lock:
            samples = list(self._samples)
        cuts = [
            bisect_right(samples, since_ms + (until_ms - since_ms) * part // parts, key=_time) - 1
            for part in range(parts + 1)
        ]
        if cuts[-1] < 0:
            return []
        ends = sorted({max(cut, 0) for cut in cuts})
        pairs = list(pairwise(ends)) or [(ends[0], ends[0])]
        return [samples[start : end + 1] for start, end in pairs]


def _time(sample: _Sample) -> int:
    return sample.time_ms


def _highest(samples: list[_Sample]) -> Peak | None:
    peaks = [each.peak for each in samples if each.peak]
    return Peak(max(each.blocks for each in peaks), all(each.exact for each in peaks)) if peaks else None


def _grown_totals(samples: list[_Sample]) -> Counters:
    return _grown([sample.totals for sample in samples if sample.totals is not None])


def _grown(sums: list[Counters]) -> Counters:
    """A tally starts again from zero when the engine's events move to another address."""
    return {key: max(value - sums[0].get(key, 0), 0) for key, value in sums[-1].items()} if sums[1:] else {}


def _window(samples: list[_Sample]) -> KvWindow:
    """The first sample is only where the window starts."""
    window = KvWindow(from_ms=samples[0].time_ms, to_ms=samples[-1].time_ms)
    if peak := _highest(samples[1:]):
        window.peak_active_blocks, window.peak_source = peak.blocks, "exact" if peak.exact else "sampled"
    grown = _grown_totals(samples)
    for name in _COUNTS:
        if name in grown:
            setattr(window, name, round(grown[name]))
    if count := grown.get("ttft_count"):
        window.ttft_mean_ms = 1000 * grown.get("ttft_sum_s", 0) / count
        if buckets := sorted((key, value) for key, value in grown.items() if isinstance(key, float)):
            window.ttft_p50_ms, window.ttft_p95_ms = (1000 * _quantile(buckets, each) for each in (0.5, 0.95))
    return window


def _quantile(buckets: list[tuple[float, float]], share: float) -> float:
    """As Prometheus's histogram_quantile: linear within a bucket, and never past the last finite bound."""
    rank, floor, below = share * buckets[-1][1], 0.0, 0.0
    for bound, count in buckets:
        if count >= rank and count > below and math.isfinite(bound):
            return floor + (bound - floor) * (rank - below) / (count - below)
        floor, below = (bound if math.isfinite(bound) else floor), count
    return floor
