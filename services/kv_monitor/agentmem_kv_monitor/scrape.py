"""What vLLM says over HTTP: its Prometheus metrics, and where it publishes events."""

import json
import math
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv_monitor.events import DEVICE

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
_BY_TIER = "vllm:prompt_tokens_cached_by_source_total"
# All that an older vLLM says of its lower tiers.
_EXTERNAL_HITS = "vllm:external_prefix_cache_hits_total"
_USAGE = "vllm:kv_cache_usage_perc"
_CONFIG = "vllm:cache_config_info"
_STARTED = "process_start_time_seconds"
# Parsing the whole page would take twenty times as long.
_WANTED = (
    *_COUNTERS,
    *_GAUGES,
    f"{_TTFT}_bucket",
    _BY_SOURCE,
    _BY_TIER,
    _EXTERNAL_HITS,
    _USAGE,
    _CONFIG,
    _STARTED,
)

# By name; for time to first token also by the upper bound of each bucket, in seconds; and for a tier
# or a group by the figure's name and that tier's or group's.
Counters = dict[str | float | tuple[str, str | int], float]


@dataclass
class Metrics:
    counters: Counters = field(default_factory=dict)
    gauges: dict[str, int] = field(default_factory=dict)
    prefix_caching: bool | None = None
    # Of all data-parallel ranks on the page, by rank.
    capacities: dict[str, int] = field(default_factory=dict)
    has_host_tier: bool = False
    # Differs from one run of the engine to the next, where it is known.
    started: float | None = None


def read_metrics(url: str, rank: str | None) -> Metrics | None:
    """Of one data-parallel rank, or else summed over all. None unless vLLM answers."""
    with suppress(AgentMemError, ValueError):
        return parse_metrics(_get(url).decode(), rank)
    return None


def parse_metrics(page: str, rank: str | None = None) -> Metrics | None:
    lines = "\n".join(line for line in page.splitlines() if line.startswith(_WANTED))
    metrics, usage, configs, external_hits = Metrics(), {}, {}, 0.0
    counters: Counters = defaultdict(float)
    for family in text_string_to_metric_families(lines + "\n"):
        for name, labels, value, *_ in family.samples:
            engine = labels.get("engine")
            if name == _CONFIG:
                configs[engine or ""] = labels
            if not math.isfinite(value) or (rank and engine and engine != rank):
                continue
            if name in _COUNTERS:
                counters[_COUNTERS[name]] += value
            elif name == _BY_SOURCE and labels.get("source") == "local_compute":
                counters["uncached_prefill_tokens"] += value
            elif name == _BY_TIER:
                counters["hit_tokens", labels.get("source", "")] += value
            elif name == _EXTERNAL_HITS:
                external_hits += value
            elif name == f"{_TTFT}_bucket":
                counters[float(labels.get("le", "inf"))] += value
            elif name in _GAUGES:
                metrics.gauges[_GAUGES[name]] = metrics.gauges.get(_GAUGES[name], 0) + round(value)
            elif name == _USAGE:
                usage[engine or ""] = value
            elif name == _STARTED:
                metrics.started = value
    if "prefix_hit_tokens" in counters and ("hit_tokens", DEVICE) not in counters:
        counters["hit_tokens", DEVICE] = counters["prefix_hit_tokens"]
        counters["hit_tokens", "external_unspecified"] = external_hits
    for engine, labels in configs.items():
        own = _sizes(labels, len(configs), usage.get(engine))
        if capacity := own.get("capacity_tokens"):
            metrics.capacities[engine] = capacity
        if not (rank and engine) or engine == rank:
            _add_rank(metrics, labels, own)
    metrics.counters = dict(counters)
    return metrics if counters or metrics.gauges else None


def _sizes(config: dict[str, str], ranks: int, usage: float | None) -> dict[str, int]:
    """Each rank's `num_gpu_blocks` is the sum over all ranks on the page. Its size in tokens is its own."""
    block_tokens, all_blocks, tokens = (
        int(text) if (text := config.get(name, "")).isdecimal() else 0
        for name in ("block_size", "num_gpu_blocks", "kv_cache_size_tokens")
    )
    sizes = {}
    if blocks := all_blocks // ranks:
        sizes["total_blocks"] = blocks - 1  # One is a placeholder.
        if usage is not None:
            sizes["active_blocks"] = round(usage * (blocks - 1))
    if capacity := tokens or blocks * block_tokens:
        sizes["capacity_tokens"] = capacity
    return sizes | ({"block_size_tokens": block_tokens} if block_tokens else {})


def _add_rank(metrics: Metrics, config: dict[str, str], sizes: dict[str, int]) -> None:
    for name, size in sizes.items():
        metrics.gauges[name] = size + metrics.gauges.get(name, 0) * (name != "block_size_tokens")
    metrics.has_host_tier = bool(config.get("kv_offloading_size", "").strip("None0."))
    metrics.prefix_caching = {"True": True, "False": False}.get(config.get("enable_prefix_caching", ""))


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
