"""One run: a cold engine, one arm, one workload, and all that is measured meanwhile."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from agentmem_bench import servers
from agentmem_bench.report import progress
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_bench.suite import arms, machine
from agentmem_bench.suite.bfcl import Harness
from agentmem_bench.suite.engines import Engine, cold_vllm
from agentmem_bench.suite.ground_truth import GroundTruth
from agentmem_bench.suite.matrix import GROUND_TRUTH, Run
from agentmem_bench.suite.sender import Sender
from agentmem_bench.suite.workloads import Workload
from agentmem_cli.replaying.prompts import TOKENIZER
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_MONITOR_WAIT_S = 30
_SERIES_POINTS = 200
_PROGRESS_S = 30


def measure(run: Run, workload: Workload, private: Path) -> JsonObject:
    with _engine(run, workload, private) as engine:
        scripted = engine.pid is None
        with arms.opened(run.arm, engine, TOKENIZER if scripted else engine.model, private) as (arm, stack):

            def totals() -> dict[str, float]:
                return machine.energy_totals() | engine.totals() | arm.totals()

            options = {"model": engine.model, "max_tokens": run.workload.max_tokens} | run.model.options
            sender, before = Sender(arm, options), totals()
            since_ms, started = 0 if scripted else _watched(stack), time.perf_counter()
            with _reporting(sender):
                scores = workload.run(sender, private)
            duration_s = time.perf_counter() - started
            if not scripted and not servers.is_healthy(engine.url):
                raise AgentMemError(f"The engine died. Its log is in {private}")
            if not scripted and not servers.is_healthy(arm.url):
                raise AgentMemError(f"The arm's server died. Any log of it is in {private}")
            kv = None if scripted else _kv(stack, since_ms)
            costs = {name: value - before.get(name, 0) for name, value in totals().items()}
            costs |= arm.searchable_after(sender.longest_result)
    return {
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "engine_version": engine.version or None,
        "model_revision": machine.model_revision(engine.model),
        "duration_s": round(duration_s, 1),
        "costs": {name: round(value, 3) for name, value in costs.items()},
        "kv": kv,
        "scores": [vars(each) for each in scores],
        "requests": [vars(each) for each in sender.requests],
    }


@contextmanager
def _engine(run: Run, workload: Workload, private: Path) -> Iterator[Engine]:
    if run.model.name != GROUND_TRUTH:
        assert run.matrix.engine
        with cold_vllm(run.matrix.engine, run.model, private / "engine.log") as engine:
            yield engine
        return
    assert isinstance(workload, Harness)
    truth = GroundTruth(each for listed in workload.episodes.values() for each in listed)
    with ScriptedEngine(keeps_requests=False) as scripted:
        scripted.default = truth.reply
        yield Engine(scripted.url, MODEL)


def _watched(stack: Stack) -> int:
    """The monitor's time, once it has the block trace. A sampled peak would favour short requests."""
    deadline = time.monotonic() + _MONITOR_WAIT_S
    while time.monotonic() < deadline:
        response = stack.client.request("GET", "/v1/kv")
        engines = response.json().get("engines", ())
        if any({"metrics", "block_trace"} <= {*each["state"].get("sources", ())} for each in engines):
            return int(stack.client.call("/v1/kv")["time_ms"])
        time.sleep(0.2)
    raise AgentMemError("The monitor gets no metrics or no block trace from the engine")


def _kv(stack: Stack, since_ms: int) -> JsonObject:
    (report,) = stack.client.call(f"/v1/kv?since_ms={since_ms}&points={_SERIES_POINTS}")["engines"]
    window, block = report["window"], report["state"]["block_size_tokens"]
    figures = {name: value for name, value in window.items() if name not in ("from_ms", "to_ms")}
    series = [
        [round((each["to_ms"] - since_ms) / 1000, 1), each["peak_active_blocks"] * block]
        for each in report.get("series", ())
        if "peak_active_blocks" in each
    ]
    return figures | {"block_size_tokens": block, "active_tokens_by_second": series}


@contextmanager
def _reporting(sender: Sender) -> Iterator[None]:
    done, started = threading.Event(), time.monotonic()

    def report() -> None:
        while not done.wait(_PROGRESS_S):
            failed = sum(each.status != 200 for each in sender.requests)
            progress(
                f"  {len(sender.requests):,} requests, {failed} failed, {time.monotonic() - started:.0f} s"
            )

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()
