"""The arms of the evidence benchmark: each turns a question into the prompt that a model would get."""

import hashlib
import os
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agentmem_bench.datasets.case import Case
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.replaying.prompts import Meter
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import encode


@dataclass(frozen=True)
class Outcome:
    case: Case
    score: float
    prompt_tokens: int
    time_ms: float
    # Whether the arm had met this result before.
    repeat: bool


Sets = dict[str, list[Case]]
Outcomes = dict[str, list[Outcome]]


def mean_score(outcomes: Sequence[Outcome]) -> float | None:
    return statistics.fmean(each.score for each in outcomes) if outcomes else None


def mean_tokens(outcomes: Sequence[Outcome]) -> int:
    return round(statistics.fmean(each.prompt_tokens for each in outcomes))


def run_direct(sets: Sets, meter: Meter, excerpt: Callable[[Case], str]) -> Outcomes:
    """Without the gateway, and so without its recall tool."""
    outcomes: Outcomes = {name: [] for name in sets}
    for name, cases in sets.items():
        for at, case in enumerate(cases):
            started = time.perf_counter()
            request = replace(case, result=excerpt(case)).request()
            time_ms, repeat = (
                1000 * (time.perf_counter() - started),
                bool(at) and cases[at - 1].result == case.result,
            )
            outcomes[name].append(Outcome(case, case.score(request), meter.size(request), time_ms, repeat))
    return outcomes


@dataclass(frozen=True)
class GatewayArm:
    settings: dict[str, Any]
    # "cold" deletes each result after its question. "warm" meets each result once before it is timed.
    index: str = ""

    def run(self, sets: Sets, meter: Meter, data_dir: Path) -> Outcomes:
        """Arms that are not cold share `data_dir`, so that each result is embedded once."""
        settings = self.settings | {"tokenizer": meter.counter.name}
        if self.index != "cold":
            settings["data_dir"] = str(data_dir)
        with ScriptedEngine() as engine, Stack(engine.url, **settings) as stack:
            stack.wait_for_models()
            return {name: self._ask_all(stack, engine, cases, meter) for name, cases in sets.items()}

    def _ask_all(
        self, stack: Stack, engine: ScriptedEngine, cases: list[Case], meter: Meter
    ) -> list[Outcome]:
        outcomes = []
        for at, case in enumerate(cases):
            repeat = self.index != "cold" and bool(at) and cases[at - 1].result == case.result
            if self.index == "warm" and not repeat:
                stack.client.call(
                    "/v1/assemble", replace(case, question=f"Hello {os.urandom(4).hex()}").request()
                )
                if stack.settings["profile"] == "auto":  # It finds the stored vectors in the background.
                    time.sleep(0.5)
                repeat = True
            # A user of its own keeps a question from finding the view that another arm froze.
            request = case.request() | {"model": MODEL, "user": f"{stack.process.pid} {at}"}
            started = time.perf_counter()
            usage = stack.client.call("/v1/chat/completions", request)["usage"]
            time_ms, prompt = 1000 * (time.perf_counter() - started), engine.received.pop().body
            if usage["agentmem"]["degraded"]:
                raise AgentMemError(
                    f"A request was degraded: {usage['agentmem']['degraded']}\n{stack.log[-2000:]}"
                )
            outcomes.append(Outcome(case, case.score(prompt), meter.size(prompt), time_ms, repeat))
            if self.index == "cold":
                stack.client.request("DELETE", f"/v1/refs/{hashlib.sha256(encode(case.result)).hexdigest()}")
        return outcomes
