"""What the gateway knows of particular agents. It is all here, and each entry says whom it is for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agentmem_gateway.wire.message import Call, Message
from agentmem_gateway.wire.protocol import Request, Wire
from agentmem_kv.text import dump_json

# The headers in which an agent names its session.
SESSION_HEADERS = (
    "x-claude-code-session-id",  # Claude Code
    "session-id",  # Codex
    "x-opencode-session-id",  # opencode
    "x-session-id",  # opencode, and routers
)
# How an agent's `user-agent` starts, and the agent's name in the usage.
_USER_AGENTS = {"claude-cli": "claude-code", "codex": "codex", "opencode": "opencode"}
# The headers that only a subagent's requests have.
_SUBAGENT_HEADERS = (
    "x-claude-code-agent-id",  # Claude Code
    "x-openai-subagent",  # Codex
    "x-parent-session-id",  # opencode
)
# A subagent that has a session of its own names its parent's in one of these.
_PARENT_HEADERS = (
    "x-codex-parent-thread-id",  # Codex
    "x-parent-session-id",  # opencode
)
# How lines start that open a system text, change between requests, and say nothing to the model.
_NOISE = ("x-anthropic-billing-header",)  # Claude Code. vLLM drops the line too.
# A side request is one that an agent makes for itself, and not for its user. These are its words.
_SIDE_SYSTEM_PROMPTS = (
    "You are a title generator",  # opencode
    "tasked with summarizing conversations",  # Claude Code
    "context summarization",  # opencode
)
_SIDE_INSTRUCTIONS = (
    "Your task is to create a detailed summary of",  # Claude Code
    "You are performing a CONTEXT CHECKPOINT COMPACTION",  # Codex
)
# These agents give the model tools whenever it works for their user.
_ALWAYS_WITH_TOOLS = ("x-claude-code-session-id", "x-opencode-session-id")
_SIDE_CHARS = 1500
_RELAYED_CHARS = 20_000
# How Claude Code starts a result that holds what the user answered, or said in refusing a call.
_FROM_THE_USER = (
    "User has answered your question",
    "Your questions have been answered",
    "User has approved your plan",
    "The user doesn't want to proceed with this tool use",
)
# Claude Code's answer to an edit.
_EDITED = re.compile(r"The file (.{1,1000}?) has been updated")
# Codex's lines before a command's output.
_COMMAND_FRAME = re.compile(
    r"(?P<echo>Command: .*\n)?Chunk ID: \w+\n(?:Wall time: 0[.\d]* seconds\n)?(?P<kept>(?:Wall time: .*\n)?"
    r"Process .*\n)Original token count: \d+\n(?=Output:\n)"
)


def name_of(headers: Mapping[str, str]) -> str:
    given = headers.get("user-agent", "").lower()
    return next((name for start, name in _USER_AGENTS.items() if given.startswith(start)), "")


def session_of(headers: Mapping[str, str]) -> str:
    return next((headers[name] for name in SESSION_HEADERS if headers.get(name)), "")


def parent_session(headers: Mapping[str, str]) -> str:
    return next(filter(None, map(headers.get, _PARENT_HEADERS)), "")


def is_subagent(headers: Mapping[str, str]) -> bool:
    return any(map(headers.get, _SUBAGENT_HEADERS))


def without_noise(wire: Wire, system: Sequence[Message]) -> list[Message]:
    kept = []
    for message in system:
        parts = message.parts or ()
        if not any(text.startswith(_NOISE) for text in (message.text, *(part.text or "" for part in parts))):
            kept.append(message)
        elif not parts:
            kept += [wire.with_text(message, rest)] if (rest := _quiet(message.text)) else []
        else:
            quiet = [part if part.text is None else replace(part, text=_quiet(part.text)) for part in parts]
            if quiet := [part for part in quiet if part.text != ""]:
                kept.append(wire.as_canonical(message, quiet))
    return kept


def _quiet(text: str) -> str:
    return text.partition("\n")[2] if text.startswith(_NOISE) else text


def is_from_the_user(result: str) -> bool:
    """What the user types while a tool runs may also come as a reminder at the end of that tool's result."""
    reminder = result.rfind("<system-reminder>\nThe user sent ", -_RELAYED_CHARS)
    return result.startswith(_FROM_THE_USER) or (
        reminder >= 0 and result.rstrip().endswith("</system-reminder>")
    )


def without_bookkeeping(result: str, call: Call) -> str:
    """Without a random id, a size, a time under a second, and the echo of the call's command or path."""
    if (edited := _EDITED.match(result)) and dump_json(edited[1]) in call.signature:
        return "The file" + result[edited.end(1) :]
    if not (frame := _COMMAND_FRAME.match(result)):
        return result
    has_command = isinstance(call.values, dict) and "cmd" in call.values
    return ("" if has_command else frame["echo"] or "") + frame["kept"] + result[frame.end() :]


def is_side_request(request: Request, headers: Mapping[str, str]) -> bool:
    """Such as for a title or a summary. It gets no memories, and leaves none."""
    if not request.tools and any(name in headers for name in _ALWAYS_WITH_TOOLS):
        return True
    system = (
        ""
        if request.tools
        else "".join(m.text[:_SIDE_CHARS] for m in request.messages[:3] if m.role == "system")
    )
    last = next((message for message in reversed(request.messages) if message.role != "system"), None)
    asked = (
        [part.text or "" for part in last.parts or ()] or [last.text] if last and last.role == "user" else []
    )
    return any(words in system for words in _SIDE_SYSTEM_PROMPTS) or any(
        words in text[:_SIDE_CHARS] for text in asked for words in _SIDE_INSTRUCTIONS
    )
