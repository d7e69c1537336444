"""Agents that work at the same time on a real vLLM, measured by the engine's own counters."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from agentmem_bench.datasets import traces
from agentmem_bench.datasets.case import find
from agentmem_bench.report import print_table
from agentmem_bench.stack import Stack
from agentmem_cli.replaying.trace import Trace
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client

# The model's reply is thrown away, and the recorded one goes into the history.
_REPLY = {"max_tokens": 16, "ignore_eos": True, "temperature": 0}
_TIMEOUT_S = 3600
_UNCACHED = re.compile(
    r'^vllm:prompt_tokens_by_source_total\{.*source="local_compute".* (\S+)$', re.MULTILINE
)
_PREEMPTIONS = re.compile(r"^vllm:num_preemptions_total\{.* (\S+)$", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    steps: int
    uncached_tokens: int
    preemptions: int
    folds: int
    seconds: float


def run(data: Path, upstream: str, agents: int, steps: int) -> None:
    """Each agent replays the start of one of the first runs that have so many steps."""
    runs = traces.read(data if data.is_file() else find(data / "traces", "swe_mini.jsonl.gz")[0])
    chosen = [
        Trace(run.tools, run.messages[: run.steps[steps - 1] + 1]) for run in runs if run.steps[steps - 1 :]
    ]
    if len(chosen) < agents:
        raise AgentMemError(f"Only {len(chosen)} runs have {steps} steps, and {agents} are needed")

    def outcomes() -> Iterator[tuple[str, Outcome]]:
        yield "direct", measure(chosen[:agents], upstream, upstream)
        with Stack(upstream, profile="fast", upstream_timeout_s=_TIMEOUT_S) as stack:
            yield "gateway", measure(chosen[:agents], stack.url, upstream)

    print_table(
        ["Arm", "Steps", "Uncached prefill", "Preemptions", "Folds", "Steps a minute"],
        (
            [
                arm,
                got.steps,
                got.uncached_tokens,
                got.preemptions,
                got.folds,
                f"{60 * got.steps / got.seconds:.1f}",
            ]
            for arm, got in outcomes()
        ),
    )


def measure(runs: Sequence[Trace], url: str, upstream: str) -> Outcome:
    """A salt of its own keeps each measurement out of what earlier ones left in the cache."""
    with closing(Client(upstream)) as engine:
        options = _REPLY | {
            "model": engine.call("/v1/models")["data"][0]["id"],
            "cache_salt": secrets.token_hex(8),
        }

    def work(trace: Trace) -> int:
        with closing(Client(url, timeout_s=_TIMEOUT_S)) as client:
            replies = [
                client.call("/v1/chat/completions", trace.request(step) | options) for step in trace.steps
            ]
        return sum(reply["usage"].get("agentmem", {}).get("folded", False) for reply in replies)

    before, started = _counters(upstream), time.monotonic()
    with ThreadPoolExecutor(len(runs)) as pool:
        folds = sum(pool.map(work, runs))
    seconds = time.monotonic() - started
    uncached, preemptions = (late - early for early, late in zip(before, _counters(upstream), strict=True))
    return Outcome(sum(len(trace.steps) for trace in runs), uncached, preemptions, folds, seconds)


def _counters(upstream: str) -> list[int]:
    with closing(Client(upstream)) as engine:
        page = engine.request("GET", "/metrics").content.decode(errors="replace")
    if not _UNCACHED.search(page):
        raise AgentMemError(f"The engine at {upstream} does not count its prefill as vLLM does")
    return [round(sum(map(float, counter.findall(page)))) for counter in (_UNCACHED, _PREEMPTIONS)]
