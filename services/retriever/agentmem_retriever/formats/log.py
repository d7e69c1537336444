"""Logs, test runs and stack traces. An event is a line with the indented lines that follow it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from agentmem_kv.text import shorten
from agentmem_retriever.units.document import Document, Layout, Source
from agentmem_retriever.units.failures import SEVERE, is_run, mark_verdict, without_ci_stamps
from agentmem_retriever.units.splitting import add_block, add_line
from agentmem_retriever.units.terminal import counted_repeats
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(number_every_line=False, neighbour_share=0.08, overview_share=0.7)
_STATUS = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|CRITICAL|PASS(?:ED)?|FAIL(?:ED)?|SKIP(?:PED)?|XFAIL)\b"
    r"|(?<=\.\.\. )ok(?=\s*$)|(?<=level=)\w+|HTTP [1-5]\d\d"
)
_STAMP = re.compile(r".{0,40}?(?:\d\d:\d\d:\d\d|\d{4}-\d\d-\d\d)|\[ *\d+\.\d+\]")
_FRAME = re.compile(
    r"""\s+(?:File ".*", line \d+|at \S.*[:(].*|\S+\.go:\d+.*)|Traceback \(|E  |\S+:\d+: in """
)
_CONTINUES = re.compile(r"\s|at \S+\(|Caused by|\.\.\. \d+ more")
_VARIABLE = re.compile(r"\d(?:[\w.:-]|,\d)*")
_ACCESS = re.compile(r"""HTTP/[\d.]+" ([1-5]\d\d) """)
_BENIGN = ("PASS", "OK", "SKIP", "INFO", "DEBUG", "TRACE", "NOTICE", "HTTP 2", "HTTP 3", "HTTP 4")
_INDENTED_FRAME = re.compile(r"\s+at ")
_ONE_UNIT_CHARS = 400


def read_run(source: Source) -> Document | None:
    """What a test runner or a compiler printed. Its failures come before all else."""
    if "= test session starts =" not in source.text[:500] and not is_run(source):
        return None
    bare = without_ci_stamps(source)
    document = _document(source, bare or source.lines, run=True)
    if bare:
        document.notes.append("The time before each line is left out.")
    return document


def read(source: Source) -> Document | None:
    marked = source.share(lambda line: _STAMP.match(line) or _STATUS.search(line))
    return (
        _document(source, source.lines, run=False) if marked + 2 * source.share(_FRAME.match) >= 0.3 else None
    )


def _document(source: Source, lines: list[str], *, run: bool) -> Document:
    layout = replace(_LAYOUT, verdict_share=0.7) if run else _LAYOUT
    document = Document(
        f"log, {counted(len(lines), 'line')}", layout, compact=lambda: counted_repeats(source.lines)
    )
    patterns, statuses, errors = Counter[str](), Counter[str](), Counter[str]()
    # What each pattern was found to be: its status, and whether it is an error.
    verdicts: dict[str, tuple[str, bool]] = {}
    for start, end in _events(lines):
        pattern = _VARIABLE.sub("#", lines[start][:200])
        if access := _ACCESS.search(lines[start]):
            pattern = f"HTTP {access[1]} for " + pattern.partition("HTTP/")[0].rpartition('"')[2]
        if pattern not in verdicts:
            status = found[0] if (found := _STATUS.search(pattern)) else ""
            severe = status.startswith("HTTP 5") or bool(SEVERE.search(pattern))
            verdicts[pattern] = status, severe and not status.upper().startswith(_BENIGN)
        patterns[pattern] += 1
        status_name, is_error = verdicts[pattern]
        statuses[status_name] += 1
        if is_error:
            errors[pattern] += 1
        # The first of a kind says the most.
        prior = (1.5 if is_error else 0.0) - (0.0 if patterns[pattern] == 1 else 1.0 if is_error else 0.3)
        _add_event(document, lines, start, end, prior, by_line=run)
    mark_verdict(document, lines, run=run)
    document.summary = _summary(patterns, statuses, errors)[: 1 if run else None]
    return document


def _add_event(
    document: Document, lines: list[str], start: int, end: int, prior: float, *, by_line: bool
) -> None:
    """With `by_line`, the lines of a long trace can be shown one by one."""
    if end - start > 1 and sum(map(len, lines[start:end])) <= _ONE_UNIT_CHARS:
        add_block(document, lines[start:end], start + 1, max_chars=2 * _ONE_UNIT_CHARS, prior=prior)
        return
    first, at = add_line(document, lines[start], start + 1, prior=prior), start + 1
    for is_frame, run in groupby(lines[at:end], key=lambda line: line[0].isspace() or line.startswith("at ")):
        block = list(run)
        add_block(
            document,
            block,
            at + 1,
            first,
            max_chars=40 if by_line else 240,
            prior=prior / 3 if is_frame else prior,
        )
        at += len(block)


def _events(lines: list[str]) -> Iterator[tuple[int, int]]:
    start = None
    for at, line in enumerate(lines):
        if start is not None and line.strip() and _CONTINUES.match(line) and not _STAMP.match(line):
            continue
        # The line that names a Python exception ends its traceback.
        ends_trace = start is not None and lines[start].startswith("Traceback") and lines[at - 1][:1] == " "
        # In Java, it stands between the logged message and the frames.
        opens_trace = start == at - 1 and at + 1 < len(lines) and _INDENTED_FRAME.match(lines[at + 1])
        if (ends_trace or (opens_trace and not _STAMP.match(line))) and line.strip():
            continue
        if start is not None:
            yield start, at
        start = at if line.strip() else None
    if start is not None:
        yield start, len(lines)


def _summary(patterns: Counter[str], statuses: Counter[str], errors: Counter[str]) -> list[str]:
    summary = []
    if counts := [f"{name} {n}" for name, n in statuses.most_common() if name]:
        summary.append(listed("Lines marked", counts))
    if errors:
        summary.append(f"{counted(errors.total(), 'error line')}, of {counted(len(errors), 'kind')}")
    repeated = dict(errors.most_common(3)) | dict(patterns.most_common(4))
    return summary + [
        f"{n} times: {shorten(' '.join(text.split()), 110)}" for text, n in repeated.items() if n > 2
    ]
