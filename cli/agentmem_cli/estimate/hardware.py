"""The GPU and the model that an estimate is for."""

from contextlib import closing
from dataclasses import dataclass, replace

from prometheus_client.parser import text_string_to_metric_families

from agentmem_cli.simulation.gpu import Hardware
from agentmem_kv import windows
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.http_client import Client
from agentmem_kv.text import printable
from agentmem_kv_monitor.scrape import parse_metrics

_TIMEOUT_S = 10
# Less work than this says little about an engine's speed.
_LEAST_TOKENS = 100_000
_PREFILL_S = "vllm:request_prefill_time_seconds_sum"
_WRITING_S, _WRITTEN = "vllm:inter_token_latency_seconds_sum", "vllm:inter_token_latency_seconds_count"


@dataclass(frozen=True)
class Machine:
    name: str
    hardware: Hardware
    window_tokens: int
    source: str


_H100 = Hardware()
# Memory and bandwidth are from NVIDIA's data sheets. Both have the same processor, so prefill is the same.
_H200_SPEED, _H200_MORE_TOKENS = 4.8 / 3.35, int((141 - 80) * 1e9 * 0.9 / 98_304)
PRESETS = {
    "h100": Machine(
        "Qwen3-30B-A3B in FP8 on one H100",
        _H100,
        262_144,
        "fitted to the estimates of NVIDIA's aiconfigurator 0.12 for vLLM",
    ),
    "h100-fp8-cache": Machine(
        "Qwen3-30B-A3B in FP8 on one H100, with its cache in FP8 too",
        replace(_H100, cache_tokens=2 * _H100.cache_tokens, held_token_s=_H100.held_token_s / 2),
        262_144,
        "the preset h100, with half the bytes for a cached token",
    ),
    "h200": Machine(
        "Qwen3-30B-A3B in FP8 on one H200",
        replace(
            _H100,
            cache_tokens=_H100.cache_tokens + _H200_MORE_TOKENS,
            iteration_s=_H100.iteration_s / _H200_SPEED,
            held_token_s=_H100.held_token_s / _H200_SPEED,
        ),
        262_144,
        "the preset h100, scaled by the memory and the bandwidth in NVIDIA's data sheets",
    ),
}


def preset(name: str) -> Machine:
    if name.lower() not in PRESETS:
        raise InvalidRequest(f"--gpu must be one of {', '.join(PRESETS)}, not {name!r}")
    return PRESETS[name.lower()]


def of_engine(upstream: str, key: str, usual: Machine) -> Machine:
    """It only reads the engine's list of models and its metrics. What they do not say comes from `usual`."""
    try:
        with closing(
            Client(upstream, {"authorization": f"Bearer {key}"} if key else {}, _TIMEOUT_S)
        ) as client:
            model, page = (
                client.call("/v1/models")["data"][0],
                client.request("GET", "/metrics").content.decode(),
            )
        metrics, name, window = parse_metrics(page), str(model["id"]), windows.read_window(model, None)
    except (ValueError, LookupError, TypeError) as error:
        raise AgentMemError(
            f"What answers at {upstream} is not vLLM: it lists no model, or no metrics"
        ) from error
    if not metrics or not metrics.capacities:
        raise AgentMemError(
            f"The engine at {upstream} does not give its cache's size as vLLM does. Use --gpu"
        )
    lines = "".join(
        f"{line}\n" for line in page.splitlines() if line.startswith((_PREFILL_S, _WRITING_S, _WRITTEN))
    )
    samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    prefill_s, writing_s, written = (
        sum(sample.value for sample in samples if sample.name == wanted)
        for wanted in (_PREFILL_S, _WRITING_S, _WRITTEN)
    )
    hardware = replace(usual.hardware, cache_tokens=min(metrics.capacities.values()))
    speeds = f"it has done too little to show its speed, so that is as for {usual.name}"
    if (
        (computed := metrics.counters.get("uncached_prefill_tokens", 0)) >= _LEAST_TOKENS
        and written
        and prefill_s
    ):
        hardware = replace(
            hardware,
            prefill_s=prefill_s / computed,
            earlier_token_s=0,
            iteration_s=writing_s / written,
            held_token_s=0,
        )
        speeds = "its speeds are its means since it started, under the load that it had"
    source = f"its cache's size is from its metrics; {speeds}"
    return Machine(printable(name), hardware, window or usual.window_tokens, source)
