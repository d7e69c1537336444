"""The wire for OpenAI's Responses."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from agentmem_gateway.wire import errors
from agentmem_gateway.wire.json_body import check_items, check_limit, member, objects
from agentmem_gateway.wire.plain import PlainRelay
from agentmem_gateway.wire.protocol import Relay, Request, StreamReader, Wire
from agentmem_gateway.wire.reply import Facts
from agentmem_gateway.wire.responses import items, reply
from agentmem_gateway.wire.sse import Event
from agentmem_gateway.wire.typed_events import EventReader
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject, dump_json

# With one of these, part of the prompt is in the engine's own store.
_STATEFUL_KEYS = ("conversation", "prompt")


class ResponsesWire(items.Items, Wire):
    name = items.NAME
    path = "/v1/responses"
    tool_key_order = ("type", "name", "description", "parameters", "properties", "required")
    stream_end = b""

    def why_passed_through(self, body: Any) -> str:
        if not isinstance(body, dict):
            return ""
        return next((key for key in _STATEFUL_KEYS if body.get(key)), "")

    def read_request(self, body: Any) -> Request:
        _check(body)
        given = body["input"]
        raws = [
            *([items.from_string("instructions", body["instructions"])] if body.get("instructions") else []),
            *([items.from_string("input", given)] if isinstance(given, str) else items.split(given)),
        ]
        return Request(
            wire=self,
            model=body.get("model") or "",
            messages=[self.read_message(raw) for raw in raws],
            tools=[self.read_tool(raw) for raw in body.get("tools") or ()],
            stream=bool(body.get("stream")),
            single=True,
            free_to_call=body.get("tool_choice") in (None, "auto", "required"),
            max_tokens=body.get("max_output_tokens"),
            user=body.get("user"),
            cache_salt=body.get("cache_salt"),
            raw=body,
        )

    def with_tools_in_head(self, request: Request) -> Request:
        """vLLM moves these tools to the head too. A later definition replaces an earlier one."""
        is_added = [
            [item.get("type") for item in each.raw["items"]] == [items.ADDED_TOOLS]
            for each in request.messages
        ]
        if not any(is_added):
            return request
        holders = [each.raw["items"][0] for each in compress(request.messages, is_added)]
        listed = [
            *(tool.raw for tool in request.tools),
            *(raw for each in holders for raw in each.get("tools") or ()),
        ]
        tools = _merged(listed)
        check_items({"tools": tools}, "input")
        messages = [each for each, added in zip(request.messages, is_added, strict=True) if not added]
        return replace(request, messages=messages, tools=[*map(self.read_tool, tools)])

    def write_request(self, request: Request, spent_tokens: int = 0) -> JsonObject:
        body, messages = dict(request.raw), request.messages
        if messages and messages[0].raw.get(items.FROM) == "instructions":
            body["instructions"], messages = messages[0].text, messages[1:]
        elif body.get("instructions"):
            del body["instructions"]
        is_string = len(messages) == 1 and messages[0].raw.get(items.FROM) == "input"
        body["input"] = (
            messages[0].text if is_string else [item for message in messages for item in message.raw["items"]]
        )
        if request.tools:
            body["tools"] = [tool.raw for tool in request.tools]
        if request.max_tokens is not None:
            body["max_output_tokens"] = request.max_tokens
        elif body.get("max_output_tokens"):
            del body["max_output_tokens"]
        return body

    def for_round(self, body: JsonObject, *, after_hidden_round: bool) -> JsonObject:
        return body

    def read_facts(self, payload: JsonObject) -> Facts:
        response = payload.get("response") or payload
        reasons = [status] if (status := response.get("status")) in ("completed", "incomplete") else []
        return Facts(response.get("id"), response.get("model"), reasons, reply.read_usage(response))

    def stream_reader(self) -> StreamReader:
        return EventReader(reply.CLOSING)

    def relay(self, request: Request, hidden_tool: str) -> Relay:
        if request.stream:
            return reply.StreamRelay(request.raw, hidden_tool)
        return PlainRelay(reply.read_reply, partial(reply.write_reply, request.raw))

    def write_event(self, payload: JsonObject) -> bytes:
        if "error" in payload:  # Some clients read an error event's own members, and some its `error`.
            about = payload["error"] if isinstance(payload["error"], dict) else {}
            payload = about | payload | {"type": "error"}
        return Event(dump_json(payload).encode(), errors.event_name(payload)).to_bytes()

    def write_error(self, error: AgentMemError) -> JsonObject:
        return errors.error_body(error)


def _merged(tools: Iterable[JsonObject]) -> list[JsonObject]:
    merged: dict[str, JsonObject] = {}
    for tool in tools:
        key = dump_json([tool.get("type"), tool["name"]] if tool.get("name") else tool)
        if tool.get("type") == "namespace" and key in merged:
            tool = tool | {"tools": _merged([*(merged[key].get("tools") or ()), *(tool.get("tools") or ())])}
        merged[key] = tool
    return [*merged.values()]


def _check(body: Any) -> None:
    check_items(body, "input", str)
    check_limit(body, "max_output_tokens")
    member(body, "instructions", str)
    member(body, "user", str)
    member(body, "tool_choice", str, dict)
    if isinstance(member(body, "input", str, list, required=True), list):
        for place, item in objects(body, "input"):
            _check_item(item, place)
    _check_tools(body, "")


def _check_tools(holder: JsonObject, holder_place: str) -> None:
    for place, tool in objects(holder, "tools", holder_place):
        inner = objects(tool, "tools", place) if tool.get("type") == "namespace" else []
        for at, function in ((place, tool), *inner):
            member(function, "name", str, at=at, required=function.get("type") == "function")
            member(function, "parameters", dict, at=at)


def _check_item(item: JsonObject, place: str) -> None:
    kind = member(item, "type", str, at=place)
    if kind in (*items.CALLS, items.LOADED_TOOLS):
        member(item, "call_id", str, at=place)
    if kind == items.ADDED_TOOLS:
        _check_tools(item, place)
    if kind in (*items.STREAMED_CALLS, *items.RESULTS):
        for name in ("call_id", "name", "namespace", "arguments"):
            member(item, name, str, at=place)
    if items.is_message(item):
        member(item, "role", str, at=place, required=True)
    elif kind == "reasoning":
        objects(item, "summary", place)
        objects(item, "content", place)
        return
    elif kind in items.TEXTS:
        member(item, "text", str, at=place, required=True)
    name = "output" if kind in items.RESULTS else "content"
    if (items.is_message(item) or kind in items.RESULTS) and isinstance(
        member(item, name, str, list, at=place), list
    ):
        for at, part in objects(item, name, place):
            if member(part, "type", str, at=at) in items.TEXTS:
                member(part, "text", str, at=at, required=True)


RESPONSES: Wire = ResponsesWire()
