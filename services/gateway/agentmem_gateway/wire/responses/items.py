"""Reading, editing and making messages of the Responses protocol.

The protocol has a flat list of items. A message's `raw` is `{"items": […]}`: one item, or the run of
reasoning, text and calls that makes one reply. `FROM` marks what the client gave as a bare string.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from agentmem_gateway.wire.identity import identity_of
from agentmem_gateway.wire.message import Call, Message, Part, Tool
from agentmem_gateway.wire.protocol import MessageLens
from agentmem_kv.text import JsonObject

NAME = "responses"
FROM = "from"
# The calls that the client runs. The first two stream their arguments.
STREAMED_CALLS = ("function_call", "custom_tool_call")
CALLS = (
    *STREAMED_CALLS,
    "tool_search_call",
    "apply_patch_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
)
# The results that are text, and so can become views.
RESULTS = ("function_call_output", "custom_tool_call_output")
LOADED_TOOLS, ADDED_TOOLS = "tool_search_output", "additional_tools"
# What else a reply may hold: the engine's own use of tools. The gateway keeps these in their place.
ENGINE_WORK = (
    "clock_call",
    "code_interpreter_call",
    "file_search_call",
    "image_generation_call",
    "mcp_approval_request",
    "mcp_call",
    "mcp_list_tools",
    "program",
    "video_metadata_call",
    "video_read_call",
    "web_search_call",
)
_CALL_NAMES = ("type", "id", "call_id", "status", "execution")
TEXTS = ("input_text", "output_text", "text")


def split(items: Sequence[JsonObject]) -> Iterator[JsonObject]:
    for is_reply, grouped in groupby(items, key=_is_from_model):
        run = list(grouped)
        # The start of a reply that the client wrote stays apart from what the engine made of it.
        is_prefill = is_message(run[0]) and "id" not in run[0] and len(run) > 1 and is_message(run[1])
        pieces = [run[:1], run[1:]] if is_prefill and "id" in run[1] else [run]
        yield from ({"items": piece} for piece in (pieces if is_reply else ([item] for item in run)))


def from_string(member: str, text: str) -> JsonObject:
    role = "system" if member == "instructions" else "user"
    return {"items": [{"role": role, "content": text}], FROM: member}


def read_message(raw: JsonObject) -> Message:
    items, call_id = raw["items"], ""
    if not items or any(map(_is_from_model, items)):
        role, contents = "assistant", [item.get("content") for item in items if is_message(item)]
    elif items[0].get("type") in RESULTS:
        role, contents, call_id = "tool", [items[0].get("output")], items[0].get("call_id") or ""
    elif items[0].get("type") == LOADED_TOOLS and not _is_run_by_engine(items[0]):
        role, contents, call_id = "tool", [items], items[0].get("call_id") or ""
    elif is_message(items[0]):
        # Chat's role for a result is none of this protocol's, so the engine is left to judge it.
        role = "other" if items[0]["role"] == "tool" else items[0]["role"]
        contents = [items[0].get("content")]
    else:
        role, contents = "other", [items]
    parts = tuple(part for content in contents for part in _read_parts(content))
    thoughts = (
        item.get("content") or item.get("summary") for item in items if item.get("type") == "reasoning"
    )
    return Message(
        role=role,
        text=("" if role == "assistant" else "\n").join(part.text for part in parts if part.text is not None),
        reasoning="".join(str(part.get("text") or "") for listed in thoughts for part in listed or ()),
        calls=tuple(_read_call(item) for item in items if is_call(item)),
        call_id=call_id,
        name="",
        parts=parts if any(isinstance(content, list) for content in contents) else None,
        media=tuple(part for part in parts if part.text is None),
        raw=raw,
        wire=NAME,
    )


def is_message(item: JsonObject) -> bool:
    return item.get("type") in (None, "message") and "role" in item


def is_call(item: JsonObject) -> bool:
    return item.get("type") in CALLS and not _is_run_by_engine(item)


def is_reference(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    return item.get("type") == "item_reference" or [key for key in item if item[key] is not None] == ["id"]


def _is_run_by_engine(item: JsonObject) -> bool:
    return item.get("execution") == "server"


def words_of(raw: JsonObject) -> list[JsonObject]:
    """A reply's items without its calls, and without messages that say nothing."""
    return [
        item
        for item in raw["items"]
        if not is_call(item)
        and (not is_message(item) or any(part.text != "" for part in _read_parts(item.get("content"))))
    ]


class Items(MessageLens):
    def read_message(self, raw: JsonObject) -> Message:
        return read_message(raw)

    def read_tool(self, raw: JsonObject, namespace: str = "") -> Tool:
        name, is_namespace = raw.get("name") or "", raw.get("type") == "namespace"
        members = (
            [self.read_tool(inner, f"{name}__") for inner in raw.get("tools") or ()] if is_namespace else []
        )
        description = str(raw.get("description") or "")
        return Tool(namespace + name, description, raw.get("parameters"), raw, tuple(members))

    def without_marks(self, raw: JsonObject) -> JsonObject:
        return raw | {"items": [_without(item, "id") for item in raw["items"]]} if "items" in raw else raw

    def identity(self, message: Message) -> bytes:
        media = [_without(part.raw, "id") for part in message.parts or () if message.media]
        work = [item for item in message.raw["items"] if _is_engine_work(item)]
        return identity_of(message, [*media, *(item.get("id") or item for item in work)])

    def replay(self, stored: Message, sent: Message) -> Message:
        if sent.role == "assistant" or FROM not in stored.raw:
            return stored
        # Once in a list, a bare string stays in a list, so that each prompt extends the last.
        return read_message({"items": stored.raw["items"]})

    def make_text(self, role: str, text: str) -> Message:
        if role == "system":
            return read_message(from_string("instructions", text))
        return read_message({"items": [{"role": role, "content": text}]})

    def make_call(self, call_id: str, name: str, arguments: str) -> Message:
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        return read_message({"items": [item]})

    def make_result(self, call_id: str, text: str) -> Message:
        return read_message({"items": [{"type": "function_call_output", "call_id": call_id, "output": text}]})

    def make_tool(self, name: str, description: str, parameters: JsonObject) -> Tool:
        # Without `strict: false`, the protocol makes every argument required.
        tool = {"name": name, "description": description, "parameters": parameters, "strict": False}
        return self.read_tool({"type": "function", **tool})

    def with_definition(self, tool: Tool, description: str, parameters: JsonObject) -> Tool:
        made = self.make_tool(tool.raw["name"], description, parameters)
        return replace(made, name=tool.name)

    def with_members(self, group: Tool, members: Sequence[Tool]) -> Tool:
        return self.read_tool(group.raw | {"tools": [member.raw for member in members]})

    def loads_tools(self, message: Message) -> bool:
        return any(item.get("type") in (LOADED_TOOLS, ADDED_TOOLS) for item in message.raw["items"])

    def with_text(self, message: Message, text: str) -> Message:
        if message.role == "assistant":
            return _with_items(message, list(_saying(message.raw["items"], text)))
        media = [part.raw for part in message.media]
        return _with_content(message, [_input_text(text), *media] if media else text)

    def with_more_text(self, message: Message, text: str) -> Message:
        if message.role == "other" or self.loads_tools(message):
            return _with_items(message, [*message.raw["items"], {"role": "user", "content": text}])
        if message.parts is None:
            return self.with_text(message, f"{message.text}\n\n{text}" if message.text else text)
        return _with_content(message, [*(part.raw for part in message.parts), _input_text(text)])

    def with_words_of(self, message: Message, source: Message) -> Message:
        return _with_items(message, [*words_of(source.raw), *(call.raw for call in message.calls)])

    def with_calls(self, message: Message, calls: Sequence[Call]) -> Message:
        if len(calls) != len(message.calls):
            return _with_items(message, [*words_of(message.raw), *(call.raw for call in calls)])
        new = iter(calls)
        items = [next(new).raw if is_call(item) else item for item in message.raw["items"]]
        return _with_items(message, items)

    def with_arguments(self, call: Call, arguments: str) -> Call:
        return _read_call(
            call.raw | ({"arguments": arguments} if call.is_function else json.loads(arguments))
        )

    def with_id(self, call: Call, call_id: str) -> Call:
        return _read_call(call.raw | {"call_id": call_id})

    def as_canonical(self, message: Message, content: str | Sequence[Part]) -> Message:
        written: Any = content
        if not isinstance(content, str):
            written = [
                part.raw if part.text is None else _input_text(part.text) | _without(part.raw, "text")
                for part in content
            ]
        item = _without(message.raw["items"][0], "id") | {"content": written}
        return _with_items(message, [dict(sorted(item.items()))])

    def as_history(self, reply: Message, calls: Sequence[Call]) -> Message:
        # Any other item comes back from the client as a message of its own.
        items = [*filter(_is_from_model, words_of(reply.raw)), *(call.raw for call in calls)]
        return read_message({"items": items or words_of(reply.raw) or [{"role": "assistant", "content": ""}]})

    def join_rounds(self, hidden: Sequence[Message], last: Message, calls: Sequence[Call]) -> Message:
        words = [item for message in (*hidden, last) for item in words_of(message.raw)]
        return read_message({"items": [*words, *(call.raw for call in calls)]})


def _is_from_model(item: JsonObject) -> bool:
    is_words = item.get("type") == "reasoning" or (is_message(item) and item["role"] == "assistant")
    return is_words or is_call(item) or _is_engine_work(item)


def _is_engine_work(item: JsonObject) -> bool:
    return item.get("type") in ENGINE_WORK or _is_run_by_engine(item)


def _read_parts(content: Any) -> list[Part]:
    if not isinstance(content, list):
        return [Part(content or "", "text")]
    return [
        Part(part["text"], "text", has_options=len(part) > 2, raw=part)
        if part.get("type") in TEXTS
        else Part(None, str(part.get("type")), raw=part)
        for part in content
    ]


def _read_call(item: JsonObject) -> Call:
    # The model knows a tool in a namespace by both names.
    name = "__".join(str(item[key]) for key in ("namespace", "name") if item.get(key))
    if item["type"] == "function_call":
        return Call(item.get("call_id") or "", name, item.get("arguments") or "", raw=item)
    values = {"input": item.get("input")}
    if item["type"] not in STREAMED_CALLS:
        name, values = (
            item["type"].removesuffix("_call"),
            {key: item[key] for key in item if key not in _CALL_NAMES},
        )
    arguments = json.dumps(values, ensure_ascii=False)
    return Call(item.get("call_id") or "", name, arguments, is_function=False, raw=item)


def _saying(items: Sequence[JsonObject], text: str) -> Iterator[JsonObject]:
    """The first message gets all the text, and the other messages go."""
    for item in items:
        if not is_message(item):
            yield item
        elif text:
            listed = item.get("content")
            part = listed[0] if isinstance(listed, list) and listed else None
            yield item | {"content": [part | {"text": text}] if part else text}
            text = ""


def _input_text(text: str) -> JsonObject:
    return {"type": "input_text", "text": text}


def _without(members: JsonObject, name: str) -> JsonObject:
    return {key: value for key, value in members.items() if key != name}


def _with_items(message: Message, items: list[JsonObject]) -> Message:
    return read_message(message.raw | {"items": items})


def _with_content(message: Message, content: str | list[JsonObject]) -> Message:
    return _with_items(
        message, [message.raw["items"][0] | {"output" if message.role == "tool" else "content": content}]
    )
