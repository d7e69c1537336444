"""What an input ten times the usual size costs, with every process under a cap on its memory."""

import json
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from agentmem_bench import generated, scale
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine, calling
from agentmem_bench.stack import Stack, resident_mb
from agentmem_cli.made_requests import tool, tool_request
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_CAP_BYTES = 1536 << 20
_FACTOR = 10
_ALLOWED = 12
_REPEATS = 5
_MB = 1_000_000


def _result(text: str) -> JsonObject:
    return tool_request("Which one is about korisen tal?", "read", {}, text)


def _steps(size: int, seed: int) -> JsonObject:
    messages: list[JsonObject] = [{"role": "user", "content": f"Read log {seed}."}]
    for at in range(300 * size):
        messages.append(calling("read", f"call{at:05}", name=f"host-{at}"))
        messages.append(
            {"role": "tool", "tool_call_id": f"call{at:05}", "content": generated.log((seed, at), 10)}
        )
    return {"messages": messages, "tools": [tool("read", {"name": ""})]}


def _tools(size: int, seed: int) -> JsonObject:
    arguments = {f"{word}_{at}": "" for at, word in enumerate(generated.log(seed, 4).split())}
    tools = [tool(f"tool_{seed}_{at}", arguments) for at in range(200 * size)]
    return {"messages": [{"role": "user", "content": "Hello."}], "tools": tools}


def _entities(size: int, seed: int) -> JsonObject:
    names = _names(size)
    defined = "".join(f'<!ENTITY {name} "{f"&{inner};" * 10}">' for inner, name in pairwise(names))
    return _result(
        f'<?xml version="1.0"?><!DOCTYPE a [<!ENTITY {names[0]} "{seed}">{defined}]><a>&{names[-1]};</a>'
    )


def _aliases(size: int, seed: int) -> JsonObject:
    names = _names(size)
    lines = (
        "".join([f"  {name}: &{name}\n", *(f"    {key}: *{inner}\n" for key in "abcd")])
        for inner, name in pairwise(names)
    )
    return _result("".join([f"lists:\n  first: &{names[0]} [{seed}]\n", *lines]))


def _names(size: int) -> list[str]:
    """All of one length, so that ten times as many take ten times the bytes."""
    return [f"n{at:06}" for at in range(10_000 * size)]


# Each takes a multiple of the usual size, and a seed.
_INPUTS: dict[str, Callable[[int, int], JsonObject]] = {
    "A JSON result of 1 MB": lambda size, seed: _result(scale.made("JSON", size * _MB, seed)),
    "A CSV table of 1 MB": lambda size, seed: _result(scale.made("CSV", size * _MB, seed)),
    "A log of 1 MB": lambda size, seed: _result(scale.made("Log", size * _MB, seed)),
    "One line of 1 MB": lambda size, seed: _result(scale.made("Prose", size * _MB, seed).replace("\n", " ")),
    "500,000 nested arrays": lambda size, seed: _result(
        "[" * 500_000 * size + str(seed) + "]" * 500_000 * size
    ),
    "10,000 nested XML entities": _entities,
    "10,000 nested YAML aliases": _aliases,
    "A new history of 300 steps, to be folded": _steps,
    "200 tools": _tools,
}


def run() -> bool:
    """Whether no ratio passes twelve."""
    ratios: list[float] = []

    def rows() -> Iterator[list[object]]:
        with ScriptedEngine(max_model_len=32_000) as engine:
            for name, make in _INPUTS.items():
                (small_s, small_mb), (large_s, large_mb) = _measure(engine, make)
                ratios.extend((large_s / small_s, large_mb / small_mb))
                costs = f"{small_s:.2f} → {large_s:.2f} s", f"{small_mb:.0f} → {large_mb:.0f} MB"
                yield [name, costs[0], f"{ratios[-2]:.1f}", costs[1], f"{ratios[-1]:.1f}"]

    print_table(["Usual input", "Time, then at ten times", "Ratio", "Added memory", "Ratio"], rows())
    return max(ratios) <= _ALLOWED


def _measure(engine: ScriptedEngine, make: Callable[[int, int], JsonObject]) -> list[tuple[float, float]]:
    """For each size a gateway of its own: the median time, and what the first request adds to the peaks."""
    with ExitStack() as cleanup:
        stacks = {size: cleanup.enter_context(Stack(engine.url, profile="fast")) for size in (1, _FACTOR)}
        times_s: dict[int, list[float]] = {size: [] for size in stacks}
        added_mb = {}
        for seed in range(_REPEATS):  # In turns, so that a slow spell of the machine falls on both sizes.
            for size, stack in stacks.items():
                pids = stack.pids().values()
                if not seed:
                    stack.client.call("/v1/chat/completions", _result(generated.log(seed, 100)))
                    for pid in pids:
                        resource.prlimit(pid, resource.RLIMIT_DATA, (_CAP_BYTES, _CAP_BYTES))
                        Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts anew.
                    added_mb[size] = -sum(map(resident_mb, pids))
                content, started = json.dumps(make(size, seed)).encode(), time.perf_counter()
                reply = stack.client.call("/v1/chat/completions", content)
                times_s[size].append(time.perf_counter() - started)
                engine.received.clear()
                if degraded := reply["usage"]["agentmem"]["degraded"]:
                    raise AgentMemError(f"A large input was served without {', '.join(degraded)}")
                if not seed:
                    added_mb[size] += sum(stack.memory_mb(service, peak=True) for service in stack.pids())
    return [(statistics.median(times_s[size]), added_mb[size]) for size in stacks]
