"""Histories that are large within the limits: whether time grows faster than the request."""

import json
import statistics
import time
from collections.abc import Iterator

from agentmem_bench import generated, scale
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine, calling
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_LATER = ("Thanks.", "Which one is about korisen tal?", "Who is bako?", "Go on.", "What does dune cost?")
# The number of results and the megabytes of each; the number of messages and the window.
_RESULTS = ((3, 1), (3, 6), (8, 6))
_MESSAGES = ((5000, 65_536), (10_000, 131_072), (20_000, 262_144), (49_000, 642_000))


def run(tokenizer: str) -> None:
    def rows() -> Iterator[list[object]]:
        for results, megabytes in _RESULTS:
            with ScriptedEngine(keeps_requests=False) as engine, _stack(engine, tokenizer) as stack:
                times = list(_later_turns(stack, results, megabytes))
            median_s, total = statistics.median(times), results * megabytes
            cost = f"{median_s:.2f} s, at most {max(times):.2f}", f"{1000 * median_s / total:.0f} ms a MB"
            yield [f"A user's message after {results} results of {megabytes} MB", *cost]
        for length, window in _MESSAGES:
            messages = [
                {"role": ("user", "assistant")[at % 2], "content": generated.question(at)}
                for at in range(length + 1)
            ]
            with ScriptedEngine(max_model_len=window) as engine, _stack(engine, tokenizer) as stack:
                time_s = _timed(stack, messages, must_fold=True)
            cost = f"{time_s:.2f} s", f"{1e6 * time_s / length:.0f} µs a message"
            yield [f"{length:,} new short messages, folded for a window of {window:,}", *cost]

    print_table(["Request", "Time", "Rate"], rows())


def _stack(engine: ScriptedEngine, tokenizer: str) -> Stack:
    return Stack(engine.url, profile="fast", tokenizer=tokenizer)


def _later_turns(stack: Stack, results: int, megabytes: int) -> Iterator[float]:
    messages: list[JsonObject] = [{"role": "user", "content": "Read the exports."}]
    for number in range(results):
        text = scale.made(("JSON", "Log", "CSV")[number % 3], megabytes * 1_000_000, number)
        messages.append(calling("read", f"call{number:05}", name=f"export-{number}"))
        messages.append({"role": "tool", "tool_call_id": f"call{number:05}", "content": text})
        _timed(stack, messages)
    for text in _LATER:
        messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": text}]
        yield _timed(stack, messages)


def _timed(stack: Stack, messages: list[JsonObject], *, must_fold: bool = False) -> float:
    content = json.dumps(
        {"model": MODEL, "tools": [tool("read", {"name": ""})], "messages": messages}
    ).encode()
    started = time.perf_counter()
    usage = stack.client.call("/v1/chat/completions", content)["usage"]["agentmem"]
    if usage["degraded"] or (must_fold and not usage.get("folded")):
        raise AgentMemError(f"A request was degraded, or did not fold: {usage}")
    return time.perf_counter() - started
