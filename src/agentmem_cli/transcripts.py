"""Reading Claude Code's and Codex's transcripts. A bad record is reported, and the rest is kept."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from agentmem_cli.hooks import events
from agentmem_kv.memories import MARK
from agentmem_kv.teamwork import time_ms
from agentmem_kv.text import JsonObject, shorten

# Records that hold nothing which the user, the model or a tool said, or only repeat it.
_BOOKKEEPING = frozenset(
    (
        "api-request api-request-blob api-request-route api-request-shape atis-latch call-started cost-state"
        " last-prompt mode permission-mode queue-operation system tools-used summary progress custom-title"
        " ai-title agent-name tag pr-link file-history-snapshot"
        " event_msg turn_context world_state token_usage_record compacted"
        " reasoning web_search_call ghost_snapshot compaction"
    ).split()
)
_CALLS = ("tool_use", "function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
# What a client puts into a user's message.
_CLIENTS_OWN = re.compile(
    r"\s*(<(system-reminder|command-(name|message)|local-command-\w+|environment_context|user_instructions"
    r"|turn_aborted|task-notification)>|# AGENTS\.md instructions|\[Request interrupted)"
)


def usual_folders() -> list[Path]:
    homes = (("CLAUDE_CONFIG_DIR", ".claude", "projects"), ("CODEX_HOME", ".codex", "sessions"))
    found = (Path(os.environ.get(variable) or Path.home() / home, inner) for variable, home, inner in homes)
    return [folder for folder in found if folder.is_dir()]


@dataclass
class Transcript:
    session: str
    folder: str = ""
    # As the gateway takes them. One whose role is "context" showed the model memories.
    messages: list[events.Json] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    _calls: dict[str, tuple[object, object]] = field(default_factory=dict)
    _unknown: Counter[str] = field(default_factory=Counter)
    _time_ms: int = 0

    @classmethod
    def read(cls, path: Path) -> "Transcript":
        transcript = cls(path.stem, _time_ms=round(1000 * path.stat().st_mtime))
        with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        transcript._record(json.loads(line))
                except (ValueError, TypeError, AttributeError, KeyError, RecursionError, OverflowError):
                    transcript.problems.append(
                        f"line {number} is {'not a record' if line.endswith(chr(10)) else 'cut off'}"
                    )
        transcript.problems += (
            f"{count} of its records have the unknown type {kind!r}"
            for kind, count in transcript._unknown.items()
        )
        return transcript

    def _record(self, record: JsonObject) -> None:
        kind = record.get("type")
        if record.get("timestamp"):
            self._time_ms = time_ms(record["timestamp"])
        if kind == "session_meta":
            self.session, self.folder = str(record["payload"]["id"]), str(record["payload"].get("cwd", ""))
        elif kind == "response_item":
            self._item(record["payload"])
        elif kind in ("user", "assistant"):
            self.session, self.folder = (
                str(record.get("sessionId") or self.session),
                self.folder or str(record.get("cwd", "")),
            )
            if not any(record.get(flag) for flag in ("isMeta", "isCompactSummary", "isApiErrorMessage")):
                # What a subagent is asked are the model's words, and not the user's.
                self._message(
                    "assistant" if record.get("isSidechain") else kind, record["message"]["content"]
                )
        elif kind == "attachment":
            attached = record["attachment"]
            if attached.get("type") == "hook_additional_context":
                self._message("context", events.as_text(attached["content"]))
            elif attached.get("type") == "queued_command":  # Typed while the model was working.
                self._message("user", attached["prompt"])
        elif kind not in _BOOKKEEPING:
            self._unknown[shorten(str(kind), 40)] += 1

    def _item(self, item: JsonObject) -> None:
        kind, call_id = item.get("type"), item.get("call_id") or item.get("tool_use_id") or item.get("id")
        if kind == "message":
            self._message(item["role"], item["content"])
        elif kind in _CALLS:
            self._calls[str(call_id)] = (
                item.get("name", "shell"),
                item.get("arguments") or item.get("input") or item.get("action") or {},
            )
        elif kind in _RESULTS:
            tool, arguments = self._calls.pop(str(call_id), ("unknown", {}))
            output = "Error: " * bool(item.get("is_error")) + events.as_text(
                item.get("output") or item.get("content")
            )
            self.messages.append(events.result(tool, arguments, call_id, output, time_ms=self._time_ms))
        elif kind not in (*_BOOKKEEPING, "thinking", "redacted_thinking", "image", "input_image", "document"):
            self._unknown[shorten(str(kind), 40)] += 1

    def _message(self, role: str, content: str | list[JsonObject]) -> None:
        for part in [{"text": content}] if isinstance(content, str) else content:
            if not isinstance(text := part.get("text"), str):
                self._item(part)
            elif MARK in text[:300] and role != "assistant":
                self.messages.append(events.message("context", text))
            elif role in ("user", "assistant") and text.strip() and not _CLIENTS_OWN.match(text):
                self.messages.append(events.message(role, text, time_ms=self._time_ms))
