"""Real clients that reach a scripted engine directly, and share a memory through hooks alone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.agents import _AGENTS, Target
from tests.agents.test_agents import AGENTS, OFFLINE, PROGRAMS, SEARCH, TASK, only_loopback  # noqa: F401
from tests.hooks.conftest import Desk
from tests.samples import calls, says
from tests.waiting import until

pytestmark = pytest.mark.agents
FACT = "Our staging cluster is called heron-42. Print service.log."
PLUGIN = Path(__file__).parents[2] / "clients/claude-code"


@pytest.fixture
def desk(tmp_path):
    """The gateway's own engine is another one, which nothing calls."""
    with ScriptedEngine() as unused, Stack(unused.url, profile="fast") as stack:
        (own := Desk(stack, tmp_path)).folder.joinpath("service.log").write_text("gate-7731 is locked\n")
        yield own
        assert unused.received == []


def converse(desk, name, prompt, *replies, flags=()):
    """Returns all that the model was sent."""
    with ScriptedEngine() as engine:
        script = list(replies)
        engine.default = lambda body: script.pop(0) if body.get("tools") and script else says("Done.")
        variables, arguments = _AGENTS[name](Target(engine.url[:-3], "dummy", MODEL, 131_072, {}))
        path = [Path(sys.executable).parent, Path(shutil.which("node")).parent, *os.defpath.split(":")]
        own = {
            "HOME": desk.home,
            "PWD": desk.folder,
            "PATH": ":".join(map(str, path)),
            "AGENTMEM_URL": desk.stack.url,
        }
        task = [prompt if word == TASK else word for word in AGENTS[name][0]]
        done = subprocess.run(
            [PROGRAMS / name, *arguments, *flags, *task],
            env=own | OFFLINE | variables,
            cwd=desk.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stderr
        return json.dumps([request.body for request in engine.received])


@pytest.mark.parametrize(
    ("name", "client"), [("claude", "claude-code"), ("claude", None), ("opencode", "opencode")]
)
def test_a_fact_from_one_conversation_is_given_to_the_next(desk, name, client):
    flags = () if client else ("--plugin-dir", PLUGIN)
    assert not client or desk.run("connect", client).returncode == 0
    converse(desk, name, FACT, calls(AGENTS[name][1]), says("A gate is shut."), flags=flags)
    until(lambda: len(desk.texts()) == 3)
    assert ["heron-42" in desk.texts()[0], "gate-7731" in desk.texts()[1], desk.texts()[2]] == [
        True,
        True,
        "assistant: A gate is shut.",
    ]
    assert "heron-42" in converse(desk, name, "What is our staging cluster called?", flags=flags)


@pytest.mark.parametrize(
    ("name", "client"), [("claude", "claude-code"), ("codex", "codex"), ("opencode", "opencode")]
)
def test_connect_gives_the_tools_and_captures_the_prompt(desk, name, client):
    desk.run("connect", client)
    # A client connects in the background, so the model keeps working for a while.
    working = (calls(AGENTS[name][1] | {"id": f"call{number:05}"}) for number in range(25))
    assert SEARCH[name] in converse(desk, name, FACT, *working)
    until(lambda: any("heron-42" in text for text in desk.texts()))


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_real_transcript_imports_whole(desk, name):
    converse(desk, name, FACT, calls(AGENTS[name][1]), says("A gate is shut."))
    done = desk.run("memories", "import")
    assert (done.returncode, done.stderr) == (0, "")
    first, second, third = desk.texts()
    assert (first, "gate-7731" in second, third) == (f"user: {FACT}", True, "assistant: A gate is shut.")
    assert "0 new of 3" in desk.run("memories", "import").stdout
