"""What vLLM says over HTTP: its Prometheus metrics, and where it publishes events."""

import json
import math
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client

_TIMEOUT_S = 3.0
_MAX_BYTES = 16 << 20
_TTFT = "vllm:time_to_first_token_seconds"
_COUNTERS = {
    "vllm:prompt_tokens_total": "prompt_tokens",
    "vllm:prefix_cache_queries_total": "prefix_queried_tokens",
    "vllm:prefix_cache_hits_total": "prefix_hit_tokens",
    "vllm:num_preemptions_total": "preemptions",
    f"{_TTFT}_sum": "ttft_sum_s",
    f"{_TTFT}_count": "ttft_count",
}
_GAUGES = {"vllm:num_requests_running": "running_requests", "vllm:num_requests_waiting": "waiting_requests"}
_BY_SOURCE = "vllm:prompt_tokens_by_source_total"
_USAGE = "vllm:kv_cache_usage_perc"
_CONFIG = "vllm:cache_config_info"
_STARTED = "process_start_time_seconds"
# Parsing the whole page would take twenty times as long.
_WANTED = (*_COUNTERS, *_GAUGES, f"{_TTFT}_bucket", _BY_SOURCE, _USAGE, _CONFIG, _STARTED)
# The engine is addressed directly, as the gateway addresses it.

# By name; and for time to first token also by the upper bound of each bucket, in seconds.
Counters = dict[str | float, float]


@dataclass
class Metrics:
    counters: Counters = field(default_factory=dict)
    gauges: dict[str, int] = field(default_factory=dict)
    prefix_caching: bool | None = None
    # Differs from one run of the engine to the next, where it is known.
    started: float | None = None


def read_metrics(url: str, rank: str | None) -> Metrics | None:
    """Of one data-parallel rank, or else summed over all. None unless vLLM answers."""
    with suppress(AgentMemError, ValueError):
        return parse_metrics(_get(url).decode(), rank)
    return None


def parse_metrics(page: str, rank: str | None = None) -> Metrics | None:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(_WANTED))
    metrics, usage, blocks = Metrics(), {}, {}
    counters: Counters = defaultdict(float)
    for family in text_string_to_metric_families(lines + "\n"):
        for name, labels, value, *_ in family.samples:
            engine = labels.get("engine")
            if not math.isfinite(value) or (rank and engine and engine != rank):
                continue
            if name in _COUNTERS:
                counters[_COUNTERS[name]] += value
            elif name == _BY_SOURCE and labels.get("source") == "local_compute":
                counters["uncached_prefill_tokens"] += value
            elif name == f"{_TTFT}_bucket":
                counters[float(labels.get("le", "inf"))] += value
            elif name in _GAUGES:
                metrics.gauges[_GAUGES[name]] = metrics.gauges.get(_GAUGES[name], 0) + round(value)
            elif name == _USAGE:
                usage[engine] = value
            elif name == _STARTED:
                metrics.started = value
            elif name == _CONFIG:
                _read_config(labels, metrics)
                if labels.get("num_gpu_blocks", "").isdigit():
                    blocks[engine] = int(labels["num_gpu_blocks"]) - 1  # One is a placeholder.
    if blocks:
        metrics.gauges["total_blocks"] = sum(blocks.values())
    if usage and usage.keys() == blocks.keys():
        metrics.gauges["active_blocks"] = sum(round(usage[each] * blocks[each]) for each in usage)
    metrics.counters = dict(counters)
    return metrics if counters or metrics.gauges else None


def _read_config(labels: dict[str, str], metrics: Metrics) -> None:
    if labels.get("block_size", "").isdigit():
        metrics.gauges["block_size_tokens"] = int(labels["block_size"])
    metrics.prefix_caching = {"True": True, "False": False}.get(labels.get("enable_prefix_caching", ""))


def event_sources(origin: str) -> dict[str, str]:
    """ "PUB,REPLAY" by data-parallel rank. Empty where the engine does not say, as 0.19.1 does not."""
    with suppress(AgentMemError, ValueError, AttributeError, KeyError, TypeError):
        return {
            rank: f"{source['endpoint']},{source['replay_endpoint']}"
            for rank, source in json.loads(_get(f"{origin}/kv_event_sources")).items()
            if source["enable_kv_cache_events"] and source["replay_endpoint"]
        }
    return {}


def _get(url: str) -> bytes:
    with (
        closing(Client("", timeout_s=_TIMEOUT_S, follow_redirects=True)) as client,
        client.stream("GET", url) as response,
    ):
        return next(response.iter_bytes(_MAX_BYTES), b"") if response.is_success else b""
