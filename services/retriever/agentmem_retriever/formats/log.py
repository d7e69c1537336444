"""Logs, test runs and stack traces. An event is a line with the indented lines that follow it."""

import re
from collections import Counter
from collections.abc import Iterator

from agentmem_kv.text import shorten
from agentmem_retriever.document import Document, Layout, Source, counted
from agentmem_retriever.formats.splitting import add_block, add_line, listed

SEVERE = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?|Traceback|[Ee]rror|[Ff]atal|panic|[Ff]ail(?:ed|ure)"
    r"|(?:[A-Z][a-z]+){1,6}(?:Error|Exception))\b|^E[ \d]"
)
_LAYOUT = Layout(gap="", number_every_line=False, neighbour_share=0.08, overview_share=0.7)
_STATUS = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|CRITICAL|PASS(?:ED)?|FAIL(?:ED)?|SKIP(?:PED)?|XFAIL)\b"
    r"|(?<=\.\.\. )ok$|(?<=level=)\w+"
)
_STAMP = re.compile(r".{0,40}?(?:\d\d:\d\d:\d\d|\d{4}-\d\d-\d\d)|\[ *\d+\.\d+\]")
_FRAME = re.compile(
    r"""\s+(?:File ".*", line \d+|at \S.*[:(].*|\S+\.go:\d+.*)|Traceback \(|E  |\S+:\d+: in """
)
_CONTINUES = re.compile(r"\s|at \S+\(|Caused by|\.\.\. \d+ more")
_VARIABLE = re.compile(r"\d(?:[\w.:-]|,\d)*")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ENDING_UNITS = 2
_ONE_UNIT_CHARS = 400
_DISTINCT_ERRORS = 3


def read(source: Source) -> Document | None:
    marked = source.share(lambda line: _STAMP.match(line) or _STATUS.search(_COLOUR.sub("", line)))
    if marked + 2 * source.share(_FRAME.match) < 0.3 and "= test session starts =" not in source.text[:500]:
        return None
    lines = [_COLOUR.sub("", line) for line in source.lines] if "\x1b" in source.text else source.lines
    document = Document(f"log, {counted(len(lines), 'line')}", _LAYOUT)
    patterns, statuses, errors = Counter[str](), Counter[str](), Counter[str]()
    # What each pattern was found to be: its status, and whether it is an error.
    verdicts: dict[str, tuple[str, bool]] = {}
    for start, end in _events(lines):
        pattern = _VARIABLE.sub("#", lines[start][:200])
        if pattern not in verdicts:
            status = _STATUS.search(pattern)
            benign = status is not None and status[0].startswith(("PASS", "ok", "SKIP"))
            verdicts[pattern] = status[0] if status else "", not benign and bool(SEVERE.search(pattern))
        patterns[pattern] += 1
        status_name, is_error = verdicts[pattern]
        statuses[status_name] += 1
        if is_error:
            errors[pattern] += 1
        # The first of a kind says the most.
        prior = (1.5 if is_error else 0.0) - (0.0 if patterns[pattern] == 1 else 1.0 if is_error else 0.3)
        first = len(document.units)
        if end - start > 1 and sum(map(len, lines[start:end])) <= _ONE_UNIT_CHARS:
            add_block(document, lines[start:end], start + 1, max_chars=2 * _ONE_UNIT_CHARS, prior=prior)
        else:
            heading = add_line(document, lines[start], start + 1, prior=prior)
            if end - start > 1:
                add_block(
                    document, lines[start + 1 : end], start + 2, heading, max_chars=240, prior=prior / 3
                )
                # Python names the cause at the end of a trace, and Java at its start.
                document.units[heading + 1].prior = document.units[-1].prior = prior
        if is_error and patterns[pattern] == 1 and len(errors) <= _DISTINCT_ERRORS:
            document.units[first].pinned = True
    for unit in document.units[-_ENDING_UNITS:] + document.units[:1]:
        unit.pinned = True
    document.summary = _summary(patterns, statuses, errors)
    return document


def _events(lines: list[str]) -> Iterator[tuple[int, int]]:
    start = None
    for at, line in enumerate(lines):
        if start is not None and line.strip() and _CONTINUES.match(line) and not _STAMP.match(line):
            continue
        # The line that names a Python exception ends its traceback.
        ends_trace = start is not None and lines[start].startswith("Traceback") and lines[at - 1][:1] == " "
        if ends_trace and line.strip():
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
