"""`agentmem-kv run`, and what `doctor` says of clients and engines. `tests/agents` runs the real agents."""

import json
import os
import sys

from tests.conftest import CONTEXT_TOKENS
from tests.samples import says
from tests.test_command import run


def test_an_agent_gets_the_gateway_the_model_and_the_window(stack, tmp_path):
    for name in ("claude", "codex"):
        program = tmp_path / name
        program.write_text(
            f"#!{sys.executable}\nimport json, os, sys\nprint(json.dumps([sys.argv[1:], dict(os.environ)]))"
        )
        program.chmod(0o755)

    def started(*arguments):
        done = run(
            "run",
            "--url",
            stack.url,
            "--scope",
            'a "b"',
            "--",
            *arguments,
            PATH=f"{tmp_path}:{os.environ['PATH']}",
        )
        return json.loads(done.stdout)

    arguments, variables = started("claude", "--model", "x")
    assert (arguments, variables["ANTHROPIC_BASE_URL"]) == (["--model", "x"], stack.url.removesuffix("/v1"))
    assert (variables["ANTHROPIC_MODEL"], variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"]) == (
        "scripted",
        str(CONTEXT_TOKENS),
    )
    arguments, _ = started("codex", "exec")
    assert arguments[-1] == "exec"
    assert 'model_providers.agentmem.http_headers.x-agentmem-scope="a \\"b\\""' in arguments


def test_an_unknown_agent_is_refused_with_the_known_ones(stack):
    done = run("run", "--url", stack.url, "--", "ls")
    assert (done.returncode, "Those are: claude, codex, opencode, mini" in done.stderr) == (1, True)


def test_the_doctor_notices_an_ignored_salt_and_requests_that_passed_through(start, engine):
    agent = start()
    agent.stack.client.request("POST", "/v1/responses", {"conversation": "conv_1"})
    usage = {"prompt_tokens": 300, "prompt_tokens_details": {"cached_tokens": 288}}
    engine.replies += [
        {"choices": [{"index": 0, "message": says("A"), "finish_reason": "stop"}], "usage": usage}
    ] * 4
    printed = run("doctor", "--upstream", engine.url, "--url", agent.stack.url).stdout
    assert ("Cache salt: ignored" in printed, "1 used conversation" in printed) == (True, True), printed
