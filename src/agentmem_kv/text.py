"""Text and JSON as bytes, without losing lone surrogates."""

import json
from typing import Any

JsonObject = dict[str, Any]
_ENCODERS = [
    json.JSONEncoder(separators=(",", ":"), sort_keys=sort, check_circular=False) for sort in (False, True)
]


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def valid(text: str) -> str:
    """Replaces lone surrogates, which tokenizers, parsers and SQLite reject."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def dump_json(value: object, *, sort_keys: bool = False) -> str:
    """Compact JSON in ASCII, which any transport carries unharmed."""
    return _ENCODERS[sort_keys].encode(value)


def split_lines(text: str) -> list[str]:
    """Lines with their ends, numbered as `sed` and `grep -n` number them.

    A lone carriage return ends a line only in a text that has no line feed.
    """
    end = "\n" if "\n" in text else "\r"
    *whole, rest = text.split(end)
    return [line + end for line in whole] + ([rest] if rest else [])


def shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def both_ends(text: str, max_chars: int) -> str:
    """For a query: a long message states its task at the start or at the end."""
    half = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]}\n{text[-half:]}"


def printable(text: str) -> str:
    """Control characters in someone else's text must not steer the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)
