"""The peers' schedulers: vLLM's router, and ThunderAgent. Their times are scaled like ours."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from agentmem_bench.servers import serving
from agentmem_bench.stack import free_port
from agentmem_cli.simulation.gpu import Hardware

_START_TIMEOUT_S = 60
# Its defaults, in seconds.
_ROUTER_TIMES = {
    "metrics_interval_seconds": 1,
    "force_resume_timeout_seconds": 300,
    "paused_retention_ttl_seconds": 1800,
    "shared_prefix_freshness_warmup_seconds": 100,
    "max_acting_ttl_seconds": 10,
}
# Its decay and its longest wait have no flags.
_THUNDER_AGENT = """
import sys, time
from ThunderAgent.__main__ import main
from ThunderAgent.scheduler.router import MultiBackendRouter as Router
speed, now = float(sys.argv.pop()), time.time
began = now()
time.time = lambda: began + (now() - began) * speed
Router._wait_for_resume.__defaults__ = (1800 / speed,)
main()
"""


@contextmanager
def router(programs: Path, upstreams: Sequence[str], *flags: str) -> Iterator[str]:
    """`programs` is the folder that holds `vllm-router`. Yields its base URL."""
    command = [str(programs.absolute() / "vllm-router"), "--worker-urls", *map(_origin, upstreams), *flags]
    command += [
        "--prometheus-host",
        "127.0.0.1",
        "--prometheus-port",
        str(free_port()),
        "--log-level",
        "warning",
    ]
    with _running(command) as url:
        yield url


def scheduling_flags(hardware: Hardware, speed: float) -> list[str]:
    """The router is told the GPU's true size and rates."""

    def scaled(seconds: Mapping[str, float]) -> dict[str, float]:
        return {name: value / speed for name, value in seconds.items()}

    prefill = {
        "intercept_seconds": hardware.iteration_s,
        "linear_seconds_per_1k_tokens": hardware.prefill_s * 1e3,
        "quadratic_seconds_per_1k_tokens_squared": hardware.earlier_token_s / 2 * 1e6,
    }
    decode = {
        "fixed_step_seconds": hardware.iteration_s,
        "batch_step_seconds_per_request": 1e-9,
        "context_step_seconds_per_token": hardware.held_token_s,
    }
    config = scaled(_ROUTER_TIMES) | {
        "program_scheduling_enable_key": "auto",
        "global_queue": True,
        "token_capacity_per_dp_rank": hardware.cache_tokens,
        "prefill_cost_model": scaled(prefill) | {"decode_throughput_alpha": 0.15},
        "decode_throughput_model": scaled(decode),
    }
    return ["--enable-program-scheduling", "--program-scheduling-config-json", json.dumps(config)]


@contextmanager
def thunder_agent(programs: Path, upstreams: Sequence[str], speed: float) -> Iterator[str]:
    command = [str(programs.absolute() / "python"), "-c", _THUNDER_AGENT, "--log-level", "warning"]
    command += ["--backends", ",".join(map(_origin, upstreams)), "--use-acting-token-decay", "--metrics"]
    command += [f"--{name}-interval={5 / speed}" for name in ("scheduler", "metrics")]
    with _running(command, str(speed)) as url:
        yield url


@contextmanager
def _running(command: Sequence[str], *last: str) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := free_port())}/v1"
    whole = [*command, "--host", "127.0.0.1", "--port", str(port), *last]
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(whole, {}, url, Path(folder, "log"), _START_TIMEOUT_S),
    ):
        yield url


def _origin(upstream: str) -> str:
    return upstream.removesuffix("/v1")
