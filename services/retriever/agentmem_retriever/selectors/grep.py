"""Lines that match a pattern. RE2 takes linear time, whatever the pattern."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import re2

from agentmem_kv.text import valid
from agentmem_retriever.wording import counted

_LONG_LINE_CHARS = 500
_MARGIN_BYTES = 120
_MAX_PLACES = 100_000
_MAX_LISTED = 5000


@dataclass(frozen=True)
class Found:
    title: str
    body: str
    # The count alone, where it is exact.
    total: str = ""
    lines: int = 0


def grep(lines: list[str], pattern: str, numbers: Sequence[int] = ()) -> Found:
    """`numbers` are those of the first lines. The other lines are shown without a number."""
    data = valid("\n".join(line.rstrip("\r\n") for line in lines)).encode()
    for regex, remark in readings(pattern):
        if found := search(data, regex, numbers):
            return replace(found, title=found.title + remark)
    return Found(f"0 of {counted(len(lines), 'line')} match", "")


def readings(pattern: str) -> Iterator[tuple[Any, str]]:
    """As a regex, then as plain text, then both without regard to case. Each has a remark for the title."""
    # Basic grep writes "or" as \|.
    spellings = [(pattern, False), (pattern.replace("\\|", "|"), False), (pattern, True)]
    for case_sensitive in (True, False):
        for spelling, literal in dict.fromkeys(spellings):
            with suppress(re2.error):
                yield _compile(spelling, literal, case_sensitive), "" if case_sensitive else ", ignoring case"


def _compile(pattern: str, literal: bool, case_sensitive: bool) -> Any:
    options = re2.Options()
    options.log_errors, options.literal, options.case_sensitive = False, literal, case_sensitive
    options.never_nl = options.never_capture = True
    return re2.compile(valid(pattern if literal else f"(?m){pattern}").encode(), options)


def search(data: bytes, regex: Any, numbers: Sequence[int]) -> Found | None:
    listed: list[str] = []
    lines = places = start = counted_to = index = 0
    while start <= len(data) and (found := regex.search(data, start)):
        first = data.rfind(b"\n", 0, found.start()) + 1
        last = len(data) if (end := data.find(b"\n", found.start())) < 0 else end
        index += data.count(b"\n", counted_to, first)
        counted_to, start, lines = first, last + 1, lines + 1
        line = data[first:last]
        if len(line) <= _LONG_LINE_CHARS:
            shown, places = [line.decode()], places + 1
        else:
            spans = [each.span() for each in islice(regex.finditer(line), _MAX_PLACES)]
            shown, places = _windows(line, spans[:_MAX_LISTED]), places + len(spans)
        label = f"{numbers[index]}:" if index < len(numbers) and numbers[index] else ""
        listed += [label + text for text in shown[: _MAX_LISTED - len(listed)]]
    if not lines:
        return None
    title = counted(lines, "matching line")
    if places > lines:
        title += f", with {'at least ' if places >= _MAX_PLACES else ''}{places} matches"
    return Found(
        title + (f"; the first {_MAX_LISTED} follow" if len(listed) == _MAX_LISTED else ""),
        "\n".join(listed),
        counted(lines, "matching line"),
        lines,
    )


def _windows(line: bytes, spans: list[tuple[int, int]]) -> list[str]:
    """The matches in a long line, with the text around them. No text is shown twice."""
    windows: list[list[int]] = []
    for start, end in spans:
        end, shown_to = min(end, start + _LONG_LINE_CHARS), windows[-1][1] if windows else 0
        is_near = windows and start - _MARGIN_BYTES <= shown_to
        if is_near and shown_to - windows[-1][0] < _LONG_LINE_CHARS:
            windows[-1][1] = end + _MARGIN_BYTES
        elif end > shown_to:
            if windows and start < shown_to:  # A match is not parted between two windows.
                shown_to = windows[-1][1] = start
            windows.append([max(start - _MARGIN_BYTES, shown_to), end + _MARGIN_BYTES])
    return [
        ("…" if first else "") + line[first:last].decode(errors="ignore") + ("…" if last < len(line) else "")
        for first, last in windows
    ]
