"""All engines under watch."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1.kv_monitor_pb2 import RequestBlocks
from agentmem_kv.lru import Lru
from agentmem_kv.settings import KvEvents, Settings
from agentmem_kv.v1.kv_pb2 import EngineReport, KvQuery, KvReport
from agentmem_kv_monitor import endpoints, scrape, telemetry
from agentmem_kv_monitor.block_trace import Finished
from agentmem_kv_monitor.engine import Engine
from agentmem_kv_monitor.turns.desk import Desk

log = logging.getLogger(__name__)

INTERVAL_S = 1.0
_DISCOVERY_S = 15.0
_DEFAULT_WINDOW_S = 300
_MAX_POINTS = 1000
_KNOWN_REQUESTS = 20_000


class Monitor:
    def __init__(self, settings: Settings) -> None:
        self._origins = {name: url.removesuffix("/v1") for name, url in settings.upstreams.items()}
        self.desk = Desk(settings)
        self.engines: list[Engine] = []
        self.requests: Lru[str, RequestBlocks] = Lru(_KNOWN_REQUESTS)
        self._stop = threading.Event()
        self._readers = ThreadPoolExecutor(32)
        self._discovers, self._discovery = not settings.kv_events, threading.Lock()
        self._discover_at = dict.fromkeys(origins := [*self._origins.values()], 0.0)
        self._host = urlsplit(origins[0]).hostname or ""
        # If there are more sources than upstreams, an upstream is a router, whose metrics are no engine's.
        is_paired = len(settings.kv_events) == len(origins)
        for at, events in enumerate(settings.kv_events):
            self._add(events.metrics or (f"{origins[at]}/metrics" if is_paired else ""), events)
        for origin in origins if len(settings.kv_events) < len(origins) else ():
            if not self._engines_at(origin):
                self._add(f"{origin}/metrics", None)

    def _engines_at(self, origin: str) -> list[Engine]:
        return [each for each in self.engines if each.origin == origin]

    def _add(self, metrics_url: str, events: KvEvents | None) -> None:
        url = urlsplit(metrics_url)
        name = url.netloc.rpartition("@")[2] + (f"#{url.fragment}" if url.fragment else "")
        if events and (not name or any(each.name == name for each in self.engines)):
            name = events.publisher
        engine = Engine(name, metrics_url, self._finished)
        if events:
            engine.follow(events, self._host)
        self.engines = [*self.engines, engine]
        threading.Thread(target=self._keep_reading, args=(engine,), daemon=True).start()

    def _keep_reading(self, engine: Engine) -> None:
        while not self._stop.is_set():
            try:
                engine.read()
                self._discover(engine.origin)
                self._add_other_ranks(engine)
                self._tell_desk()
            except Exception:
                log.exception("Cannot read the engine %s", engine.name)
            self._stop.wait(INTERVAL_S)

    def _tell_desk(self) -> None:
        for name, origin in self._origins.items():
            if own := self._engines_at(origin):
                ranks = own[0].metrics.capacities
                capacities = ranks if len(ranks) > 1 else {"": sum(ranks.values())}
            else:  # The engines behind a router count as one.
                own = self.engines if len(self._origins) == 1 else []
                pages = {each.origin: sum(each.metrics.capacities.values()) for each in own}
                capacities = {"": sum(pages.values())}
            if all(capacities.values()):
                self.desk.describe(
                    name,
                    capacities,
                    has_lower_tier=any(each.has_lower_tier for each in own),
                    is_caching=any(each.metrics.prefix_caching is not False for each in own),
                )

    def _discover(self, origin: str) -> bool:
        """Asks a vLLM whose events are not heard where it publishes them. True if it says."""
        if not self._discovers or not (own := self._engines_at(origin)):
            return False
        if "metrics" not in own[0].state.sources or "events" in own[0].state.sources:
            return False
        with self._discovery:
            if time.monotonic() < self._discover_at[origin]:
                return False
            self._discover_at[origin] = time.monotonic() + _DISCOVERY_S
            sources = scrape.event_sources(origin)
            for position, (rank, text) in enumerate(sorted(sources.items())):
                with suppress(ValueError):  # Such as inproc://, which no other process can reach.
                    events = KvEvents.model_validate(text)
                    if position < len(own):
                        own[position].rank = rank
                        own[position].follow(events, self._host)
                    else:
                        self._add(f"{origin}/metrics#{rank}", events)
            return bool(sources)

    def _add_other_ranks(self, first: Engine) -> None:
        """Where only rank 0's ports are given, the other data-parallel ranks' are those plus the rank."""
        events, ranks = (
            first.events,
            [rank for rank in first.metrics.capacities if rank.isdigit() and int(rank)],
        )
        if self._discovers or first.rank or not (events and ranks) or self._engines_at(first.origin)[1:]:
            return
        ports = events.publisher, events.replay
        if "0" in first.metrics.capacities and all(each.startswith("tcp://") for each in ports):
            first.rank = "0"
            for rank in sorted(ranks, key=int):
                publisher, replay = (endpoints.above(each, int(rank)) for each in ports)
                self._add(f"{first.origin}/metrics#{rank}", KvEvents(publisher=publisher, replay=replay))

    def _finished(self, engine: Engine, request: Finished, is_new: bool) -> None:
        # The samples of one request share their prompt's blocks, so they are not summed.
        known = self.requests.get(request.response_id) or RequestBlocks()
        blocks = RequestBlocks(
            engine=engine.name,
            peak_blocks=max(request.peak_blocks, known.peak_blocks),
            preemptions=request.preemptions + known.preemptions,
        )
        self.requests.put(request.response_id, blocks)
        if is_new:
            telemetry.record_request(engine, request)

    def read_now(self) -> None:
        list(self._readers.map(lambda engine: engine.read(asked=True), self.engines))
        self._tell_desk()
        if any([*map(self._discover, self._discover_at)]):
            self.read_now()

    def state(self) -> KvReport:
        engines = self.engines
        return KvReport(
            time_ms=max(each.time_ms for each in engines),
            engines=[EngineReport(name=each.name, state=each.state) for each in engines],
        )

    def report(self, query: KvQuery) -> KvReport:
        _check(query)
        if not query.HasField("until_ms"):
            self.read_now()
        report = self.state()
        until_ms = query.until_ms if query.HasField("until_ms") else report.time_ms
        window_ms = 1000 * (query.window_s or _DEFAULT_WINDOW_S)
        since_ms = min(query.since_ms, until_ms) if query.HasField("since_ms") else until_ms - window_ms
        for engine, each in zip(self.engines, report.engines, strict=False):
            for window in engine.history.windows(since_ms, until_ms):
                each.window.CopyFrom(window)
            grown = engine.history.growth(since_ms, until_ms)
            each.groups.extend(engine.groups(grown))
            each.tiers.extend(engine.tiers(grown))
            if query.points:
                each.series.extend(engine.history.windows(since_ms, until_ms, query.points))
        report.pressure.CopyFrom(self.desk.report(since_ms, until_ms))
        return report

    def close(self) -> None:
        self._stop.set()
        self._readers.shutdown(cancel_futures=True)
        for engine in self.engines:
            engine.close()


def _check(query: KvQuery) -> None:
    if not 0 <= query.points <= _MAX_POINTS:
        raise InvalidRequest(f"'points' must be from 0 to {_MAX_POINTS}, not {query.points}")
    if query.HasField("window_s") and query.window_s < 1:
        raise InvalidRequest(f"'window_s' must be at least 1, not {query.window_s}")
    if query.HasField("until_ms") and query.since_ms > query.until_ms:
        raise InvalidRequest("'since_ms' must not be after 'until_ms'")
