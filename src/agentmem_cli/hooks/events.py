"""What a client's hook event means: which messages to capture, and which memories the model should get."""

import json
import os
import re

Json = dict[str, object]
EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_PATH_KEYS = ("file_path", "notebook_path", "filePath")
_CHANGE_CHARS = 2000
# What clients put beside a tool's output. Any other member is the tool's own word.
_BOOKKEEPING = frozenset(
    "type filePath numLines startLine totalLines mode numFiles numMatches filenames appliedLimit"
    " appliedOffset bytes code codeText durationMs url isError isImage interrupted noOutputExpected"
    " annotations _meta structuredContent metadata title".split()
)


def message(role: str, text: object, **more: object) -> Json:
    return {"role": role, "text": as_text(text), **more}


def result(tool: object, arguments: object, call_id: object, output: object, **more: object) -> Json:
    return message("tool", output, tool=str(tool), arguments=arguments, call_id=str(call_id or ""), **more)


def change(tool: object, arguments: object) -> str:
    """An edit's own result says little, so the change is remembered in its place."""
    parts = (
        ("Replaced", "old_string"),
        ("With", "new_string"),
        ("Wrote", "content"),
        ("Wrote", "new_source"),
    )
    given = arguments if tool in EDITING_TOOLS and isinstance(arguments, dict) else {}
    return "\n".join(f"{label}:\n{_start(str(given[key]))}" for label, key in parts if key in given)


def _start(text: str) -> str:
    """It ends with a whole line, unless that leaves too little."""
    if len(text) <= _CHANGE_CHARS:
        return text
    end = text.rfind("\n", _CHANGE_CHARS // 2, _CHANGE_CHARS)
    return text[: _CHANGE_CHARS if end < 0 else end] + "\n…"


def changed_files(tool: object, arguments: object) -> list[str]:
    if str(tool).lower() in map(str.lower, EDITING_TOOLS) and isinstance(arguments, dict):
        return [str(arguments[key]) for key in _PATH_KEYS if key in arguments]
    return re.findall(
        r'\*\*\* (?:Update|Add|Delete) File: ([^\\\n"]{1,500})', json.dumps(arguments, ensure_ascii=False)
    )


def as_text(output: object) -> str:
    """A tool's output, without the client's own structure around it."""
    if isinstance(output, list):
        return "\n".join(filter(None, map(as_text, output)))
    if not isinstance(output, dict):
        return "" if output is None else str(output)
    if output.get("type") in ("image", "input_image", "pdf", "document"):
        return ""
    own = {key: value for key, value in output.items() if key not in _BOOKKEEPING}
    if "stdout" in own:
        printed = [own.pop("stdout"), own.pop("stderr", "")]
        return as_text([*printed, *(f"{key}: {as_text(value)}" for key, value in own.items() if value)])
    if len(own) == 1 and own.keys() <= {"file", "content", "text", "output", "result"}:
        return as_text(own.popitem()[1])
    if "agentId" in own and "content" in own:  # A subagent's report, among its costs.
        return as_text(own["content"])
    return json.dumps(output, ensure_ascii=False)


def read_event(event: Json) -> tuple[list[Json], str, str]:
    """The messages, the moment for which memories are wanted, and the file that an edit is about."""
    name, tool, arguments = event.get("hook_event_name"), event.get("tool_name"), event.get("tool_input")
    is_subagent = name == "SubagentStop" or bool(event.get("agent_id"))
    interim = {"interim": True} if is_subagent or event.get("interim") else {}
    if name == "SessionStart":
        return [], "compact" if event.get("source") == "compact" else "start", ""
    if name == "UserPromptSubmit":
        return [message("assistant" if is_subagent else "user", event.get("prompt"), **interim)], "prompt", ""
    if name == "PreToolUse" and tool in EDITING_TOOLS and isinstance(arguments, dict):
        path = str(arguments.get("file_path") or arguments.get("notebook_path") or "")
        return [], "edit" if path else "", os.path.basename(path)
    if name in ("PostToolUse", "PostToolUseFailure"):
        output = event.get("tool_response") if name == "PostToolUse" else f"Error: {event.get('error')}"
        return [result(tool, arguments, event.get("tool_use_id"), output)], "", ""
    if name in ("Stop", "SubagentStop"):
        return [message("assistant", event.get("last_assistant_message"), **interim)], "", ""
    if event.get("type") == "agent-turn-complete":  # Codex's `notify`.
        asked = event.get("input-messages")
        prompts = [message("user", text) for text in asked[-1:]] if isinstance(asked, list) else []
        return [*prompts, message("assistant", event.get("last-assistant-message"))], "", ""
    return [], "", ""
