"""Reading, editing and making chat messages."""

import hashlib
import json
from collections.abc import Sequence

from agentmem_gateway.wire.message import Call, Message, Part, Tool
from agentmem_gateway.wire.protocol import MessageLens
from agentmem_kv.text import JsonObject, dump_json, encode

# vLLM has used both names.
_REASONING_KEYS = ("reasoning", "reasoning_content")
_WORD_KEYS = ("content", *_REASONING_KEYS)
# A stored message decides these members. All others come from the message as the client sends it now.
_STORED_KEYS = frozenset({"role", "tool_calls", "tool_call_id", *_WORD_KEYS})


def read_message(raw: JsonObject) -> Message:
    content = raw.get("content")
    text = content if isinstance(content, str) else ""
    parts: tuple[Part, ...] | None = None
    media: tuple[Part, ...] = ()
    if isinstance(content, list):
        parts = tuple(map(_read_part, content))
        media = tuple(part for part in parts if part.text is None)
        text = "\n".join(part.text for part in parts if part.text is not None)
    reasoning = raw.get("reasoning") or raw.get("reasoning_content")
    return Message(
        role=raw.get("role", "assistant"),  # Some engines leave the role out of a reply.
        text=text,
        reasoning=reasoning if isinstance(reasoning, str) else "",
        calls=tuple(map(read_call, raw.get("tool_calls") or ())),
        call_id=raw.get("tool_call_id") or "",
        name=str(raw.get("name") or ""),
        parts=parts,
        media=media,
        raw=raw,
    )


def _read_part(raw: JsonObject) -> Part:
    if raw.get("type") == "text":
        return Part(raw["text"], "text", has_options=len(raw) > 2, raw=raw)
    return Part(None, str(raw.get("type")), raw=raw)


def read_call(raw: JsonObject) -> Call:
    function = raw.get("function") or {"arguments": {key: raw[key] for key in raw if key != "id"}}
    arguments = function.get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return Call(raw.get("id") or "", function.get("name") or "", text, bool(raw.get("function")), raw)


def write_call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class ChatMessages(MessageLens):
    def read_message(self, raw: JsonObject) -> Message:
        return read_message(raw)

    def read_tool(self, raw: JsonObject) -> Tool:
        function = raw.get("function") or {}
        description = str(function.get("description") or "")
        late = bool(raw.get("defer_loading") or function.get("defer_loading"))
        return Tool(function.get("name") or "", description, function.get("parameters"), raw, (), late)

    def without_marks(self, raw: JsonObject) -> JsonObject:
        return raw

    def identity(self, message: Message) -> bytes:
        is_reply = message.role == "assistant"
        text = message.text_without_thinking.strip() if is_reply else message.text
        fields = (
            message.role,
            hashlib.sha256(encode(text)).hexdigest(),
            # It matters where an image stands among the text, so content with media counts whole.
            message.raw["content"] if message.media else None,
            None if is_reply else message.raw.get("name"),
            message.call_id,
            [(call.id, call.signature) for call in message.calls],
        )
        return dump_json(fields, sort_keys=True).encode()

    def replay(self, stored: Message, sent: Message) -> Message:
        has_options = _has_options(sent) or _has_options(stored)
        if not has_options and _STORED_KEYS.issuperset(sent.raw) and _STORED_KEYS.issuperset(stored.raw):
            return stored
        merged = {key: value for key, value in stored.raw.items() if key in _STORED_KEYS or key in sent.raw}
        for key, value in sent.raw.items():
            # An SDK echoes a reply with a null for every field that it knows. Those nulls are left out.
            if key not in _STORED_KEYS and (value is not None or sent.role != "assistant"):
                merged[key] = value
        if has_options and sent.text == stored.text:
            merged["content"] = sent.raw["content"]
        return read_message(merged)

    def make_text(self, role: str, text: str) -> Message:
        return read_message({"role": role, "content": text})

    def make_call(self, call_id: str, name: str, arguments: str) -> Message:
        calls = [write_call(call_id, name, arguments)]
        return read_message({"role": "assistant", "content": None, "tool_calls": calls})

    def make_result(self, call_id: str, text: str) -> Message:
        return read_message({"role": "tool", "tool_call_id": call_id, "content": text})

    def make_tool(self, name: str, description: str, parameters: JsonObject) -> Tool:
        function = {"name": name, "description": description, "parameters": parameters}
        return self.read_tool({"type": "function", "function": function})

    def with_definition(self, tool: Tool, description: str, parameters: JsonObject) -> Tool:
        return self.make_tool(tool.name, description, parameters)

    def with_text(self, message: Message, text: str) -> Message:
        if not message.media:
            return read_message(message.raw | {"content": text})
        return read_message(
            message.raw | {"content": [_text_part(text), *(part.raw for part in message.media)]}
        )

    def with_more_text(self, message: Message, text: str) -> Message:
        if message.parts is None:
            return self.with_text(message, f"{message.text}\n\n{text}" if message.text else text)
        return read_message(message.raw | {"content": [*message.raw["content"], _text_part(text)]})

    def with_words_of(self, message: Message, source: Message) -> Message:
        return read_message(message.raw | {key: source.raw[key] for key in _WORD_KEYS if source.raw.get(key)})

    def with_calls(self, message: Message, calls: Sequence[Call]) -> Message:
        if calls:
            return read_message(message.raw | {"tool_calls": [call.raw for call in calls]})
        return read_message({key: value for key, value in message.raw.items() if key != "tool_calls"})

    def with_arguments(self, call: Call, arguments: str) -> Call:
        if not call.is_function:
            return read_call(call.raw | json.loads(arguments))
        return read_call(call.raw | {"function": call.raw["function"] | {"arguments": arguments}})

    def with_id(self, call: Call, call_id: str) -> Call:
        return read_call(call.raw | {"id": call_id})

    def as_canonical(self, message: Message, content: str | Sequence[Part]) -> Message:
        written = content if isinstance(content, str) else [_sorted(_write_part(part)) for part in content]
        others = {key: value for key, value in message.raw.items() if key not in ("role", "content")}
        return read_message({"role": message.role, "content": written, **_sorted(others)})

    def as_history(self, reply: Message, calls: Sequence[Call]) -> Message:
        # Chat templates want a reply to have content or calls.
        content = reply.raw.get("content") if calls else reply.raw.get("content") or ""
        reasoning = {key: reply.raw[key] for key in _REASONING_KEYS if reply.raw.get(key)}
        written = {"tool_calls": [call.raw for call in calls]} if calls else {}
        return read_message({"role": "assistant", "content": content, **reasoning, **written})

    def join_rounds(self, hidden: Sequence[Message], last: Message, calls: Sequence[Call]) -> Message:
        joined = {"role": "assistant"} | last.raw
        for key in _WORD_KEYS:
            pieces = (message.raw.get(key) for message in (*hidden, last))
            if text := "".join(piece for piece in pieces if isinstance(piece, str)):
                joined[key] = text
        if calls:
            joined["tool_calls"] = [call.raw for call in calls]
        elif last.calls:
            del joined["tool_calls"]
            joined["content"] = joined.get("content") or ""
        return read_message(joined)


def _has_options(message: Message) -> bool:
    return message.parts is not None and any(part.has_options for part in message.parts)


def _text_part(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _write_part(part: Part) -> JsonObject:
    return part.raw if part.text is None else part.raw | _text_part(part.text)


def _sorted(members: JsonObject) -> JsonObject:
    return {key: members[key] for key in sorted(members)}
