"""Parsing a request's JSON within the gateway's limits, and checking the types of its members."""

import gzip
import io
import json
import math
import zlib
from typing import Any, NoReturn

import zstandard

from agentmem_kv.errors import InvalidRequest, TooLarge
from agentmem_kv.exact_json import Number
from agentmem_kv.text import JsonObject, encode, shorten

MAX_REQUEST_BYTES = 64 << 20
MAX_MESSAGES = 50_000
MAX_TOOLS = 2048
MAX_NESTING = 128
MAX_VALUES = 5_000_000
_SCANNED_BYTES = 1 << 20
_TYPE_NAMES = {str: "a string", int: "an integer", bool: "a boolean", list: "an array", dict: "an object"}


def check_size(size_bytes: int) -> None:
    if size_bytes > MAX_REQUEST_BYTES:
        raise TooLarge(f"The request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MB")


def decompress(content: bytes, encoding: str) -> bytes:
    """No more than the limit is ever unpacked."""
    if encoding not in ("gzip", "x-gzip", "zstd"):
        raise InvalidRequest(f"'content-encoding' must be gzip or zstd, not {shorten(encoding, 40)!r}")
    try:
        if encoding == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)
            plain = reader.read(MAX_REQUEST_BYTES + 1)
        else:
            plain = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise InvalidRequest(f"The request body is not valid {encoding}: {error}") from error
    check_size(len(plain))
    return plain


def parse_json(data: bytes | str, what: str = "The request body", *, exact: bool = False) -> Any:
    """With `exact`, numbers keep their spelling, for `exact_json.dumps` to write again."""
    if (
        len(data) > MAX_VALUES
        and _count_values(data if isinstance(data, bytes) else encode(data)) > MAX_VALUES
    ):
        raise TooLarge(f"{what} holds more than the limit of {MAX_VALUES:,} JSON values")
    try:
        return json.loads(
            data,
            parse_constant=_refuse_constant,
            parse_float=_exact_float if exact else _finite,
            parse_int=Number if exact else None,
        )
    except RecursionError as error:
        raise InvalidRequest(f"{what} is nested deeper than the limit of {MAX_NESTING} levels") from error
    except ValueError as error:
        raise InvalidRequest(f"{what} is not valid JSON: {error}") from error


def _count_values(data: bytes) -> int:
    """A rough count, made before parsing: 64 MB of empty arrays would take 1.5 GB once parsed."""
    if (marks := sum(map(data.count, b"[{,"))) <= MAX_VALUES:
        return marks
    # There are too many marks, so count again without those that stand inside strings.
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


def _exact_float(spelling: str) -> Number:
    _finite(spelling)
    return Number(spelling)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def check_engine_body(body: Any) -> None:
    """The checks for every body that goes on to the engine, whatever its route."""
    if not isinstance(body, dict):
        raise InvalidRequest("The request body must be a JSON object")
    _check_nesting(body)
    member(body, "cache_salt", str)


def check_items(body: Any, history: str, *other_kinds: type) -> None:
    """The checks for every request for a reply. `history` names the member that holds the messages."""
    check_engine_body(body)
    for name, limit, kinds in ((history, MAX_MESSAGES, other_kinds), ("tools", MAX_TOOLS, ())):
        listed = member(body, name, *kinds, list)
        if isinstance(listed, list) and len(listed) > limit:
            raise InvalidRequest(
                f"'{name}' holds {len(listed):,} items, more than the limit of {limit:,}", param=name
            )
    member(body, "model", str)
    member(body, "stream", bool)


def check_limit(body: JsonObject, name: str) -> None:
    if (value := member(body, name, int)) is not None and value < 1:
        raise InvalidRequest(f"'{name}' must be at least 1, not {value}", param=name)


def member(holder: JsonObject, name: str, *kinds: type, at: str = "", required: bool = False) -> Any:
    """The member, which must be null or of one of these types. `at` is the holder's place in the body."""
    value = holder.get(name)
    if value is None:
        if required:
            raise InvalidRequest(f"'{at}{name}' is required", param=at + name)
    elif type(value) not in kinds:
        _wrong_type(at + name, value, kinds)
    return value


def objects(holder: JsonObject, name: str, at: str = "") -> list[tuple[str, JsonObject]]:
    """The items of an array of objects, each with its place in the body."""
    items = member(holder, name, list, at=at) or []
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            _wrong_type(f"{at}{name}[{index}]", item, (dict,))
    return [(f"{at}{name}[{index}].", item) for index, item in enumerate(items)]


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
