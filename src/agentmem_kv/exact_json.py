"""JSON whose numbers keep their spelling, so that none is ever rounded."""

import json
import re
from json.encoder import encode_basestring
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number, strict=False)


def loads(text: str) -> Any:
    """Raises ValueError for anything that is not one JSON value of readable depth."""
    try:
        return DECODER.decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def is_text(value: object) -> bool:
    return type(value) is str


def dumps(value: Any, *, spaced: bool = False) -> str:
    """Keeps non-ASCII text readable. Only lone surrogates are escaped, so the result is valid UTF-8."""
    text = _dump(value, ", " if spaced else ",", ": " if spaced else ":")
    return text if text.isascii() else _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _dump(value: Any, comma: str, colon: str) -> str:
    if isinstance(value, Number):
        return str(value)
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        members = [encode_basestring(key) + colon + _dump(item, comma, colon) for key, item in value.items()]
        return "{" + comma.join(members) + "}"
    if isinstance(value, list):
        return "[" + comma.join([_dump(item, comma, colon) for item in value]) + "]"
    return json.dumps(value)
