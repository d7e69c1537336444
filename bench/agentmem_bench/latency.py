"""The time that the gateway adds, measured against an engine that answers at once."""

import json
import statistics
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from agentmem_bench.client import Client
from agentmem_bench.datasets import locomo
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject

_ROUNDS = 6
_LATER_TURNS = 4


def run(data: Path, tokenizer: str, profile: str) -> None:
    conversations = locomo.conversations(data)
    times_ms: dict[tuple[str, str], list[float]] = defaultdict(list)
    with (
        ScriptedEngine() as engine,
        Stack(engine.url, tokenizer=tokenizer, profile=profile) as stack,
        closing(Client(engine.url)) as direct,
    ):
        stack.wait_for_models()

        def send(kind: str, request: JsonObject) -> JsonObject:
            content = json.dumps(request).encode()
            for arm, client in (("direct", direct), ("gateway", stack.client)):
                started = time.perf_counter()
                reply = client.call("/v1/chat/completions", content)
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
    kinds = dict.fromkeys(kind for kind, _ in times_ms)
    print_table(
        ["Request", "Count", "Direct, median", "Gateway, median", "Gateway, 95th percentile"],
        (
            [
                kind,
                len(times_ms[kind, "gateway"]),
                *(f"{statistics.median(times_ms[kind, arm]):.1f} ms" for arm in ("direct", "gateway")),
                f"{statistics.quantiles(times_ms[kind, 'gateway'], n=20)[-1]:.1f} ms",
            ]
            for kind in kinds
        ),
    )
