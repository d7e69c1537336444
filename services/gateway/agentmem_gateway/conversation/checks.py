"""Checks of a request's fields that several features share."""

from collections.abc import Collection
from typing import NoReturn

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.memories import NAME_CHARS
from agentmem_kv.text import shorten


def refuse(field: str, complaint: str) -> NoReturn:
    raise InvalidRequest(f"'{field}' {complaint}", param=field)


def check_name(field: str, name: str, *, required: bool = False, max_chars: int = NAME_CHARS) -> None:
    if required and not name:
        refuse(field, "is required")
    if len(name) > max_chars:
        refuse(field, f"has {len(name):,} characters, more than the limit of {max_chars:,}")


def check_limit(given: int, default: int, most: int) -> int:
    if not 0 <= given <= most:
        refuse("limit", f"must be from 1 to {most:,}, not {given}")
    return given or default


def check_range(field: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        refuse(field, f"must be from {least:,} to {most:,}, not {value}")


def check_choice(field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        refuse(field, f"must be one of {', '.join(choices)}, not {shorten(value, 40)!r}")
