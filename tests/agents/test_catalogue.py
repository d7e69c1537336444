"""Real agents with 120 MCP tools, a subagent and a compaction send less through `run` than directly."""

import json
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from agentmem_bench.generated import words
from agentmem_bench.scripted import MODEL, Raw, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli import agents
from agentmem_cli.replaying.prompts import TOKENIZER, Meter, texts
from tests.agents.test_agents import OFFLINE, PROGRAMS, only_loopback, run_agent  # noqa: F401
from tests.samples import call, calls, says

pytestmark = pytest.mark.agents
SERVER = [sys.executable, str(Path(__file__).with_name("catalogue.py"))]
TASK, ERRAND, ENDING = "Read the modules, and open a ticket.", "Count the helpers.", "The ticket is open."
TICKET = {"title": "Tidy up", "count": 3, "labels": ["a"]}
ARGUMENTS = {
    "claude": ["--allowedTools", "Read,Agent,mcp__register", "-p", TASK],
    "codex": ["exec", "--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", TASK],
    "opencode": ["run", TASK],
}
# They overflow the smaller window, and fit the larger one.
FILES = 46
STEPS_AFTER_COMPACTION = 10
ASKS_FOR_A_SUMMARY = (
    "Your task is to create a detailed summary",
    "CONTEXT CHECKPOINT COMPACTION",
    "context summarization",
)


def furnish(folder, files):
    (folder / ".codex").mkdir(parents=True)
    (folder / ".codex/config.toml").write_text(
        "[mcp_servers.register]\nrequired = true\n"
        f"command = {json.dumps(SERVER[0])}\nargs = {json.dumps(SERVER[1:])}\n"
    )
    (folder / "opencode.json").write_text(
        json.dumps({"mcp": {"register": {"type": "local", "command": SERVER}}})
    )
    (folder / ".claude.json").write_text(
        json.dumps({"mcpServers": {"register": {"command": SERVER[0], "args": SERVER[1:]}}})
    )
    names = words(files * 40)
    for number in range(files):
        (folder / f"m{number}.py").write_text(
            "".join(
                f"def {name}(rows):\n    total = 0\n    for row in rows:\n        total += row.{name}\n"
                f"    return total\n\n"
                for name in names[number * 40 :][:40]
            )
        )


class Model:
    """Does the same work however the prompts look, counts their tokens, and keeps to its window."""

    def __init__(self, name, folder, engine, window, files):
        self.name, self.engine, self.window, self.meter = name, engine, window, Meter(TOKENIZER)
        self.tokens = self.compactions = self.errands = 0
        self.ids, self.heads, self.got_ticket = count(1), set(), False
        read = {
            "claude": lambda path: ("Read", {"file_path": str(path)}),
            "codex": lambda path: ("exec_command", {"cmd": f"nl -ba {path.name}"}),
            "opencode": lambda path: ("read", {"filePath": str(path)}),
        }[name]
        errand = {"description": "Count", "prompt": ERRAND}
        opening = {
            "claude": [
                ("Agent", errand | {"subagent_type": "general-purpose", "run_in_background": False}),
                ("ToolSearch", {"query": "select:mcp__register__create_ticket"}),
                ("mcp__register__create_ticket", TICKET),
            ],
            "codex": [
                ("multi_agent_v1__spawn_agent", {"message": ERRAND}),
                ("mcp__register__create_ticket", TICKET),
            ],
            "opencode": [("task", errand | {"subagent_type": "general"}), ("register_create_ticket", TICKET)],
        }[name]
        self.steps = [*opening, *(read(folder / f"m{number}.py") for number in range(files))]

    def __call__(self, body):
        prompt = next(each for each in reversed(self.engine.received) if each.body is body).as_chat
        size = self.meter.size(prompt)
        if size > self.window:
            message = f"This model's maximum context length is {self.window} tokens. Your prompt has {size}."
            return Raw(400, [json.dumps({"error": {"message": message, "code": 400}}).encode()])
        self.tokens += size
        reply = self.reply(prompt)
        # Through the gateway, a fold may come first. So one reply says that the window is nearly full.
        if len(self.steps) == STEPS_AFTER_COMPACTION and reply.get("tool_calls"):
            size = self.window - 100
        usage = {"prompt_tokens": size, "completion_tokens": 20, "total_tokens": size + 20}
        reason = "tool_calls" if reply.get("tool_calls") else "stop"
        return {"choices": [{"index": 0, "message": reply, "finish_reason": reason}], "usage": usage}

    def reply(self, prompt):
        said = texts(
            {"messages": [each for each in prompt["messages"] if each["role"] in ("user", "system")]}
        )
        everything = "\n".join(texts({"messages": prompt["messages"]}))
        self.got_ticket |= f"create_ticket got {json.dumps(TICKET, sort_keys=True)}" in everything
        if any(words in text for words in ASKS_FOR_A_SUMMARY for text in (said[0], *said[-2:])):
            self.compactions += 1
            return says(f"<summary>The task: {TASK} Some modules are read.</summary>")
        if not prompt.get("tools"):
            return says("A title")
        if TASK not in everything:
            self.errands += 1
            return says("There are forty helpers.")
        self.heads.add(json.dumps(prompt["tools"]))
        if not self.steps:
            return says(ENDING)
        name, arguments = self.steps.pop(0)
        made = call(name, f"call{next(self.ids):05}", **arguments)
        if self.name == "codex" and "__" in name:
            made["function"]["namespace"], _, made["function"]["name"] = name.rpartition("__")
        return calls(made)


def directly(name, engine, window, folder):
    """With the same model and window, and nothing else of what `run` sets."""
    variables, arguments = agents.launch(name, agents.Target(engine.url[:-3], "dummy-key", MODEL, window, {}))
    path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    return subprocess.run(
        [PROGRAMS / name, *arguments, *ARGUMENTS[name]],
        env={"HOME": str(folder), "PWD": str(folder), "PATH": path} | OFFLINE | variables,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("window", [65_536, 131_072])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_agent_with_many_tools_finishes_and_sends_less(name, window, tmp_path):
    models, files = {}, FILES
    for arm in ("direct", "viarun"):
        furnish(folder := tmp_path / arm, files)
        with ScriptedEngine(max_model_len=window) as engine:
            engine.default = model = models[arm] = Model(name, folder, engine, window, files)
            if arm == "direct":
                done = directly(name, engine, window, folder)
            else:
                with Stack(engine.url, profile="fast", tokenizer=TOKENIZER) as stack:
                    done = run_agent(stack, folder, name, *ARGUMENTS[name])
        print(
            f"{name} at {window}, {arm}: {model.tokens:,} tokens, {model.compactions} compactions,", end=" "
        )
        print(f"{len(model.heads)} lists of tools, finished: {ENDING in done.stdout}")
    direct, through = models.values()
    assert (done.returncode, ENDING in done.stdout) == (0, True), (done.stdout + done.stderr)[-2000:]
    assert (through.got_ticket, through.errands > 0, len(through.heads)) == (True, True, 1)
    assert min(direct.compactions, through.compactions) > 0
    assert through.tokens < direct.tokens
