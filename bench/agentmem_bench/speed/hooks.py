"""How long a client waits for a hook: the whole command, from its start to its exit."""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from agentmem_bench import generated
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, environment, free_port
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_MEMORIES = 10_000
_EVENTS = 200
_NAMES = (
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
)


def run() -> None:
    rng, words = random.Random(1), generated.words(5000)

    def text(length: int) -> str:
        return " ".join(rng.choices(words, k=length))

    def event(number: int, name: str) -> JsonObject:
        tool = {"tool_name": "Bash", "tool_input": {"command": text(3)}, "tool_use_id": text(2)}
        if name == "PreToolUse":
            tool = {"tool_name": "Edit", "tool_input": {"file_path": f"/{text(1)}"}}
        said = {
            "prompt": text(20),
            "tool_response": {"stdout": text(500)},
            "error": text(30),
            "last_assistant_message": text(80),
        }
        return {"session_id": f"s{number // 50}", "hook_event_name": name} | tool | said

    def row(state: str, url: str, home: str) -> list[object]:
        variables = environment({"url": url, "scope": "team"}) | {"XDG_STATE_HOME": home}
        command, times_ms, shown = [str(Path(sys.executable).with_name("agentmem-kv")), "hook"], [], 0
        for number, name in enumerate(islice(cycle(_NAMES), _EVENTS)):
            given, started = json.dumps(event(number, name)).encode(), time.perf_counter()
            done = subprocess.run(command, input=given, env=variables, capture_output=True, check=True)
            times_ms.append(1000 * (time.perf_counter() - started))
            shown += bool(done.stdout)
        if bool(shown) != (state == "Up"):
            raise AgentMemError(f"{shown} hooks gave memories with the gateway {state.lower()}")
        figures = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1], max(times_ms)
        return [state, *(f"{figure:.0f} ms" for figure in figures)]

    with (
        ScriptedEngine() as engine,
        Stack(engine.url, profile="fast") as stack,
        tempfile.TemporaryDirectory() as home,
    ):
        memories = [
            {"scope": "team", "session": f"old{at // 20}", "text": text(30)} for at in range(_MEMORIES)
        ]
        stack.client.call("/v1/memories/import", {"memories": memories})
        rows = [row("Up", stack.url, home), row("Down", f"http://127.0.0.1:{free_port()}", home)]
        os.kill(stack.process.pid, signal.SIGSTOP)
        try:
            rows.append(row("Frozen", stack.url, home))
        finally:
            os.kill(stack.process.pid, signal.SIGCONT)
    print_table(["Gateway", "Median", "95th percentile", "Slowest"], rows)
