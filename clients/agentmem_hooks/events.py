"""What a client's hook event means: which messages to capture, and which memories the model should get."""

import json
import os
from typing import Any

from agentmem_kv import tool_words

Json = dict[str, Any]
_CHANGE_CHARS = 2000
_MEDIA_KEYS = frozenset("source file data image_url".split())
# One of these shows that a client has wrapped the output. It then adds more, which say nothing of their own.
_CLIENTS_KEYS = frozenset(
    "numLines numFiles durationMs isError interrupted metadata structuredContent".split()
)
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
    texts = _texts(arguments) if changed_files(tool, arguments) else {}
    if keys := tool_words.replacement_keys(texts):
        return f"Replaced:\n{_start(texts[keys[0]])}\nWith:\n{_start(texts[keys[1]])}"
    written = texts.get("content", texts.get("new_source"))
    return "" if written is None else f"Wrote:\n{_start(written)}"


def _texts(arguments: object) -> dict[str, str]:
    given = arguments if isinstance(arguments, dict) else {"input": arguments}
    return {key: value for key, value in given.items() if isinstance(value, str)}


def _start(text: str) -> str:
    """It ends with a whole line, unless that leaves too little."""
    if len(text) <= _CHANGE_CHARS:
        return text
    end = text.rfind("\n", _CHANGE_CHARS // 2, _CHANGE_CHARS)
    return text[: _CHANGE_CHARS if end < 0 else end] + "\n…"


def changed_files(tool: object, arguments: object) -> list[str]:
    texts = _texts(arguments)
    patches = (text for text in texts.values() if "*** Begin Patch" in text)
    patched = [path for text in patches for path in tool_words.PATCHED.findall(text)]
    named = [text for key, text in texts.items() if tool_words.PATH_KEY.search(tool_words.plain(key))]
    return (named or patched) if tool_words.edits(str(tool)) else patched


def as_text(output: object) -> str:
    """A tool's output, without the client's own structure around it."""
    if isinstance(output, list):
        return "\n".join(filter(None, map(as_text, output)))
    if not isinstance(output, dict):
        return "" if output is None else str(output)
    if output.get("type") in ("image", "input_image", "pdf", "document") and output.keys() & _MEDIA_KEYS:
        return ""
    is_wrapped = output.get("type") == "text" or output.keys() & _CLIENTS_KEYS
    own = {key: value for key, value in output.items() if not (is_wrapped and key in _BOOKKEEPING)}
    if "stdout" in own:
        printed = [own.pop("stdout"), own.pop("stderr", "")]
        return as_text([*printed, *(f"{key}: {as_text(value)}" for key, value in own.items() if value)])
    if len(own) == 1 and own.keys() <= {"file", "content", "text", "output", "result"}:
        return as_text(own.popitem()[1]) or as_text(output.get("structuredContent"))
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
    if name == "PreToolUse" and (paths := changed_files(tool, arguments)):
        return [], "edit", os.path.basename(paths[0])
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
