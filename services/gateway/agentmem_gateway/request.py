"""A chat request, checked as far as the gateway relies on it. The rest is the engine's to judge."""

import json
import math
from dataclasses import dataclass
from typing import Any, NoReturn

from agentmem_kv.errors import InvalidRequest, TooLarge
from agentmem_kv.text import JsonObject, encode, shorten

MAX_REQUEST_BYTES = 64 << 20
MAX_NESTING = 128
MAX_VALUES = 5_000_000
MAX_ITEMS = {"messages": 50_000, "tools": 2048}
_SCANNED_BYTES = 1 << 20
_TYPE_NAMES = {str: "a string", int: "an integer", bool: "a boolean", list: "an array", dict: "an object"}
# If both are given, vLLM obeys the first.
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")


@dataclass(frozen=True)
class ChatRequest:
    body: JsonObject

    @property
    def model(self) -> str:
        return self.body.get("model") or ""

    @property
    def messages(self) -> list[JsonObject]:
        return list(self.body["messages"])

    @property
    def tools(self) -> list[JsonObject]:
        return self.body.get("tools") or []

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def stream_options(self) -> JsonObject:
        return self.body.get("stream_options") or {}

    @property
    def single(self) -> bool:
        return (self.body.get("n") or 1) == 1

    @property
    def offers_recall(self) -> bool:
        return bool(self.tools) and self.single

    @property
    def can_recall(self) -> bool:
        return self.offers_recall and self.body.get("tool_choice") in (None, "auto", "required")

    @property
    def limit_fields(self) -> list[str]:
        return [name for name in _LIMIT_FIELDS if self.body.get(name) is not None]

    @property
    def max_tokens(self) -> int | None:
        return next((self.body[name] for name in self.limit_fields), None)


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_REQUEST_BYTES:
        raise TooLarge(f"The request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MB")


def parse_json(data: bytes | str, what: str = "The request body") -> Any:
    if (
        len(data) > MAX_VALUES
        and _count_values(data if isinstance(data, bytes) else encode(data)) > MAX_VALUES
    ):
        raise TooLarge(f"{what} holds more than the limit of {MAX_VALUES:,} JSON values")
    try:
        return json.loads(data, parse_constant=_refuse_constant, parse_float=_finite)
    except RecursionError:
        raise InvalidRequest(f"{what} is nested deeper than the limit of {MAX_NESTING} levels") from None
    except ValueError as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from None


def _count_values(data: bytes) -> int:
    """Roughly, and before parsing: 64 MB of empty arrays would take 1.5 GB."""
    if (marks := sum(map(data.count, b"[{,"))) <= MAX_VALUES:
        return marks
    plain, count, in_string = data.replace(b"\\\\", b"").replace(b'\\"', b""), 0, 0
    for start in range(0, len(plain), _SCANNED_BYTES):
        pieces = plain[start : start + _SCANNED_BYTES].split(b'"')
        count += sum(map(b"".join(pieces[in_string::2]).count, b"[{,"))
        in_string = (in_string + len(pieces) - 1) % 2
    return count


def _finite(spelling: str) -> float:
    if not math.isfinite(number := float(spelling)):
        raise ValueError(f"{shorten(spelling, 40)} is too large a number")
    return number


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def check_object(body: Any) -> None:
    """What holds for the body of every route."""
    if not isinstance(body, dict):
        raise InvalidRequest("The request body must be a JSON object")
    _check_nesting(body)
    _member(body, "cache_salt", str)


def check_request(body: Any) -> ChatRequest:
    check_object(body)
    for name, limit in MAX_ITEMS.items():
        if (count := len(_member(body, name, list) or ())) > limit:
            raise InvalidRequest(
                f"'{name}' holds {count:,} items, more than the limit of {limit:,}", param=name
            )
    for name, kind in (("model", str), ("user", str), ("stream", bool)):
        _member(body, name, kind)
    _member(body, "stream_options", dict)
    _member(body, "tool_choice", str, dict)
    for name in ("n", *_LIMIT_FIELDS):
        if (value := _member(body, name, int)) is not None and value < 1:
            raise InvalidRequest(f"'{name}' must be at least 1, not {value}", param=name)
    if not _member(body, "messages", list, required=True):
        raise InvalidRequest("'messages' must hold at least one message", param="messages")
    for place, message in _objects(body, "messages"):
        _check_message(message, place)
    for place, tool in _objects(body, "tools"):
        if function := _function(tool, place):
            _member(function, "parameters", dict, at=f"{place}function.")
    return ChatRequest(body)


def _check_message(message: JsonObject, place: str) -> None:
    role = _member(message, "role", str, at=place, required=True)
    content = _member(
        message, "content", str, list, at=place, required=role in ("system", "developer", "user")
    )
    _member(message, "tool_call_id", str, at=place)
    for index, part in enumerate(content if isinstance(content, list) else ()):
        if isinstance(part, str):  # vLLM takes a bare string for a text part.
            content[index] = {"type": "text", "text": part}
    if isinstance(content, list):
        for at, part in _objects(message, "content", place):
            if _member(part, "type", str, at=at) == "text":
                _member(part, "text", str, at=at, required=True)
    for at, call in _objects(message, "tool_calls", place):
        _member(call, "id", str, at=at)
        if function := _function(call, at):
            _member(function, "arguments", str, dict, at=f"{at}function.")


def _function(holder: JsonObject, place: str) -> JsonObject | None:
    is_function = _member(holder, "type", str, at=place) in (None, "function")
    function: JsonObject | None = _member(holder, "function", dict, at=place, required=is_function)
    if function is not None:
        _member(function, "name", str, at=f"{place}function.", required=True)
    return function


def _objects(holder: JsonObject, name: str, place: str = "") -> list[tuple[str, JsonObject]]:
    items = _member(holder, name, list, at=place) or []
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            _wrong_type(f"{place}{name}[{index}]", item, (dict,))
    return [(f"{place}{name}[{index}].", item) for index, item in enumerate(items)]


def _member(holder: JsonObject, name: str, *kinds: type, at: str = "", required: bool = False) -> Any:
    value = holder.get(name)
    if value is None:
        if required:
            raise InvalidRequest(f"'{at}{name}' is required", param=at + name)
    elif type(value) not in kinds:
        _wrong_type(at + name, value, kinds)
    return value


def _wrong_type(field: str, value: object, kinds: tuple[type, ...]) -> NoReturn:
    wanted = " or ".join(_TYPE_NAMES[kind] for kind in kinds)
    found = "null" if value is None else _TYPE_NAMES.get(type(value), "a number")
    raise InvalidRequest(f"'{field}' must be {wanted}, not {found}", param=field)


def _check_nesting(body: JsonObject) -> None:
    for name, value in body.items():
        level = [value] if isinstance(value, dict | list) else []
        for _ in range(MAX_NESTING):
            level = [
                item
                for holder in level
                for item in (holder.values() if isinstance(holder, dict) else holder)
                if type(item) in (dict, list)
            ]
            if not level:
                break
        else:
            raise InvalidRequest(
                f"'{name}' is nested deeper than the limit of {MAX_NESTING} levels", param=name
            )
