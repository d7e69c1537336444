"""What a client's hook event means: which messages to capture, and which memories the model should get."""

import json
import os

Json = dict[str, object]
EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
# Of a longer text, the gateway would keep only the ends anyway.
_KEPT_CHARS = 120_000
_CHANGE_CHARS = 2000


def message(role: str, text: object, **more: object) -> Json:
    said = text if isinstance(text, str) else as_text(text)
    if len(said) > 2 * _KEPT_CHARS and "<private>" not in said.lower():
        said = f"{said[:_KEPT_CHARS]}\n{said[-_KEPT_CHARS:]}"
    return {"role": role, "text": said, **more}


def result(tool: object, arguments: object, call_id: object, output: object, **more: object) -> Json:
    """An edit's own result says little, so the change is remembered in its place."""
    if (
        tool in EDITING_TOOLS
        and isinstance(arguments, dict)
        and not as_text(output).startswith(("Error", "<tool_use_error"))
    ):
        parts = (
            ("Replaced", "old_string"),
            ("With", "new_string"),
            ("Wrote", "content"),
            ("Wrote", "new_source"),
        )
        changes = [f"{label}:\n{_start(str(arguments[key]))}" for label, key in parts if key in arguments]
        output = "\n".join(changes) or output
    spelled = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return message("tool", output, tool=str(tool), arguments=spelled, call_id=str(call_id or ""), **more)


def _start(text: str) -> str:
    """It ends with a whole line, and before any private span, so that redaction still works."""
    return (
        text
        if len(text) <= _CHANGE_CHARS
        else text[:_CHANGE_CHARS].rpartition("\n")[0].partition("<private>")[0] + "\n…"
    )


def as_text(output: object) -> str:
    """A tool's output, without the client's own structure around it."""
    if isinstance(output, list):
        return "\n".join(filter(None, map(as_text, output)))
    if not isinstance(output, dict):
        return "" if output is None else str(output)
    if output.get("type") in ("image", "input_image"):
        return ""
    if "stdout" in output:
        return as_text([output["stdout"], output.get("stderr")])
    held = next(
        (output[key] for key in ("file", "content", "text", "output", "result") if key in output), None
    )
    return json.dumps(output, ensure_ascii=False) if held is None else as_text(held)


def read_event(event: Json) -> tuple[list[Json], str, str]:
    """The messages, the moment for which memories are wanted, and that moment's subject."""
    name, tool, arguments = event.get("hook_event_name"), event.get("tool_name"), event.get("tool_input")
    if name == "SessionStart":
        return [], "compact" if event.get("source") == "compact" else "start", ""
    if name == "UserPromptSubmit":
        return [prompt := message("user", event.get("prompt"))], "prompt", str(prompt["text"])
    if name == "PreToolUse" and tool in EDITING_TOOLS and isinstance(arguments, dict):
        path = str(arguments.get("file_path") or arguments.get("notebook_path") or "")
        return [], "edit" if path else "", os.path.basename(path)
    if name in ("PostToolUse", "PostToolUseFailure"):
        output = event.get("tool_response") if name == "PostToolUse" else f"Error: {event.get('error')}"
        return [result(tool, arguments, event.get("tool_use_id"), output)], "", ""
    if name in ("Stop", "SubagentStop"):
        return [message("assistant", event.get("last_assistant_message"))], "", ""
    if event.get("type") == "agent-turn-complete":  # Codex's `notify`.
        asked = event.get("input-messages")
        prompts = [message("user", text) for text in asked[-1:]] if isinstance(asked, list) else []
        return [*prompts, message("assistant", event.get("last-assistant-message"))], "", ""
    return [], "", ""
