"""Checking a chat request as far as the gateway relies on it. The engine judges the rest."""

from typing import Any

from agentmem_gateway.wire.json_body import check_items, check_limit, member, objects
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import JsonObject

# If both are given, vLLM obeys the first.
LIMIT_KEYS = ("max_completion_tokens", "max_tokens")


def check_request(body: Any) -> None:
    """It also turns each bare string in a list of parts into a text part, as vLLM does."""
    check_items(body, "messages")
    member(body, "user", str)
    member(body, "stream_options", dict)
    member(body, "tool_choice", str, dict)
    for name in ("n", *LIMIT_KEYS):
        check_limit(body, name)
    if not member(body, "messages", list, required=True):
        raise InvalidRequest("'messages' must hold at least one message", param="messages")
    for place, message in objects(body, "messages"):
        _check_message(message, place)
    for place, tool in objects(body, "tools"):
        if function := _function(tool, place):
            member(function, "parameters", dict, at=f"{place}function.")


def _check_message(message: JsonObject, place: str) -> None:
    role = member(message, "role", str, at=place, required=True)
    content = member(
        message, "content", str, list, at=place, required=role in ("system", "developer", "user")
    )
    member(message, "tool_call_id", str, at=place)
    if isinstance(content, list):
        content[:] = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        for part_place, part in objects(message, "content", place):
            if member(part, "type", str, at=part_place) == "text":
                member(part, "text", str, at=part_place, required=True)
    for call_place, call in objects(message, "tool_calls", place):
        member(call, "id", str, at=call_place)
        if function := _function(call, call_place):
            member(function, "arguments", str, dict, at=f"{call_place}function.")


def _function(tool_or_call: JsonObject, place: str) -> JsonObject | None:
    is_function = member(tool_or_call, "type", str, at=place) in (None, "function")
    function: JsonObject | None = member(tool_or_call, "function", dict, at=place, required=is_function)
    if function is not None:
        member(function, "name", str, at=f"{place}function.", required=True)
    return function
