"""Ranges of lines, by the numbers that a view shows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten

_RANGE = re.compile(
    r"""[\s\["']*(?:lines? ?)?L?(\d{1,12})?\s*(?:(-|–|:|,|\.\.+|to)\s*(?:L?(\d{1,12})|end|\$)?)?[\s\]"']*""",
    re.IGNORECASE,
)
_BETWEEN_RANGES = re.compile(r"(?<=\])\s*,|;|\band\b|(?<=\d) +(?=L?\d)")
_MAX_RANGES = 50


def find_ranges(spelling: str, numbers: Sequence[int]) -> list[range]:
    """The indexes of the lines in `120-180, 300-310`, in order and without overlap.

    `numbers` has each line's number, or 0 for a line without one. A range that has no line is left out.
    """
    parts = [
        part
        for group in _BETWEEN_RANGES.split(re.sub(r"\s*,\s*", ",", spelling[:1000]))
        for part in ([group] if _RANGE.fullmatch(group) else group.split(","))
        if part.strip()
    ]
    if len(parts) > _MAX_RANGES:
        raise InvalidRequest(f"one call can have at most {_MAX_RANGES} ranges")
    known = numbers if isinstance(numbers, range) else [number for number in numbers if number]
    wanted = sorted(_read(part) for part in parts or [spelling])
    found: list[range] = []
    for first, last in wanted:
        if inside := known[bisect_left(known, first) : bisect_right(known, last)]:
            start, stop = numbers.index(inside[0]), numbers.index(inside[-1]) + 1
            if found and start <= found[-1].stop:
                start, stop = found[-1].start, max(stop, found.pop().stop)
            found.append(range(start, stop))
    if not found:
        held = f"the lines go from {known[0]} to {known[-1]}" if known else "it has no lines"
        if known and (known[0] > 1 or len(known) < known[-1]):
            held += ", and are only part of the file. For other lines, read the file again"
        raise InvalidRequest(f"there is no line {min(wanted[0])}: {held}")
    return found


def _read(spelling: str) -> tuple[int, int]:
    """Reads `120-180`, `L120-L180`, `120`, `120-` or `-180`."""
    found = _RANGE.fullmatch(spelling[:100])
    if not found or not (found[1] or found[3]):
        raise InvalidRequest(f"{shorten(spelling, 60)!r} is not a range of lines, such as 120-180")
    first = max(int(found[1] or 1), 1)
    last = int(found[3]) if found[3] else 10**12 if found[2] else first
    return (last, first) if 0 < last < first else (first, last)


def with_number(number: int, line: str) -> str:
    return f"{number}\t{line}" if number else line
