"""A program's output as a terminal would leave it."""

import re
from itertools import groupby

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What changes as a progress bar is redrawn: numbers with their units, the bar, and a spinner.
_PROGRESS = re.compile(r"\d[\d.,:]*\s?(?:[kKMGT]i?)?(?:B|it)?(?:/s|/it)?|[\W_]+")
_TROUBLE = re.compile(r"error|fail|warn|exception", re.IGNORECASE)
_MIN_REPEATS = 3


def settled(line: str) -> str:
    """Without colours. Each progress bar keeps its last state, and messages between its states stay."""
    if "\x1b" in line:
        line = _ESCAPE.sub("", line)
    if line.count("\r") < 2:
        return line
    states = filter(str.strip, line.split("\r"))
    return " ↵ ".join(list(run)[-1].strip() for _, run in groupby(states, key=_bar))


def _bar(state: str) -> str:
    """Equal for the states of one progress bar. A line that reports trouble is no progress bar."""
    return state if "%" not in state and _TROUBLE.search(state) else _PROGRESS.sub("", state)


def counted_repeats(lines: list[str]) -> str:
    """The whole text, with a line that repeats written once and counted."""
    written = []
    for line, run in groupby(lines):
        count = len(list(run))
        if count >= _MIN_REPEATS and line.strip():
            written.append(f"{line}\n[the line above stands {count} times in a row]")
        else:
            written += [line] * count
    return "\n".join(written)
