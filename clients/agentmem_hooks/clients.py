"""What `connect` writes into each client's own files, and how it takes that out again."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

import tomlkit

from agentmem_hooks import places
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import JsonObject

# Under the name `agentmem`, opencode would give its `recall` tool the name of the gateway's own.
SERVER = "memory"
CLAUDE_EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
)
_CODEX_EVENTS = ("SessionStart", "UserPromptSubmit", "PostToolUse", "Stop")
_CLAUDE_EDITS = "Edit|Write|MultiEdit|NotebookEdit"
_TIMEOUT_S = 10
_OWN_COMMAND = re.compile(r"agentmem[-_](kv|cli)'? (hook|mcp)\b")
# It takes a file's text, which is empty if there is no file, and gives the new text.
Edit = Callable[[str], str]


class Commands:
    """How a client is to start our two commands."""

    def __init__(self, program: Sequence[str], url: str | None, scope: str, all_tools: bool) -> None:
        flags = [*(["--url", url] if url else []), *(["--scope", scope] if scope else [])]
        self.hook = [*program, "hook", *flags]
        self.mcp = [*program, "mcp", *flags, *["--repository"] * (not scope), *["--all-tools"] * all_tools]


def hook_groups(hook: Sequence[str], names: Sequence[str]) -> JsonObject:
    """`|| true` keeps a missing or an older command from blocking a prompt."""
    handlers = {
        "hooks": [{"type": "command", "command": f"{shlex.join(hook)} || true", "timeout": _TIMEOUT_S}]
    }
    return {name: [({"matcher": _CLAUDE_EDITS} if name == "PreToolUse" else {}) | handlers] for name in names}


def _edit_json(change: Callable[[JsonObject], None], text: str) -> str:
    settings = json.loads(text.strip() or "{}")
    before = json.dumps(settings)
    change(settings)
    if json.dumps(settings) == before:
        return text
    indent = found[1] if (found := re.search(r"\n([ \t]+)", text)) else "  "
    edited = json.dumps(settings, indent=indent, ensure_ascii=False) + "\n" * (text[-1:] in ("", "\n"))
    # Half of an emoji, which a client has cut in two, stays an escape.
    return edited.encode(errors="backslashreplace").decode()


def _set_share(client: str, share: bool | None, settings: JsonObject) -> None:
    """None undoes the client's shares. False ends this repository's, whichever client they were made for."""
    root = places.main_folder(".")
    if share:
        settings[client] = sorted({*settings.get(client, ()), root})
    for name, roots in list(settings.items()) if not share else ():
        settings[name] = [one for one in roots if (name != client if share is None else one != root)]
        if not settings[name]:
            del settings[name]


def sharing(client: str, share: bool | None) -> dict[Path, Edit]:
    return {Path(places.shares_file()): partial(_edit_json, partial(_set_share, client, share))}


def _set_hooks(groups: JsonObject, settings: JsonObject) -> None:
    hooks, had_hooks = settings.setdefault("hooks", {}), bool(settings["hooks"])
    for name, listed in list(hooks.items()):
        for group in list(listed):
            if own := [one for one in group.get("hooks", ()) if _OWN_COMMAND.search(one.get("command", ""))]:
                group["hooks"] = [one for one in group["hooks"] if one not in own]
                if not group["hooks"]:
                    listed.remove(group)
                if not listed and name not in groups:
                    del hooks[name]
    for name, added in groups.items():
        hooks.setdefault(name, []).extend(added)
    if not hooks and (had_hooks or not groups):
        del settings["hooks"]


def _is_own(command: Sequence[str]) -> bool:
    return bool(_OWN_COMMAND.search(" ".join(command)))


def _has_own_server(servers: JsonObject, *, wants_it: bool) -> bool:
    known = servers.get(SERVER, {})
    is_own = _is_own([known.get("command", ""), *known.get("args", ())])
    if wants_it and known and not is_own:
        raise InvalidRequest(f"It has another MCP server named {SERVER!r}. Rename that one first")
    return is_own


def _set_server(command: Sequence[str], settings: JsonObject) -> None:
    servers = settings.setdefault("mcpServers", {})
    is_own = _has_own_server(servers, wants_it=bool(command))
    if command:
        servers[SERVER] = {"type": "stdio", "command": command[0], "args": command[1:]}
    elif is_own:
        del servers[SERVER]
    if not servers:
        del settings["mcpServers"]


def _edit_codex_config(commands: Commands | None, text: str) -> str:
    config = tomlkit.parse(text)
    servers = config.get("mcp_servers", {})
    if _is_own(config.get("notify", ())):
        del config["notify"]
    if _has_own_server(servers, wants_it=bool(commands)):
        del servers[SERVER]
        if not servers:
            del config["mcp_servers"]
    if commands is None:
        return tomlkit.dumps(config)
    # A key of the top table must come before any other table, so `notify` goes first.
    notify = {} if "notify" in config else {"notify": commands.hook}
    variables = ["AGENTMEM_KEY", "AGENTMEM_URL", "AGENTMEM_SCOPE"]
    server = {"command": commands.mcp[0], "args": commands.mcp[1:], "env_vars": variables}
    kept = tomlkit.dumps(config)
    if kept and not kept.endswith("\n"):
        kept += "\n"
    edited = tomlkit.dumps(notify) + kept + tomlkit.dumps({"mcp_servers": {SERVER: server}})
    return tomlkit.dumps(tomlkit.parse(edited))


def _opencode_plugin(commands: Commands | None, text: str) -> str:
    if commands is None:
        return ""
    template = files(__package__).joinpath("opencode.js").read_text(encoding="utf-8")
    return template.replace(
        "COMMANDS", json.dumps({"hook": commands.hook, "mcp": commands.mcp, "server": SERVER}), 1
    )


def edits(client: str, commands: Commands | None) -> dict[Path, Edit]:
    """Without commands, the edits that undo it."""

    def hooks(names: Sequence[str]) -> Edit:
        return partial(_edit_json, partial(_set_hooks, hook_groups(commands.hook, names) if commands else {}))

    def folder(variable: str, default: str) -> Path:
        return Path(os.environ.get(variable) or Path.home() / default)

    if client == "claude-code":
        server = partial(_edit_json, partial(_set_server, commands.mcp if commands else ()))
        return {
            folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json": hooks(CLAUDE_EVENTS),
            folder("CLAUDE_CONFIG_DIR", "") / ".claude.json": server,
        }
    if client == "codex":
        home = folder("CODEX_HOME", ".codex")
        return {
            home / "hooks.json": hooks(_CODEX_EVENTS),
            home / "config.toml": partial(_edit_codex_config, commands),
        }
    return {
        folder("XDG_CONFIG_HOME", ".config") / "opencode/plugin/agentmem-kv.js": partial(
            _opencode_plugin, commands
        )
    }
