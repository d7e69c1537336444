"""Claude Code's transcripts."""

from dataclasses import replace

from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts.transcript import (
    UNKNOWN_TOOL,
    Call,
    Entry,
    Reader,
    Thread,
    Transcript,
    output_tokens,
    text_of,
)

# Records that hold nothing which the user, the model or a tool said, or only repeat it.
_BOOKKEEPING = frozenset(
    (
        "api-request api-request-blob api-request-route api-request-shape atis-latch call-started cost-state"
        " last-prompt mode permission-mode queue-operation system tools-used summary progress custom-title"
        " ai-title agent-name tag pr-link file-history-snapshot bridge-session worktree-state agent-setting"
    ).split()
)
_WITHOUT_TEXT = ("thinking", "redacted_thinking", "image", "document")


class ClaudeCodeReader(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        # The open thread of the main agent, under None, and of each subagent.
        self._threads: dict[str | None, Thread] = {}
        # One reply is written as several records, and results may stand between them.
        self._replies: dict[str, Entry] = {}
        # A quick tool's result may be written before its call. These wait for theirs, by its id.
        self._early: dict[str, Entry] = {}
        # Each record's thread, and that thread's length once the record was read.
        self._places: dict[str, tuple[Thread, int]] = {}

    def add(self, record: JsonObject, time_ms: int) -> None:
        if (uuid := str(record.get("uuid") or "")) not in self._places:
            self._add(record, time_ms)
            if uuid and (thread := self._threads.get(_agent(record))):
                self._places[uuid] = thread, len(thread.entries)

    def _add(self, record: JsonObject, time_ms: int) -> None:
        kind, transcript = record.get("type"), self.transcript
        if kind in ("user", "assistant"):
            transcript.client = "Claude Code"
            transcript.session = str(record.get("sessionId") or transcript.session)
            transcript.folder = transcript.folder or str(record.get("cwd") or "")
            if not record.get("isApiErrorMessage"):
                (self._add_user if kind == "user" else self._add_reply)(record, time_ms)
        elif kind == "attachment":
            self._add_attachment(record, time_ms)
        elif kind not in _BOOKKEEPING:
            self.note_unknown(kind)

    def _entries(self, record: JsonObject) -> list[Entry]:
        agent = _agent(record)
        starts_subagent = agent is not None and record.get("parentUuid", "") is None
        if agent not in self._threads or starts_subagent or record.get("isCompactSummary"):
            self._threads[agent] = self.new_thread(is_subagent=agent is not None)
        return self._threads[agent].entries

    def _rewind(self, record: JsonObject) -> None:
        """A prompt that takes the place of an earlier one continues from before that one."""
        thread, length = self._places.get(str(record.get("parentUuid")), (Thread(), 0))
        if any(entry.role == "user" and not entry.is_inserted for entry in thread.entries[length:]):
            branch = self._threads[_agent(record)] = self.new_thread(is_subagent=thread.is_subagent)
            branch.entries = [replace(entry, is_inserted=True) for entry in thread.entries[:length]]

    def _add_user(self, record: JsonObject, time_ms: int) -> None:
        if isinstance(record["message"]["content"], str) and not record.get("isMeta"):
            self._rewind(record)
        entries, texts = self._entries(record), list[str]()
        for block in self._blocks(record, "tool_result"):
            if block["type"] == "text":
                texts.append(block["text"])
            else:
                call, failed = self.answered(block.get("tool_use_id")), bool(block.get("is_error"))
                entries.append(
                    result := Entry("tool", text_of(block.get("content")), time_ms, [call], failed)
                )
                self._early[call.id] = result
        is_inserted = bool(record.get("isMeta") or record.get("isCompactSummary"))
        if text := "\n".join(texts):
            entries.append(Entry("user", text, time_ms, is_inserted=is_inserted))

    def _add_reply(self, record: JsonObject, time_ms: int) -> None:
        reply_id = str(record["message"].get("id") or "")
        for block in self._blocks(record, "tool_use"):
            reply = self._replies.get(reply_id)
            entries = self._entries(record)
            if reply is None or not _is_open(reply, entries):
                entries.append(reply := Entry("assistant", "", time_ms))
                self._replies[reply_id] = reply
            reply.ended_ms, reply.output_tokens = time_ms, output_tokens(record["message"].get("usage"))
            if block["type"] == "text":
                reply.text = "\n".join(filter(None, (reply.text, block["text"])))
            else:
                call = Call(str(block.get("id") or ""), str(block["name"]), block.get("input") or {})
                reply.calls.append(call)
                early = self._early.pop(call.id, None)
                if early and early.calls[0].name == UNKNOWN_TOOL and early in entries:
                    entries.remove(early)
                    entries.append(replace(early, calls=[call]))
                else:
                    self.calls[call.id] = call
        self._replies.pop("", None)

    def _add_attachment(self, record: JsonObject, time_ms: int) -> None:
        attached = record["attachment"]
        if attached.get("type") == "hook_additional_context":
            self._entries(record).append(
                Entry("user", text_of(attached["content"]), time_ms, is_inserted=True)
            )
        elif attached.get("type") == "queued_command":  # Typed while the model was working.
            self._entries(record).append(Entry("user", text_of(attached["prompt"]), time_ms))

    def _blocks(self, record: JsonObject, wanted: str) -> list[JsonObject]:
        """The message's text blocks, and those of the wanted type."""
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            if block["type"] not in ("text", wanted, *_WITHOUT_TEXT):
                self.note_unknown(block["type"])
        return [block for block in blocks if block["type"] in ("text", wanted)]


def _agent(record: JsonObject) -> str | None:
    return str(record.get("agentId") or "") if record.get("isSidechain") else None


def _is_open(reply: Entry, entries: list[Entry]) -> bool:
    """Whether no other reply has come since."""
    return next((entry for entry in reversed(entries) if entry.role == "assistant"), None) is reply
