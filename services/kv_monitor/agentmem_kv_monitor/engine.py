"""One engine under watch: its three sources, read together."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from urllib.parse import urldefrag, urlsplit

from agentmem_kv import times
from agentmem_kv.settings import KvEvents
from agentmem_kv.v1.kv_pb2 import EngineState, KvGroup, KvTier
from agentmem_kv_monitor import endpoints, scrape
from agentmem_kv_monitor.block_trace import BlockTrace, Finished, Reading
from agentmem_kv_monitor.cached import Breakdown
from agentmem_kv_monitor.events import DEVICE
from agentmem_kv_monitor.history import History, Peak
from agentmem_kv_monitor.tail import Tail

# An engine with no metrics of vLLM's is asked seldom, to keep its access log quiet.
_PATIENT_READINGS = 5
_QUIET_S = 15.0


@dataclass(frozen=True)
class _Feeds:
    events: KvEvents
    tail: Tail
    trace: BlockTrace


class Engine:
    def __init__(
        self, name: str, metrics_url: str, on_finished: Callable[["Engine", Finished, bool], None]
    ) -> None:
        """`on_finished` is also told whether the request ended under this monitor's watch."""
        self.name, self._on_finished = name, on_finished
        self._metrics_url, self.rank = urldefrag(metrics_url)
        self.origin = self._metrics_url.removesuffix("/metrics")
        # As it last said. An engine that is too busy to answer has not lost its cache.
        self.metrics = scrape.Metrics()
        self.history = History()
        self.state = EngineState()
        self.time_ms = 0
        self._feeds: _Feeds | None = None
        self._hit_blocks = Counter[int]()
        self._misses, self._scraped_at, self._read_at = 0, 0.0, 0.0
        self._created_at = time.monotonic()
        self._lock = threading.Lock()

    @property
    def events(self) -> KvEvents | None:
        return self._feeds.events if self._feeds else None

    @property
    def tail(self) -> Tail | None:
        return self._feeds.tail if self._feeds else None

    @property
    def breakdown(self) -> Breakdown:
        return tail.breakdown if (tail := self.tail) else Breakdown()

    @property
    def has_lower_tier(self) -> bool:
        return self.metrics.has_host_tier or any(tier.name != DEVICE for tier in self.tiers({}))

    def groups(self, grown: scrape.Counters) -> list[KvGroup]:
        """`grown` is the history's growth over the window that is asked for."""
        known, hits = self.breakdown, _by_part(grown, "hit_blocks")
        return [
            KvGroup(
                index=index,
                cached_blocks=known.groups.get(index),
                hit_blocks=hits.get(index),
                **(asdict(known.layers[index]) if index in known.layers else {}),
            )
            for index in sorted({*known.groups, *map(int, hits)})
        ]

    def tiers(self, grown: scrape.Counters) -> list[KvTier]:
        """vLLM counts hits for every kind of tier. Those that have never been used are left out."""
        blocks, hits = self.breakdown.tiers, _by_part(grown, "hit_tokens")
        ever = _by_part(self.history.totals, "hit_tokens")
        names = {*blocks, *(str(name) for name in ever if ever[name] or name == DEVICE)}
        evicted = _by_part(grown, "evicted_blocks")
        return [
            KvTier(
                name=name,
                cached_blocks=blocks.get(name),
                hit_tokens=hits.get(name),
                evicted_blocks=evicted.get(name) if name in blocks else None,
            )
            for name in sorted(names, key=lambda name: (name != DEVICE, name))
        ]

    def follow(self, events: KvEvents, default_host: str) -> None:
        with self._lock:
            if self._feeds and self._feeds.events == events:
                return
            self._close()
            host = urlsplit(self._metrics_url).hostname or default_host
            publisher, replay = (
                endpoints.reachable(each, host) for each in (events.publisher, events.replay)
            )
            self._feeds = _Feeds(
                events, Tail(publisher, replay), BlockTrace(endpoints.block_trace_beside(replay))
            )

    def read(self, *, asked: bool = False) -> None:
        """With `asked`, the reading covers all that the engine had done when this was called."""
        called_at = time.monotonic()
        if asked and (tail := self.tail):
            tail.catch_up()
        with self._lock:
            if self._read_at < called_at:  # Else callers that came together share a reading.
                self._read_at = time.monotonic()
                self._read(asked)
            self._note_cached()

    def _read(self, asked: bool) -> None:
        reading = self._feeds.trace.read() if self._feeds else None
        metrics = self._scrape(asked or reading is not None)
        state = EngineState(**metrics.gauges) if metrics else EngineState()  # type: ignore[arg-type]
        peak = Peak(state.active_blocks, exact=False) if state.HasField("active_blocks") else None
        if metrics:
            self.metrics = metrics
            state.sources.append("metrics")
            if metrics.prefix_caching is not None:
                state.prefix_caching = metrics.prefix_caching
        if reading:
            state.sources.append("block_trace")
            state.active_blocks, state.total_blocks = reading.active_blocks, reading.total_blocks
            peak = Peak(reading.peak_blocks, reading.complete)
            self._report_finished(reading)
        if self._feeds and state.total_blocks:
            self._feeds.tail.blocks.capacity = state.total_blocks
        time_ms = max(times.now_ms(), self.time_ms + 1)
        tallies = dict(self.history.tallies)
        tallies.update((("hit_blocks", group), blocks) for group, blocks in self._hit_blocks.items())
        tallies.update((("evicted_blocks", tier), blocks) for tier, blocks in self.breakdown.evicted.items())
        self.history.add(time_ms, metrics, peak, tallies)
        self.state, self.time_ms = state, time_ms

    def _scrape(self, now: bool) -> scrape.Metrics | None:
        resting = self._misses >= _PATIENT_READINGS and time.monotonic() - self._scraped_at < _QUIET_S
        if not self._metrics_url or (resting and not now):
            return None
        metrics = scrape.read_metrics(self._metrics_url, self.rank)
        self._scraped_at, self._misses = time.monotonic(), 0 if metrics else self._misses + 1
        return metrics

    def _report_finished(self, reading: Reading) -> None:
        watched_s = time.monotonic() - self._created_at
        for request in reading.finished:
            if is_new := request.ended_ago_s <= watched_s:
                self._hit_blocks.update(dict(enumerate(request.hit_blocks)))
            self._on_finished(self, request, is_new)

    def _note_cached(self) -> None:
        if self._feeds and (count := self._feeds.tail.count):
            state = EngineState()
            state.CopyFrom(self.state)
            state.cached_blocks, state.cached_is_lower_bound = count.blocks, count.is_lower_bound
            state.sources[:] = sorted({*state.sources, "events"})
            self.state = state

    def close(self) -> None:
        with self._lock:
            self._close()

    def _close(self) -> None:
        if self._feeds:
            self._feeds.tail.close()
            self._feeds.trace.close()
            self._feeds = None


def _by_part(counters: scrape.Counters, figure: str) -> dict[str | int, int]:
    """One figure, by tier or by group."""
    return {
        key[1]: round(value) for key, value in counters.items() if isinstance(key, tuple) and key[0] == figure
    }
