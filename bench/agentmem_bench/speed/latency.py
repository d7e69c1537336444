"""The time that the gateway adds, measured against an engine that answers at once."""

import json
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from agentmem_bench import generated
from agentmem_bench.datasets import locomo
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine, calling
from agentmem_bench.speed.rivals import Rivals
from agentmem_cli.replaying import protocols
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_LATER_TURNS = 4
_SHORT_LINES = 7
# A gateway does some work after its reply. The pause keeps that work out of the next arm's time.
_PAUSE_S = 0.02
_OFF = "The same, in the mode off"


def run(data: Path, rivals: Rivals, names: Sequence[str], rounds: int) -> None:
    """Sends each request to every arm, in a random order. `names` are the protocols."""
    rng, rows = random.Random(0), []
    with (
        ScriptedEngine(keeps_requests=False) as engine,
        rivals.running(engine.url) as urls,
        ExitStack() as held,
    ):
        arms = {
            arm: held.enter_context(closing(Client(url)))
            for arm, url in ({"Direct": engine.url} | urls).items()
        }
        for number, name in enumerate(names):
            times_ms = defaultdict[str, dict[str, list[float]]](lambda: {arm: [] for arm in arms})
            for kind, request, engine.default in _requests(
                data, range(number * rounds, (number + 1) * rounds)
            ):
                content = json.dumps(protocols.request(name, request)).encode()
                headers = {"x-agentmem-mode": "off"} if kind == _OFF else {}
                for arm in rng.sample(list(arms), len(arms)):
                    time.sleep(_PAUSE_S)
                    started = time.perf_counter()
                    response = arms[arm].request("POST", protocols.PATHS[name], content, headers)
                    times_ms[kind][arm].append(1000 * (time.perf_counter() - started))
                    if response.status != 200:
                        raise AgentMemError(f"{arm} answered {response.status}: {response.content[:300]!r}")
            rows += [[name, kind, *map(_spread, by_arm.values())] for kind, by_arm in times_ms.items()]
    print("Median times in ms, with the 95th percentile in brackets.\n")
    print_table(["Protocol", "Request", *arms], rows)


def _requests(data: Path, rounds: range) -> Iterator[tuple[str, JsonObject, JsonObject]]:
    """Each request's kind, its body in chat's form, and the engine's reply."""
    conversations = locomo.conversations(data)
    for round_, cases in ((round_, cases) for round_ in rounds for cases in conversations):
        first, *later = (cases * (1 + round_))[round_ * (_LATER_TURNS + 1) :][: _LATER_TURNS + 1]
        request: JsonObject = first.request() | {"model": MODEL}
        messages, reply = request["messages"], {"role": "assistant", "content": "Done."}
        # Other bytes each round, so that nothing is found in a cache.
        messages[-1]["content"] += "\n" * round_
        tool = messages[-2]["tool_calls"][0]["function"]["name"]
        yield "First sight", request, reply
        for step, case in enumerate(later):
            messages += [reply, {"role": "user", "content": case.question}]
            yield "Later turn, a question", request, (call := calling(tool, f"step{step:05}", page=step))
            result = generated.log((round_, case.question), _SHORT_LINES)
            messages += [call, {"role": "tool", "tool_call_id": f"step{step:05}", "content": result}]
            yield "Later turn, a short result", request, reply
            if step < 2:
                yield _OFF, request, reply


def _spread(times_ms: list[float]) -> str:
    return f"{statistics.median(times_ms):.1f} ({statistics.quantiles(times_ms, n=20)[-1]:.1f})"
