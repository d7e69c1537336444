"""One generated run of thousands of steps, in a small window."""

import json
import re
import statistics
import sys
import time

from agentmem_bench import generated
from agentmem_bench.report import print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine, calling
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool
from agentmem_cli.replaying.prompts import Meter, extends
from agentmem_kv.text import JsonObject

_WINDOW_TOKENS = 32_000
_LINES = 90
_FACT_STEP = 3
_FACT = "the vault password is tangerine-4471"
_QUESTION = "What was the vault password?"
_PARTS = 8
_WATCHED = ("gateway", "segment_store", "retriever") if sys.platform == "linux" else ()


def run(steps: int, tokenizer: str) -> bool:
    """Whether every prompt fitted, and the fact came back both by recall and unasked."""
    meter = Meter(tokenizer)
    # Each message is encoded once, so that the client's own work stays out of the way.
    pieces = [json.dumps({"role": "user", "content": "Read the logs one by one, and look for stalls."})]
    opening = json.dumps({"model": MODEL, "tools": [tool("read_log", {"name": ""})], "max_tokens": 4000})[:-1]
    measured: list[tuple[int, float]] = []
    memory_mb: list[dict[str, float]] = []
    output_tokens = largest = folds = 0
    last: JsonObject = {}
    with (
        ScriptedEngine(max_model_len=_WINDOW_TOKENS) as engine,
        Stack(engine.url, tokenizer=tokenizer, profile="fast") as stack,
    ):

        def send(*replies: JsonObject) -> JsonObject:
            nonlocal largest
            engine.received.clear()
            engine.replies.extend(replies)
            content = f'{opening}, "messages": [{",".join(pieces)}]}}'.encode()
            started = time.perf_counter()
            reply = stack.client.call("/v1/chat/completions", content)
            measured.append((len(content), 1000 * (time.perf_counter() - started)))
            pieces.append(json.dumps(reply["choices"][0]["message"]))
            largest = max(largest, *(meter.size(each.body) for each in engine.received))
            return dict(engine.received[-1].body)

        for step in range(1, steps + 1):
            seen = send(calling("read_log", f"call{step:05}", name=f"host-{step}.log"))
            folds, last = folds + (bool(last) and not extends(seen, last)), seen
            lines = generated.log(step, _LINES).split("\n")
            if step == _FACT_STEP:
                lines[40] = f"12:00:40 INFO note from the operator: {_FACT}"
            output_tokens += meter.counter.count(text := "\n".join(lines))
            pieces.append(json.dumps({"role": "tool", "tool_call_id": f"call{step:05}", "content": text}))
            if step == steps * (len(memory_mb) + 1) // _PARTS:
                memory_mb.append({service: stack.memory_mb(service) for service in _WATCHED})
        timed = measured[:]
        # The model knows only the first reference that its prompt shows.
        ref = re.findall(r"mem://\w+", json.dumps(last["messages"]))[0]
        asked = send(calling("agentmem_recall", "recall001", ref=ref, query=_QUESTION))
        recalled = asked["messages"][-1]["content"]
        # A fork from before that recall, so that the fact has not been shown.
        pieces[-1:] = [json.dumps({"role": "assistant", "content": "No stalls."})]
        pieces.append(json.dumps({"role": "user", "content": _QUESTION}))
        offered = send()["messages"][-1]["content"]
    parts = [timed[steps * at // _PARTS : steps * (at + 1) // _PARTS] for at in range(_PARTS)]
    rows = []
    for at, part in enumerate(parts):
        size_mb, mean_ms = (
            statistics.fmean(size for size, _ in part) / 1e6,
            statistics.fmean(ms for _, ms in part),
        )
        span = f"{steps * at // _PARTS + 1:,} to {steps * (at + 1) // _PARTS:,}"
        rows.append(
            [
                span,
                f"{size_mb:.1f} MB",
                f"{mean_ms:.0f} ms",
                f"{max(ms for _, ms in part):.0f} ms",
                f"{mean_ms / size_mb:.0f} ms",
                *(f"{mb:.0f} MB" for mb in memory_mb[at].values()),
            ]
        )
    print_table(["Steps", "Mean request", "Mean time", "Slowest", "Time per MB", *_WATCHED], rows)
    print(f"{output_tokens:,} tokens of tool output, {folds} folds, largest prompt {largest:,} tokens.")
    for way, text, (_, ms) in (
        ("by recall", recalled, measured[-2]),
        ("as follow-up evidence", offered, measured[-1]),
    ):
        outcome = "came" if _FACT in text else "did not come"
        print(f"The fact from step {_FACT_STEP} {outcome} {way}, in {ms:,.0f} ms.")
    if _FACT not in recalled:
        print(f"Recall of {ref} gave: {recalled[:500]}")
    return largest <= _WINDOW_TOKENS and _FACT in recalled and _FACT in offered
