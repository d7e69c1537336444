"""Real agents, started by `agentmem-kv run`, finish a task through the gateway."""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from agentmem_bench.generated import log
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, free_port
from agentmem_cli.replaying.prompts import extends
from agentmem_gateway.wire.routes import WIRES
from tests.real.engines import MODEL, running_vllm
from tests.samples import call, calls, recall, says

pytestmark = pytest.mark.agents
PROGRAMS = Path(__file__).parents[2] / ".agents/bin"
TASK = "Print service.log, and tell me what the warden did."
# How the MCP tool shows in a request. Claude Code defers it, and only names it.
SEARCH = dict.fromkeys(("codex", "opencode"), "Search the memories of earlier conversations")
SEARCH["claude"] = "mcp__memory__search"
COMMAND = "cat service.log"
# For each agent: its arguments, its shell tool's call, and how the model ends the task.
AGENTS = {
    "claude": (["--allowedTools", "Bash(cat *)", "-p", TASK], call("Bash", command=COMMAND), None),
    "codex": (
        ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", TASK],
        call("exec_command", cmd=COMMAND),
        None,
    ),
    "opencode": (["run", TASK], call("bash", command=COMMAND), None),
    "mini": (
        ["-y", "--exit-immediately", "-t", TASK],
        call("bash", command=COMMAND),
        call("bash", "call00009", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),
    ),
}
OFFLINE = {
    **dict.fromkeys(
        (f"OPENCODE_DISABLE_{what}" for what in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")), "1"
    ),
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "npm_config_offline": "true",
}


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this with `make test-agents`"
    with socket.socket() as control:  # As `ip link set lo up` does.
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 0x49))


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    """Claude Code's head alone is past the model's own window."""
    longer = [
        "--max-model-len",
        "65536",
        "--hf-overrides",
        '{"num_hidden_layers": 2, "max_position_embeddings": 65536}',
    ]
    port, folder = free_port(), tmp_path_factory.mktemp("vllm")
    with running_vllm(
        f"http://127.0.0.1:{port}/v1", port, longer, folder / "log", {"HF_HUB_OFFLINE": "1"}
    ) as client:
        yield client


def run_agent(stack, folder, *command, scope=(), timeout_s=300):
    """The folder is the agent's home too."""
    path = [PROGRAMS, Path(shutil.which("node")).parent, *os.defpath.split(":")]
    return subprocess.run(
        [sys.executable, "-m", "agentmem_cli", "run", "--url", stack.url, *scope, "--", *command],
        env={
            "HOME": str(folder),
            "PWD": str(folder),
            "PATH": ":".join(map(str, path)),
            "AGENTMEM_KEY": "dummy-key",
        }
        | OFFLINE,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_the_documented_mcp_set_up_works_with_keys(name, tmp_path):
    with ScriptedEngine() as engine, Stack(engine.url, profile="fast", api_keys="dummy-key:acme") as stack:
        url, bearer = stack.url.removesuffix("/v1") + "/mcp", "Bearer dummy-key"
        (tmp_path / ".codex").mkdir()
        (tmp_path / ".codex/config.toml").write_text(
            f'[mcp_servers.memory]\nurl = "{url}"\nbearer_token_env_var = "AGENTMEM_KEY"\n'
        )
        server = {"type": "remote", "url": url, "headers": {"Authorization": bearer}}
        (tmp_path / "opencode.json").write_text(json.dumps({"mcp": {"memory": server}}))
        if name == "claude":
            headers = ["--header", "x-agentmem-scope: p", "--header", f"Authorization: {bearer}"]
            run_agent(stack, tmp_path, name, "mcp", "add", "--transport", "http", "memory", url, *headers)
        # An agent connects in the background, so the model keeps working until the tools have come.
        engine.default = lambda body: (
            says("Done.")
            if not body.get("tools") or SEARCH[name] in json.dumps(body) or len(engine.received) > 20
            else calls(AGENTS[name][1] | {"id": f"call{len(engine.received):05}"})
        )
        assert run_agent(stack, tmp_path, name, *AGENTS[name][0]).returncode == 0
    offered = json.dumps([each.body for each in engine.received])
    assert (SEARCH[name] in offered, "agentmem_recall_2" in offered) == (
        True,
        False,
    )


@pytest.mark.parametrize("name", AGENTS)
def test_a_long_result_is_offloaded_and_recalled_unseen(name, tmp_path, request):
    arguments, shell_call, ending = AGENTS[name]
    # Under 10,000 characters, so that no agent cuts it.
    lines = log(name, 150).split("\n")
    lines[80] = "12:01:20 INFO janitor locked gate-7731"
    (tmp_path / "service.log").write_text("\n".join(lines))
    script = [
        calls(shell_call),
        says("Looking. ", recall(grep="janitor")) | {"reasoning": "It is not shown."},
        calls(shell_call | {"id": "call00002"}),
        says("It locked gate-7731.", *filter(None, [ending])),
    ]
    with (
        ScriptedEngine(max_model_len=131_072) as engine,
        Stack(
            engine.url,
            profile="fast",
            api_keys=[{"key": "dummy-key", "tenant": "acme", "scope": "p", "inject": True}],
        ) as stack,
    ):
        engine.default = lambda body: script.pop(0) if body.get("tools") else says("A title")
        done = run_agent(stack, tmp_path, name, *arguments)
        output = done.stdout + done.stderr
        assert (done.returncode, script) == (0, []), output[-3000:]
        memories = stack.client.request(
            "GET", "/v1/memories?scope=p", headers={"authorization": "Bearer dummy-key"}
        )
    received = [each for each in engine.received if each.body.get("tools")]
    prompts = [each.as_chat for each in received]
    assert ("It locked gate-7731." in output, "agentmem_recall" in output) == (True, False)
    assert [extends(later, earlier) for earlier, later in pairwise(prompts)] == [True] * 3
    view, answer = [message["content"] for message in prompts[2]["messages"] if message["role"] == "tool"]
    assert (view.startswith("[Excerpt of mem://"), "gate-7731" in view, "gate-7731" in answer) == (
        True,
        False,
        True,
    )
    assert "x-anthropic-billing-header" not in json.dumps(prompts)
    assert (b"It locked gate-7731." in memories.content, b"A title" in memories.content) == (True, False)
    if name in ("claude", "codex"):
        check_on_vllm(request.getfixturevalue("vllm"), received)


def check_on_vllm(engine, received):
    """vLLM takes what the gateway made of the agent's requests, and finds each earlier prompt cached."""
    wire, counts = next(wire for wire in WIRES if wire.path == received[0].path), []
    for each in received:
        limit = {"max_tokens": 1} if wire.name == "messages" else {"max_output_tokens": 16}
        reply = engine.call(each.path, each.body | limit | {"model": MODEL, "stream": False})
        counts.append(wire.read_facts(reply).usage)
    shares = [later.cached_tokens / earlier.prompt_tokens for earlier, later in pairwise(counts)]
    print(f"{wire.path}: prompts of {[usage.prompt_tokens for usage in counts]} tokens, cached {shares}")
    assert min(shares) >= 0.9
