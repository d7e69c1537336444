"""`agentmem-kv run`: starting a known agent that is pointed at the gateway. No config file is touched."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from agentmem_cli.remote import Remote
from agentmem_kv.errors import InvalidRequest

# An agent's own cut of a long output loses what a view would keep, so it is set this high.
_OUTPUT_TOKENS = 250_000
_REPLY_TOKENS = 32_000
_PROVIDER = "agentmem"


@dataclass(frozen=True)
class Target:
    """What an agent is to be pointed at."""

    origin: str
    key: str
    model: str
    window_tokens: int | None
    headers: dict[str, str]

    @property
    def reply_tokens(self) -> int:
        return min(_REPLY_TOKENS, (self.window_tokens or _REPLY_TOKENS) // 4)


# The variables to set, and the arguments that go before the user's.
Launch = tuple[dict[str, str], list[str]]


def _claude(target: Target) -> Launch:
    models = ("MODEL", *(f"DEFAULT_{size}_MODEL" for size in ("HAIKU", "SONNET", "OPUS")))
    headers = [
        os.environ.get("ANTHROPIC_CUSTOM_HEADERS"),
        *(f"{name}: {value}" for name, value in target.headers.items()),
    ]
    variables = {
        "ANTHROPIC_BASE_URL": target.origin,
        "ANTHROPIC_AUTH_TOKEN": target.key,
        "ANTHROPIC_API_KEY": "",
        **{f"ANTHROPIC_{name}": target.model for name in models},
        "ANTHROPIC_CUSTOM_HEADERS": "\n".join(filter(None, headers)),
        # Otherwise tools join in mid-conversation, which costs the whole cached prefix.
        "ENABLE_TOOL_SEARCH": "false",
        "MAX_MCP_OUTPUT_TOKENS": str(_OUTPUT_TOKENS),
        "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": str(_OUTPUT_TOKENS),
    }
    if target.window_tokens:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(target.window_tokens)
        variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(target.reply_tokens)
    return variables, []


def _codex(target: Target) -> Launch:
    provider = f"model_providers.{_PROVIDER}"
    settings = {
        "model": target.model,
        "model_provider": _PROVIDER,
        "tool_output_token_limit": _OUTPUT_TOKENS,
        **({"model_context_window": target.window_tokens} if target.window_tokens else {}),
        f"{provider}.name": "AgentMem-KV",
        f"{provider}.base_url": f"{target.origin}/v1",
        f"{provider}.env_key": "AGENTMEM_KEY",
        f"{provider}.wire_api": "responses",
        **{f"{provider}.http_headers.{name}": value for name, value in target.headers.items()},
    }
    # These JSON values are TOML values too.
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items())
    return {"AGENTMEM_KEY": target.key}, [word for pair in pairs for word in ("-c", pair)]


def _opencode(target: Target) -> Launch:
    limit = (
        {"limit": {"context": target.window_tokens, "output": target.reply_tokens}}
        if target.window_tokens
        else {}
    )
    options = {"baseURL": f"{target.origin}/v1", "apiKey": target.key, "headers": target.headers}
    config = {
        "model": f"{_PROVIDER}/{target.model}",
        "small_model": f"{_PROVIDER}/{target.model}",
        "tool_output": {"max_lines": _OUTPUT_TOKENS // 4, "max_bytes": 4 * _OUTPUT_TOKENS},
        "provider": {
            _PROVIDER: {
                "npm": "@ai-sdk/openai-compatible",
                "options": options,
                "models": {target.model: limit},
            }
        },
    }
    return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}, []


def _mini(target: Target) -> Launch:
    if target.headers:
        raise InvalidRequest("mini cannot send headers. Give its key a scope in api_keys instead")
    return {
        "OPENAI_API_BASE": f"{target.origin}/v1",
        "OPENAI_API_KEY": target.key,
        "MSWEA_MODEL_NAME": f"openai/{target.model}",
        "MSWEA_CONFIGURED": "1",
        "MSWEA_COST_TRACKING": "ignore_errors",
    }, []


_AGENTS: dict[str, Callable[[Target], Launch]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "mini": _mini,
}


def run_agent(remote: Remote, command: Sequence[str], model: str, scope: str) -> NoReturn:
    """The agent takes this process's place."""
    if (launch := _AGENTS.get(Path(command[0]).stem)) is None:
        raise InvalidRequest(f"{command[0]!r} is not a known agent. Those are: {', '.join(_AGENTS)}")
    if (program := shutil.which(command[0])) is None:
        raise InvalidRequest(f"{command[0]!r} is not installed, or not on the PATH")
    if not scope.isprintable():
        raise InvalidRequest("--scope must be printable text")
    found = remote.get(f"/v1/window?model={quote(model, safe='')}")
    if not found["model"]:
        raise InvalidRequest("The engine lists no model. Start it, or name one with --model")
    key = remote.headers.get("authorization", "").removeprefix("Bearer ") or "unused"
    headers = {"x-agentmem-scope": scope, "x-agentmem-inject": "true"} if scope else {}
    variables, arguments = launch(Target(remote.origin, key, found["model"], found["window_tokens"], headers))
    os.execve(program, [command[0], *arguments, *command[1:]], os.environ | variables)
