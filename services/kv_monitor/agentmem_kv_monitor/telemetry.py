"""The monitor's own spans and metrics."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict

from google.protobuf.message import Message
from opentelemetry.trace import SpanKind
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agentmem_kv import metrics, tracing
from agentmem_kv_monitor.block_trace import Finished
from agentmem_kv_monitor.engine import Engine

_PREFIX = metrics.of("kv_monitor")["namespace"]
_GAUGES = {
    "capacity_tokens": "Tokens of prompts that fit the device's cache",
    "total_blocks": "Blocks that requests can use",
    "active_blocks": "Blocks that running requests hold",
    "cached_blocks": "Distinct blocks in the prefix cache",
    "cached_is_lower_bound": "1 if KV events were lost, so that more blocks may be cached",
}
_TOTALS = {
    "prompt_tokens": "Prompt tokens, across the engine's restarts",
    "uncached_prefill_tokens": "Prompt tokens that the engine computed",
    "prefix_hit_tokens": "Prompt tokens found in the prefix cache",
    "preemptions": "Requests that lost their blocks to others",
}
_TALLIES = {
    "block_events": "Blocks named in KV events",
    "gaps": "Times that KV events were lost for good",
    "restarts": "Restarts of the engine",
    "undecodable": "Batches of KV events that could not be read",
}
# By the name of the label, and the field of KvGroup or KvTier.
_PARTS = {
    ("group", "cached_blocks"): (GaugeMetricFamily, "The device's cached blocks, by group of layers"),
    ("group", "hit_blocks"): (CounterMetricFamily, "Blocks that requests found cached"),
    ("tier", "cached_blocks"): (GaugeMetricFamily, "Blocks that a tier holds"),
    ("tier", "hit_tokens"): (CounterMetricFamily, "Prompt tokens that a tier served"),
    ("tier", "evicted_blocks"): (CounterMetricFamily, "Blocks that a tier dropped"),
}
_PEAK_WINDOW_MS = 60_000


def record_request(engine: Engine, request: Finished) -> None:
    """A span in the request's own trace, for the time that it held blocks."""
    now_ns, state = time.time_ns(), engine.state
    span = tracing.start_span(
        "kv blocks",
        SpanKind.CONSUMER,
        headers=request.trace_headers,
        start_ns=now_ns - round(request.started_ago_s * 1e9),
    )
    attributes: dict[str, tracing.Value] = {
        "gen_ai.response.id": request.response_id,
        "agentmem.kv.engine": engine.name,
        "agentmem.kv.peak_blocks": request.peak_blocks,
        "agentmem.kv.preemptions": request.preemptions,
        "agentmem.kv.block_size_tokens": state.block_size_tokens or None,
    }
    tracing.annotate(span, attributes)
    span.end(now_ns - round(request.ended_ago_s * 1e9))


class Figures(Collector):
    """A figure that is not known has no sample."""

    def __init__(self, engines: Callable[[], list[Engine]]) -> None:
        self._engines = engines

    def collect(self) -> Iterator[Metric]:
        engines = self._engines()
        for name, text in _GAUGES.items():
            gauge = GaugeMetricFamily(f"{_PREFIX}_{name}", text, labels=["engine"])
            for each in engines:
                if (state := each.state).HasField(name):  # type: ignore[arg-type]
                    gauge.add_metric([each.name], getattr(state, name))
            yield gauge
        for name, text in (_TOTALS | _TALLIES).items():
            counter = CounterMetricFamily(f"{_PREFIX}_{name}", text, labels=["engine"])
            for each in engines:
                known = each.history.totals | (asdict(tail.tally) if (tail := each.tail) else {})
                if name in known:
                    counter.add_metric([each.name], known[name])
            yield counter
        peak = GaugeMetricFamily(
            f"{_PREFIX}_peak_active_blocks", "The most in the last minute", labels=["engine", "source"]
        )
        for each in engines:
            for window in each.history.windows(each.time_ms - _PEAK_WINDOW_MS, each.time_ms):
                if window.peak_source:
                    peak.add_metric([each.name, window.peak_source], window.peak_active_blocks)
        yield peak
        for (label, name), (family, text) in _PARTS.items():
            metric = family(f"{_PREFIX}_{label}_{name}", text, labels=["engine", label])
            for engine in engines:
                sums = engine.history.tallies | engine.history.totals
                parts: dict[str, Message] = {
                    **{str(group.index): group for group in engine.groups(sums) if label == "group"},
                    **{tier.name: tier for tier in engine.tiers(sums) if label == "tier"},
                }
                for part, figures in parts.items():
                    if figures.HasField(name):
                        metric.add_metric([engine.name, part], getattr(figures, name))
            yield metric
