"""What tracing costs: two gateways side by side, of which one exports every span."""

import json
import statistics
import time
from collections import defaultdict

from agentmem_bench import generated
from agentmem_bench.collector import Collector
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool_request
from agentmem_kv.text import JsonObject

_CONVERSATIONS = 200
_LATER_TURNS = 5
_LINES = 600


def run() -> None:
    times_ms: dict[str, dict[Stack, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ScriptedEngine() as engine, Collector() as collector:
        with (
            Stack(engine.url, profile="fast") as plain,
            Stack(engine.url, {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}, profile="fast") as traced,
        ):

            def send(kind: str, request: JsonObject) -> None:
                content = json.dumps(request).encode()
                for stack in (plain, traced) if len(times_ms[kind][plain]) % 2 else (traced, plain):
                    started = time.perf_counter()
                    reply = stack.client.call("/v1/chat/completions", content)
                    times_ms[kind][stack].append(1000 * (time.perf_counter() - started))
                request["messages"].append(reply["choices"][0]["message"])
                engine.received.clear()

            for seed in range(_CONVERSATIONS):
                request = tool_request(generated.question(seed), "read_log", {}, generated.log(seed, _LINES))
                send("First sight", request)
                for turn in range(_LATER_TURNS):
                    request["messages"].append({"role": "user", "content": generated.question((seed, turn))})
                    send("Later turn", request)
        spans = len(collector.spans())
    rows = []
    for kind, arms in times_ms.items():
        added = [late - early for early, late in zip(arms[plain], arms[traced], strict=True)]
        figures = (*map(statistics.median, (arms[plain], arms[traced], added)), statistics.fmean(added))
        rows.append([kind, len(added), *(f"{each:.2f} ms" for each in figures)])
    print_table(
        ["Request", "Count", "Untraced, median", "Traced, median", "Added, median", "Added, mean"], rows
    )
    print(f"The receiver got {spans:,} spans.")
