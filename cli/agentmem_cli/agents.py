"""`agentmem-kv run`: starting a known agent that is pointed at the gateway. No config file is touched."""

import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from agentmem_cli.remote import Remote
from agentmem_hooks import places
from agentmem_kv.errors import InvalidRequest

_REPLY_TOKENS = 32_000
_PROVIDER = "agentmem"
_OTHER_PROVIDER = re.compile(
    r"CLAUDE_CODE_USE_(?:BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_AWS)|ANTHROPIC_UNIX_SOCKET"
)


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
        # Otherwise an `env` block in a settings.json beats these variables, and the key goes to its host.
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
        **{name: "" for name in os.environ if _OTHER_PROVIDER.fullmatch(name)},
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
        "enabled_providers": [_PROVIDER],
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


def launch(name: str, target: Target) -> Launch:
    return _AGENTS[name](target)


def run_agent(remote: Remote, command: Sequence[str], model: str, scope: str, *, share: bool) -> NoReturn:
    """The agent takes this process's place."""
    if (name := Path(command[0]).stem) not in _AGENTS:
        raise InvalidRequest(f"{command[0]!r} is not a known agent. Those are: {', '.join(_AGENTS)}")
    if (program := shutil.which(command[0])) is None:
        raise InvalidRequest(f"{command[0]!r} is not installed, or not on the PATH")
    if not scope.isprintable():
        raise InvalidRequest("--scope must be printable text")
    found = remote.get(f"/v1/window?model={quote(model, safe='')}")
    if not found["model"]:
        raise InvalidRequest("The engine lists no model. Start it, or name one with --model")
    key = remote.headers.get("authorization", "").removeprefix("Bearer ") or "unused"
    scope = scope or (places.repository_scope(".") if share else "")
    headers = {"x-agentmem-scope": scope, "x-agentmem-inject": "true"} if scope else {}
    for_hooks = {places.THROUGH_GATEWAY: "1", places.SHARED_REPOSITORY: places.main_folder(".") * share}
    if scope and (share or places.is_shared(".")):
        headers["x-agentmem-visibility"] = "shared"
    variables, arguments = launch(
        name, Target(remote.origin, key, found["model"], found["window_tokens"], headers)
    )
    os.execve(program, [command[0], *arguments, *command[1:]], os.environ | for_hooks | variables)
