"""Ranges of lines."""

import re

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten

_RANGE = re.compile(
    r"""[\s\["']*(?:lines? ?)?L?(\d{1,12})?\s*(?:(-|–|:|,|\.\.+|to)\s*(?:L?(\d{1,12})|end|\$)?)?[\s\]"']*""",
    re.IGNORECASE,
)


def find_range(spelling: str, count: int) -> range:
    """Reads `120-180`, `L120-L180`, `120`, `120-` or `-180`. An end too far means the last line."""
    found = _RANGE.fullmatch(spelling[:100])
    if not found or not (found[1] or found[3]):
        raise InvalidRequest(f"{shorten(spelling, 60)!r} is not a range of lines, such as 120-180")
    first = max(int(found[1] or 1), 1)
    last = int(found[3]) if found[3] else count if found[2] else first
    first, last = (last, first) if found[3] and 0 < last < first else (first, last)
    if first > count or last < 1:
        raise InvalidRequest(f"there is no line {first if last else 0}: the lines go from 1 to {count}")
    return range(first, min(last, count) + 1)


def numbered(lines: list[str], numbers: range) -> str:
    return "\n".join(f"{number}\t" + lines[number - 1].rstrip("\r\n") for number in numbers)
