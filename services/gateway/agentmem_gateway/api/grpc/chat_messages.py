"""The public protobuf messages, to and from OpenAI's JSON."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from agentmem_gateway.wire.chat.messages import read_call, write_call
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.json_body import parse_json
from agentmem_gateway.wire.protocol import Request
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import JsonObject, decode, dump_json, encode
from agentmem_kv.v1 import chat_pb2 as pb
from agentmem_kv.v1.gateway_pb2 import Model

_OPTIONS = ("max_tokens", "temperature", "top_p", "n", "seed")
_USAGE_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


def read_request(request: pb.ChatRequest, *, stream: bool) -> Request:
    """The RPC decides whether the reply is streamed, whatever `extra_json` says."""
    body = _object(request.extra_json, "extra_json") | _present(
        request, "model", "user", "tool_choice", *_OPTIONS
    )
    if request.messages:
        body["messages"] = [
            _message_from(message, f"messages[{index}]") for index, message in enumerate(request.messages)
        ]
    if request.tools:
        body["tools"] = [_tool_from(tool, f"tools[{index}]") for index, tool in enumerate(request.tools)]
    if request.tool_choice_function:
        body["tool_choice"] = {"type": "function", "function": {"name": request.tool_choice_function}}
    if request.stop:
        body["stop"] = list(request.stop)
    body = {name: value for name, value in body.items() if name not in ("stream", "stream_options")}
    return CHAT.read_request(
        body | {"stream": True, "stream_options": {"include_usage": True}} if stream else body
    )


def _message_from(message: pb.Message, place: str) -> JsonObject:
    result = _with_extra(message, place, "role", "content", "tool_call_id", "name", "reasoning")
    if message.parts:
        result["content"] = [
            _with_extra(part, f"{place}.parts[{index}]", "type", "text")
            for index, part in enumerate(message.parts)
        ]
    result.setdefault("content", None)
    if message.tool_calls:
        result["tool_calls"] = [
            _with_extra(call, f"{place}.tool_calls[{index}]")
            | write_call(call.id, call.name, _text(call.arguments, f"{place}.tool_calls[{index}].arguments"))
            for index, call in enumerate(message.tool_calls)
        ]
    return result


def _tool_from(tool: pb.Tool, place: str) -> JsonObject:
    function = _with_extra(tool, place, "name", "description")
    if tool.parameters_json:
        function["parameters"] = _object(tool.parameters_json, f"{place}.parameters_json")
    return {"type": "function", "function": function}


def _with_extra(
    message: pb.Message | pb.ContentPart | pb.ToolCall | pb.Tool, place: str, *names: str
) -> JsonObject:
    typed = {
        name: _text(value, f"{place}.{name}") if isinstance(value, bytes) else value
        for name, value in _present(message, *names).items()
    }
    return _object(message.extra_json, f"{place}.extra_json") | typed


def _present(message: Message, *names: str) -> JsonObject:
    return {field.name: value for field, value in message.ListFields() if field.name in names}


def _object(text: str, field: str) -> JsonObject:
    value = parse_json(text or "{}", f"'{field}'")
    if not isinstance(value, dict):
        raise InvalidRequest(f"'{field}' must be a JSON object", param=field)
    return value


def _text(data: bytes, field: str) -> str:
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"'{field}' is not UTF-8 at byte {error.start}", param=field) from error


def request_to_proto(body: JsonObject) -> pb.ChatRequest:
    request, rest = pb.ChatRequest(), dict(body)
    request.messages.extend(map(_message_to, rest.pop("messages")))
    if all(tool.keys() <= {"type", "function"} and "function" in tool for tool in rest.get("tools") or ()):
        request.tools.extend(_tool_to(tool["function"]) for tool in rest.pop("tools", None) or ())
    if isinstance(choice := rest.get("tool_choice"), dict) and isinstance(choice.get("function"), dict):
        request.tool_choice_function = str(rest.pop("tool_choice")["function"].get("name"))
    if isinstance(rest.get("stop"), list) and all(
        type(stop) is str and stop.isascii() for stop in rest["stop"]
    ):
        request.stop.extend(rest.pop("stop"))
    _fill(request, rest, ("model", "user", "tool_choice", *_OPTIONS))
    return request


def _tool_to(function: JsonObject) -> pb.Tool:
    rest = dict(function)
    parameters = rest.pop("parameters", None)
    tool = pb.Tool(parameters_json="" if parameters is None else dump_json(parameters))
    _fill(tool, rest, ("name", "description"))
    return tool


def _message_to(message: JsonObject) -> pb.Message:
    result, rest = pb.Message(), dict(message)
    if isinstance(rest.get("content"), list):
        for part in rest.pop("content"):
            _fill(result.parts.add(), part, ("type", "text"))
    for call in rest.pop("tool_calls", None) or ():
        members = {name: value for name, value in call.items() if name not in ("type", "function", "index")}
        known = read_call(call)
        _fill(
            result.tool_calls.add(),
            members | {"name": known.name, "arguments": known.arguments},
            ("id", "name", "arguments"),
        )
    if rest.get("reasoning") is None and "reasoning_content" in rest:
        rest["reasoning"] = rest.pop("reasoning_content")
    _fill(result, rest, ("role", "content", "tool_call_id", "name", "reasoning"))
    return result


def completion_to_proto(completion: JsonObject) -> pb.Completion:
    """Takes a whole reply or a chunk."""
    result, rest = pb.Completion(), dict(completion)
    for choice in rest.pop("choices", None) or ():
        members = dict(choice)
        message = members.pop("message", None) or members.pop("delta", None) or {}
        _fill(result.choices.add(message=_message_to(message)), members, ("index", "finish_reason"))
    if usage := dict(rest.pop("usage", None) or {}):
        if gateway := usage.pop("agentmem", None):
            result.usage.agentmem.CopyFrom(pb.GatewayUsage(**gateway))
        usage["cached_tokens"] = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        _fill(result.usage, usage, (*_USAGE_COUNTS, "cached_tokens"))
    _fill(result, rest, ("id", "model", "created"))
    return result


def model_to_proto(entry: JsonObject) -> Model:
    model = Model()
    _fill(model, entry, ("id", "max_model_len"))
    return model


def _fill(target: Any, members: JsonObject, names: Iterable[str]) -> None:
    """Sets the named fields. Other members, and any that do not suit their field, go to `extra_json`."""
    rest = dict(members)
    for name in names:
        value = rest.pop(name, None)
        if value is None:
            continue
        try:
            is_bytes = isinstance(value, str) and isinstance(getattr(target, name), bytes)
            setattr(target, name, encode(value) if is_bytes else value)
        except (TypeError, ValueError):
            rest[name] = value
    target.extra_json = dump_json(rest) if rest else ""
