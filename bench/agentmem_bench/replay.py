"""Replaying recorded agent runs, and checking the promises on them."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agentmem_bench.datasets.case import find, read_records
from agentmem_bench.prompts import Meter, PrefixCache, texts, tool
from agentmem_bench.report import change, print_table
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject, encode

_REFERENCE = re.compile(r"mem://([0-9a-f]{12,64})")


@dataclass
class _Run:
    tools: list[JsonObject]
    messages: list[JsonObject]
    last_prompt: JsonObject | None = None
    references: set[str] = field(default_factory=set)

    @property
    def steps(self) -> list[int]:
        return [at for at, message in enumerate(self.messages) if message["role"] == "assistant" and at]


@dataclass
class Tally:
    direct: PrefixCache
    gateway: PrefixCache
    requests: int = 0
    # Prompts that do not extend the one before them.
    breaks: int = 0
    # Those of them that the gateway put down to a fold.
    folds: int = 0
    # Prompts in which any message differs from the client's.
    changed: int = 0
    references: int = 0
    # References that do not read back as a result of their run.
    unreadable: int = 0


def run(data: Path, tokenizer: str, profile: str) -> bool:
    """Prints a row for each file of runs, and returns whether the promises held."""
    meter, paths = Meter(tokenizer), [data] if data.is_file() else find(data / "traces", "*.jsonl.gz")
    tallies = []

    def rows() -> Iterator[list[object]]:
        for path in paths:
            tallies.append(
                tally := replay(list(read_records(path)), meter, tokenizer=tokenizer, profile=profile)
            )
            sizes = [
                f"{before:,} → {after:,} ({change(before, after)})"
                for before, after in (
                    (tally.direct.uncached_tokens, tally.gateway.uncached_tokens),
                    (tally.direct.largest_prompt_tokens, tally.gateway.largest_prompt_tokens),
                )
            ]
            name = path.name.partition(".")[0]
            yield [
                name,
                tally.requests,
                *sizes,
                tally.changed,
                tally.breaks,
                tally.references,
                tally.unreadable,
            ]

    header = [
        "Runs",
        "Requests",
        "Uncached prefill",
        "Largest prompt",
        "Changed",
        "Not extending",
        "References",
        "Unreadable",
    ]
    print_table(header, rows())
    return not any(tally.breaks or tally.unreadable for tally in tallies)


def replay(records: list[JsonObject], meter: Meter, **settings: object) -> Tally:
    """The gateway is restarted in the middle of every run."""
    runs = [
        _Run(record.get("tools") or _tools_called(record["messages"]), record["messages"])
        for record in records
    ]
    tally = Tally(PrefixCache(meter), PrefixCache(meter))
    with ScriptedEngine() as engine, Stack(engine.url, **settings) as stack:
        for each in runs:
            for step in each.steps[: len(each.steps) // 2]:
                _send(stack, engine, each, step, tally)
        stack.restart()
        for each in runs:
            for step in each.steps[len(each.steps) // 2 :]:
                _send(stack, engine, each, step, tally)
            _read_back(stack, each, tally)
    return tally


def _tools_called(messages: list[JsonObject]) -> list[JsonObject]:
    functions = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    return list(
        {each["name"]: tool(each["name"], json.loads(each["arguments"])) for each in functions}.values()
    )


def _send(stack: Stack, engine: ScriptedEngine, run: _Run, step: int, tally: Tally) -> None:
    request = {"model": MODEL, "messages": run.messages[:step], "tools": run.tools}
    engine.replies.append(run.messages[step])
    stack.client.call("/v1/chat/completions", request)
    prompt, before = engine.received[0].body, run.last_prompt
    engine.received.clear()
    tally.requests += 1
    tally.direct.admit(request)
    tally.gateway.admit(prompt)
    if before:
        kept = prompt | {"messages": prompt["messages"][: len(before["messages"])]}
        if json.dumps(kept) != json.dumps(before):
            tally.breaks += 1
            (logged, *_) = stack.client.call("/ui/api/overview")["requests"]
            tally.folds += logged.get("prefix_break", {}).get("cause") == "fold"
    tally.changed += prompt["messages"] != request["messages"]
    run.last_prompt = prompt
    run.references.update(_REFERENCE.findall("\n".join(texts(prompt))))


def _read_back(stack: Stack, run: _Run, tally: Tally) -> None:
    results = {
        encode(text)
        for text in texts({"messages": [each for each in run.messages if each["role"] == "tool"]})
    }
    for digits in run.references:
        content = stack.client.request("GET", f"/v1/refs/{digits}").content
        tally.references += 1
        is_own = content in results or bool(tally.folds)  # A fold stores arguments and whole steps too.
        tally.unreadable += not is_own or not hashlib.sha256(content).hexdigest().startswith(digits)
