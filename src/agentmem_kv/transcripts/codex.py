"""Codex's transcripts, which it calls rollouts."""

from agentmem_kv.text import JsonObject
from agentmem_kv.transcripts.transcript import Call, Entry, Reader, Thread, Transcript, output_tokens, text_of

# Records and items that hold nothing which the user, the model or a tool said, or only repeat it.
_BOOKKEEPING = ("event_msg", "turn_context", "world_state", "token_usage_record")
_WITHOUT_TEXT = ("reasoning", "web_search_call", "ghost_snapshot", "compaction", "image_generation_call")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
RECORD_TYPES = ("session_meta", "response_item", "compacted", *_BOOKKEEPING)


class CodexReader(Reader):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._thread: Thread | None = None
        self._reply: Entry | None = None
        self._is_subagent = False

    def add(self, record: JsonObject, time_ms: int) -> None:
        kind, payload, transcript = record["type"], record["payload"], self.transcript
        # A fork repeats its parent's records, with the parent's own first record.
        if kind == "session_meta" and not transcript.client:
            transcript.session, transcript.folder = str(payload["id"]), str(payload.get("cwd") or "")
            self._is_subagent = isinstance(source := payload.get("source"), dict) and "subagent" in source
        transcript.client = "Codex"
        if kind == "response_item":
            self._add_item(payload, time_ms)
        elif kind == "event_msg" and self._reply and isinstance(info := payload.get("info"), dict):
            self._reply.output_tokens = output_tokens(info.get("last_token_usage"))
        elif kind == "compacted":
            self._thread = self.new_thread(is_subagent=self._is_subagent)
            summary = {"type": "message", "role": "user", "content": payload.get("message")}
            for item in payload.get("replacement_history") or [summary]:
                self._add_item(item, time_ms)
            for entry in self._thread.entries:
                entry.is_inserted = True

    def _add_item(self, item: JsonObject, time_ms: int) -> None:
        self._thread = self._thread or self.new_thread(is_subagent=self._is_subagent)
        kind, entries = item.get("type"), self._thread.entries
        if kind == "message" and item["role"] != "assistant":
            role = "user" if item["role"] == "user" else "system"
            if text := text_of(item["content"]):
                entries.append(Entry(role, text, time_ms))
        elif kind == "message" or kind in _CALLS:
            if not entries or entries[-1].role != "assistant" or entries[-1].is_inserted:
                entries.append(Entry("assistant", "", time_ms))
            self._reply, entries[-1].ended_ms = entries[-1], time_ms
            self._add_to_reply(entries[-1], item)
        elif kind in _RESULTS:
            call = self.answered(item.get("call_id") or item.get("id"))
            entries.append(Entry("tool", text_of(item.get("output")), time_ms, [call]))
        elif kind not in _WITHOUT_TEXT:
            self.note_unknown(kind)

    def _add_to_reply(self, reply: Entry, item: JsonObject) -> None:
        if item["type"] == "message":
            reply.text = "\n".join(filter(None, (reply.text, text_of(item["content"]))))
            return
        name = item.get("name") or item["type"].removesuffix("_call").removeprefix("local_")
        call = Call(
            str(item.get("call_id") or item.get("id") or ""),
            "__".join(filter(None, (item.get("namespace"), name))),
            item.get("arguments") or item.get("input") or item.get("action") or {},
        )
        reply.calls.append(call)
        self.calls[call.id] = call
