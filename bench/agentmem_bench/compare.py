"""Comparing this code with another checkout of the project, such as the last release."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentmem_bench.datasets import traces
from agentmem_bench.datasets.case import find
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject


def checkout_variables(checkout: Path) -> dict[str, str]:
    """The environment in which a stack runs that checkout's code, with this environment's libraries."""
    try:
        project = tomllib.loads((checkout / "pyproject.toml").read_text())
        packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    except (OSError, ValueError, KeyError) as error:
        raise AgentMemError(f"{checkout} is not a checkout of AgentMem-KV: {error}") from error
    return {"PYTHONPATH": ":".join(str((checkout / package).parent.resolve()) for package in packages)}


@contextmanager
def both_stacks(engine: ScriptedEngine, checkout: Path, **settings: Any) -> Iterator[tuple[Stack, Stack]]:
    """The other checkout's stack and this code's. They share the token from which salts are derived."""
    settings |= {"internal_token": "shared", "profile": "fast"}
    with (
        Stack(engine.url, checkout_variables(checkout), **settings) as other,
        Stack(engine.url, **settings) as this,
    ):
        yield other, this


def requests(data: Path, checkout: Path, tokenizer: str, budget: int | None) -> bool:
    """Replays recorded runs through both. Returns whether the engine and the client got equal bytes."""
    paths = [data] if data.is_file() else find(data / "traces", "*.jsonl.gz")
    settings = {"tokenizer": tokenizer} | ({"context_budget": budget} if budget else {})
    with ScriptedEngine() as engine, both_stacks(engine, checkout, **settings) as stacks:
        rows = [_replay(path, engine, stacks, stream=stream) for path in paths for stream in (False, True)]
    print_table(["Runs", "Streamed", "Requests", "Engine's request differs", "Client's reply differs"], rows)
    return not any(row[3] or row[4] for row in rows)


def _replay(
    path: Path, engine: ScriptedEngine, stacks: tuple[Stack, Stack], *, stream: bool
) -> tuple[str, str, int, int, int]:
    name, count, other_prompts, other_replies = path.name.partition(".")[0], 0, 0, 0
    for number, trace in enumerate(traces.read(path), 1):
        differs = False
        for step in trace.steps:
            engine.default = trace.messages[step]
            # A user for each pass keeps the streamed pass from replaying the other pass's renderings.
            request = trace.request(step) | {"model": MODEL, "stream": stream, "user": f"stream={stream}"}
            (old_prompts, old_reply), (new_prompts, new_reply) = (
                exchange(stack, engine, request) for stack in stacks
            )
            count += 1
            other_prompts += old_prompts != new_prompts
            other_replies += old_reply != new_reply
            if old_prompts != new_prompts and not differs:
                differs = True
                progress(f"{name}, run {number}: the prompts differ from message {step} on")
    return name, "yes" if stream else "no", count, other_prompts, other_replies


def exchange(stack: Stack, engine: ScriptedEngine, request: JsonObject) -> tuple[list[str], bytes]:
    """What the engine got in each round, as JSON text, and what the client got."""
    engine.received.clear()
    response = stack.client.request("POST", "/v1/chat/completions", request)
    if response.status != 200:
        raise AgentMemError(f"A gateway answered {response.status}: {response.content[:500]!r}")
    return [json.dumps(received.body) for received in engine.received], response.content
