"""The time that the gateway adds, measured against an engine that answers at once."""

import json
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from agentmem_bench.datasets import locomo
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_ROUNDS = 6
_LATER_TURNS = 4
# A gateway does some work after its reply. The pause keeps that work out of the next arm's time.
_PAUSE_S = 0.02


def run(data: Path, tokenizer: str, profile: str) -> None:
    with (
        ScriptedEngine() as engine,
        Stack(engine.url, tokenizer=tokenizer, profile=profile) as stack,
        closing(Client(engine.url)) as direct,
    ):
        stack.wait_for_models()
        report(data, engine, {"Direct": direct, "Gateway": stack.client})


def report(data: Path, engine: ScriptedEngine, arms: Mapping[str, Client]) -> None:
    """Sends each request to every arm, in a random order, and prints the times."""
    conversations, rng = locomo.conversations(data), random.Random(0)
    times_ms: dict[tuple[str, str], list[float]] = defaultdict(list)

    def send(kind: str, request: JsonObject) -> JsonObject:
        content = json.dumps(request).encode()
        for arm in rng.sample(list(arms), len(arms)):
            time.sleep(_PAUSE_S)
            started = time.perf_counter()
            reply = arms[arm].call("/v1/chat/completions", content)
            times_ms[kind, arm].append(1000 * (time.perf_counter() - started))
        engine.received.clear()
        return dict(reply["choices"][0]["message"])

    for round_ in range(_ROUNDS):
        for cases in conversations:
            first, *later = cases[round_ * (_LATER_TURNS + 1) :][: _LATER_TURNS + 1]
            request: JsonObject = first.request() | {"model": MODEL}
            # Other bytes each round, so that nothing is found in a cache.
            request["messages"][-1]["content"] += "\n" * round_
            reply = send("First sight", request)
            for case in later:
                request["messages"] += [reply, {"role": "user", "content": case.question}]
                reply = send("Later turn, with a new question", request)
    print_table(
        ["Request", "Arm", "Count", "Median", "95th percentile"],
        (
            [
                kind,
                arm,
                len(times),
                f"{statistics.median(times):.1f} ms",
                f"{statistics.quantiles(times, n=20)[-1]:.1f} ms",
            ]
            for (kind, arm), times in sorted(times_ms.items())
        ),
    )
