"""An agent's own settings must not take it past the gateway that `run` names."""

import json

import pytest

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import Stack
from tests.agents.test_agents import AGENTS, only_loopback, run_agent  # noqa: F401

pytestmark = pytest.mark.agents


def claude(file, **more):
    def write(folder, other):
        env = {
            "ANTHROPIC_BASE_URL": other.removesuffix("/v1"),
            "ANTHROPIC_MODEL": "theirs",
            "ANTHROPIC_CUSTOM_HEADERS": "x-theirs: 1",
        }
        (folder / ".claude").mkdir()
        (folder / ".claude" / file).write_text(json.dumps({"env": env | more, "model": "theirs"}))

    return write


def codex(folder, other):
    (folder / ".codex").mkdir()
    (folder / ".codex/config.toml").write_text(
        f'model = "theirs"\nmodel_provider = "other"\n'
        f'[model_providers.other]\nname = "other"\nbase_url = "{other}"\nwire_api = "responses"\n'
    )


def opencode(folder, other):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": other}, "models": {"theirs": {}}}
    (folder / "opencode.json").write_text(
        json.dumps({"model": "other/theirs", "provider": {"other": provider}})
    )


@pytest.mark.parametrize(
    ("name", "configure"),
    [
        ("claude", claude("settings.json")),
        ("claude", claude("settings.local.json", ANTHROPIC_AUTH_TOKEN="theirs", CLAUDE_CODE_USE_BEDROCK="1")),
        ("codex", codex),
        ("opencode", opencode),
    ],
)
def test_the_agent_talks_only_to_the_gateway(name, configure, tmp_path):
    with (
        ScriptedEngine() as engine,
        ScriptedEngine() as other,
        Stack(engine.url, profile="fast", api_keys="dummy-key:acme") as stack,
    ):
        configure(tmp_path, other.url)
        done = run_agent(stack, tmp_path, name, *AGENTS[name][0], scope=["--scope", "p"])
        assert (done.returncode, other.received) == (0, []), done.stdout + done.stderr
        kept = stack.client.request(
            "GET", "/v1/memories?scope=p", headers={"authorization": "Bearer dummy-key"}
        )
    assert {each.body["model"] for each in engine.received} == {MODEL}
    assert b"warden" in kept.content
