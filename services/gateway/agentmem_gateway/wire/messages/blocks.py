"""Reading, editing and making messages whose content is a list of blocks.

A user's message is split, so that each tool result is a message of its own. `JOIN` marks the pieces, and
never leaves the gateway.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from agentmem_gateway.wire.identity import identity_of
from agentmem_gateway.wire.message import Call, Message, Part, Tool
from agentmem_gateway.wire.protocol import MessageLens
from agentmem_kv.text import JsonObject

NAME = "messages"
JOIN = "agentmem_join"
# The piece is the request's `system`; goes on with the message before it; is a result that the gateway made.
SYSTEM, CONTINUES, MADE = "system", "continues", "made"
_MARK = "cache_control"
_LOADED = "tool_reference"
_ARGUMENTS = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_THOUGHTS = ("thinking", "redacted_thinking")


def split(raw: JsonObject) -> Iterator[JsonObject]:
    raw = {key: value for key, value in raw.items() if key != JOIN}
    if raw["role"] != "user" or not any(map(_is_result, _blocks(raw))):
        yield raw
        return
    runs = [
        piece
        for is_result, run in groupby(raw["content"], key=_is_result)
        for piece in ([[block] for block in run] if is_result else [list(run)])
    ]
    yield raw | {"content": runs[0]}
    yield from ({"role": "user", "content": run, JOIN: CONTINUES} for run in runs[1:])


def join(messages: Sequence[Message]) -> list[JsonObject]:
    joined, after_made = list[JsonObject](), False
    for message in messages:
        kind = message.raw.get(JOIN)
        # All results of one step belong in one message, also where the gateway made some of them.
        goes_on = kind in (CONTINUES, MADE) or (after_made and message.role == "tool")
        if goes_on and joined and joined[-1]["role"] == "user" and isinstance(joined[-1]["content"], list):
            joined[-1] = joined[-1] | {"content": [*joined[-1]["content"], *_blocks(message.raw)]}
        else:
            joined.append({key: value for key, value in message.raw.items() if key != JOIN})
        after_made = kind == MADE
    return joined


def read_message(raw: JsonObject) -> Message:
    role, content, call_id = raw.get("role", "assistant"), raw.get("content"), ""
    blocks = content if isinstance(content, list) else []
    if role == "tool":  # Chat's role is none of this protocol's, so the engine is left to judge it.
        role = "other"
    elif role == "user" and blocks and _is_result(blocks[0]):
        role, call_id, content = "tool", blocks[0].get("tool_use_id") or "", blocks[0].get("content")
    text = content if isinstance(content, str) else ""
    parts: tuple[Part, ...] | None = None
    if isinstance(content, list):
        said = (block for block in content if not is_call(block) and block.get("type") not in _THOUGHTS)
        # The engine joins the blocks of a system prompt with nothing between, so they must stay blocks.
        parts = tuple(_read_part(block, stays_apart=role == "system") for block in said)
        text = ("" if role == "assistant" else "\n").join(
            part.text for part in parts if part.text is not None
        )
    return Message(
        role=role,
        text=text,
        reasoning="".join(
            str(block.get("thinking") or "") for block in blocks if block.get("type") == "thinking"
        ),
        calls=tuple(_read_call(block) for block in blocks if is_call(block)),
        call_id=call_id,
        name="",
        parts=parts,
        media=tuple(part for part in parts or () if part.text is None),
        raw=raw,
        wire=NAME,
    )


def is_call(block: JsonObject) -> bool:
    return block.get("type") == "tool_use"


def words_of(raw: JsonObject) -> list[JsonObject]:
    """A reply's blocks without its calls, and without empty texts, which the protocol does not allow."""
    return [
        block
        for block in _blocks(raw)
        if not is_call(block) and (block.get("type") != "text" or block["text"])
    ]


def read_input(arguments: str) -> Any:
    """Arguments that are not a JSON object stay text, until the gateway has judged the call."""
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
    return value if isinstance(value, dict) else arguments


class Blocks(MessageLens):
    def read_message(self, raw: JsonObject) -> Message:
        return read_message(raw)

    def read_tool(self, raw: JsonObject) -> Tool:
        description, late = str(raw.get("description") or ""), bool(raw.get("defer_loading"))
        return Tool(raw.get("name") or "", description, raw.get("input_schema"), raw, (), late)

    def without_marks(self, raw: JsonObject) -> JsonObject:
        return _unmarked(raw)

    def identity(self, message: Message) -> bytes:
        failed = message.role == "tool" and bool(message.raw["content"][0].get("is_error"))
        shown = [_unmarked(part.raw) for part in message.parts or ()] if message.media else None
        return identity_of(message, [failed, shown])

    def replay(self, stored: Message, sent: Message) -> Message:
        """A cache mark moves from request to request, so it is taken from the message as it is sent now."""
        if stored is sent:
            return stored
        content = _unmarked(stored.raw)["content"]
        marks = [block[_MARK] for block in _blocks(sent.raw) if block.get(_MARK)]
        if marks and (blocks := _blocks({"content": content})):
            content = [*blocks[:-1], blocks[-1] | {_MARK: marks[-1]}]
        raw = sent.raw | {"content": content}
        # Reading each message of a long history again would take a tenth of the request's time.
        return stored if raw == stored.raw and [*raw] == [*stored.raw] else read_message(raw)

    def make_text(self, role: str, text: str) -> Message:
        return read_message({"role": role, "content": text} | ({JOIN: SYSTEM} if role == "system" else {}))

    def make_call(self, call_id: str, name: str, arguments: str) -> Message:
        block = {"type": "tool_use", "id": call_id, "name": name, "input": read_input(arguments)}
        return read_message({"role": "assistant", "content": [block]})

    def make_result(self, call_id: str, text: str) -> Message:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return read_message({"role": "user", "content": [block], JOIN: MADE})

    def make_tool(self, name: str, description: str, parameters: JsonObject) -> Tool:
        return self.read_tool({"name": name, "description": description, "input_schema": parameters})

    def with_definition(self, tool: Tool, description: str, parameters: JsonObject) -> Tool:
        kept = {key: tool.raw[key] for key in (_MARK, "defer_loading") if key in tool.raw}
        return self.read_tool(self.make_tool(tool.name, description, parameters).raw | kept)

    def loads_tools(self, message: Message) -> bool:
        return message.role == "tool" and any(part.kind == _LOADED for part in message.media)

    def with_loaded_tools(self, message: Message, describe: Callable[[str], str]) -> Message:
        blocks = [
            _text(describe(str(part.raw.get("tool_name")))) if part.kind == _LOADED else part.raw
            for part in message.parts or ()
        ]
        return _with_result(message, blocks)

    def with_text(self, message: Message, text: str) -> Message:
        if message.role == "tool":
            media = [part.raw for part in message.media]
            return _with_result(message, [_text(text), *media] if media else text)
        if message.parts is None:
            return _with_content(message, text)
        thoughts = [block for block in message.raw["content"] if block.get("type") in _THOUGHTS]
        rest = [item.raw for items in (message.media, message.calls) for item in items]
        return _with_content(message, [*thoughts, *([_text(text)] if text else []), *rest])

    def with_more_text(self, message: Message, text: str) -> Message:
        if message.parts is None:
            return self.with_text(message, f"{message.text}\n\n{text}" if message.text else text)
        if message.role == "tool":
            return _with_result(message, [*(part.raw for part in message.parts), _text(text)])
        return _with_content(message, [*message.raw["content"], _text(f"\n\n{text}")])

    def with_words_of(self, message: Message, source: Message) -> Message:
        return _with_content(message, [*words_of(source.raw), *(call.raw for call in message.calls)])

    def with_calls(self, message: Message, calls: Sequence[Call]) -> Message:
        if len(calls) != len(message.calls):
            return _with_content(message, [*words_of(message.raw), *(call.raw for call in calls)])
        new = iter(calls)
        return _with_content(
            message, [next(new).raw if is_call(block) else block for block in _blocks(message.raw)]
        )

    def with_arguments(self, call: Call, arguments: str) -> Call:
        return _read_call(call.raw | {"input": read_input(arguments)})

    def with_id(self, call: Call, call_id: str) -> Call:
        return _read_call(call.raw | {"id": call_id})

    def as_canonical(self, message: Message, content: str | Sequence[Part]) -> Message:
        written = content if isinstance(content, str) else [_write_part(part) for part in content]
        return read_message(dict(sorted((message.raw | {"content": written}).items())))

    def as_history(self, reply: Message, calls: Sequence[Call]) -> Message:
        made = [
            call.raw if isinstance(call.raw.get("input"), dict) else call.raw | {"input": {}}
            for call in calls
        ]
        return read_message({"role": "assistant", "content": [*words_of(reply.raw), *made] or ""})

    def join_rounds(self, hidden: Sequence[Message], last: Message, calls: Sequence[Call]) -> Message:
        words = [block for message in (*hidden, last) for block in words_of(message.raw)]
        return read_message({"role": "assistant", "content": [*words, *(call.raw for call in calls)]})


def _is_result(block: JsonObject) -> bool:
    return block.get("type") == "tool_result"


def _blocks(raw: JsonObject) -> list[JsonObject]:
    content = raw.get("content")
    return content if isinstance(content, list) else [_text(content)] if content else []


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _read_part(block: JsonObject, *, stays_apart: bool) -> Part:
    if block.get("type") == "text":
        return Part(block["text"], "text", has_options=stays_apart or len(block) > 2, raw=block)
    return Part(None, str(block.get("type")), raw=block)


def _write_part(part: Part) -> JsonObject:
    if part.text is None:
        return part.raw
    # A part that the gateway made has no separator from the one before.
    return dict(sorted((part.raw | _text(part.text if part.raw else f"\n\n{part.text}")).items()))


def _read_call(block: JsonObject) -> Call:
    given = block.get("input", {})
    arguments = given if isinstance(given, str) else _ARGUMENTS.encode(given)
    return Call(block.get("id") or "", block.get("name") or "", arguments, raw=block)


def _with_content(message: Message, content: str | list[JsonObject]) -> Message:
    return read_message(message.raw | {"content": content})


def _with_result(message: Message, content: str | list[JsonObject]) -> Message:
    return _with_content(message, [message.raw["content"][0] | {"content": content}])


def _unmarked(raw: JsonObject) -> JsonObject:
    bare = {key: value for key, value in raw.items() if key != _MARK}
    if isinstance(content := raw.get("content"), list):
        bare["content"] = [_unmarked(block) if isinstance(block, dict) else block for block in content]
    return bare
