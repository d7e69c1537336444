"""A result in which a tool has numbered the lines of a file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentmem_gateway.conversation.purpose import Purpose
from agentmem_kv.wrappers import unwrap

_NUMBERED = re.compile(r" *(\d{1,7})(\t|→|:| ?[|│])")
_ROWS_FILE = re.compile(r"\.(?:tsv|tab|dat|csv)$", re.IGNORECASE)
_MIN_RUN = 5
# It stands above a read that has lost numbers. Without it, a small model garbles the lines that it quotes.
THINNED = "[Only some lines show their number.]\n"


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    # Both are empty for a line that the tool did not number.
    number: int = 0
    separator: str = ""


def has_numbers(result: str, purpose: Purpose) -> bool:
    """Whether numbers at the starts of its lines are the tool's, and not the first column of some data."""
    if purpose.numbered is not None:
        return purpose.numbered
    if re.search(r"^(?:(?=[ \d]{6}\t) +\d+\t| *\d+→)", result[:2000], re.MULTILINE):
        return True  # Data seldom has the padding of `cat -n`, or an arrow.
    if not purpose.reads or any(map(_ROWS_FILE.search, purpose.reads)):
        return False
    found = unwrap(result)
    return bool(found and found.numbers and (purpose.skips or found.numbers[0] == 1))


def read_lines(result: str) -> list[Line]:
    """One entry for each line of the result. Only a run of consecutive numbers counts as numbering."""
    texts = result.split("\n")
    labels, lines = [*map(_NUMBERED.match, texts)], [*map(Line, texts)]
    for run in _runs(labels):
        rests = [label.string[label.end() :] for label in run.values()]
        separator = next(iter(run.values()))[2]
        # "12: text" has a space in its separator, which an empty line may lack.
        is_spaced = separator not in "\t→" and all(rest[:1] in ("", " ", "\r") for rest in rests)
        for (at, label), rest in zip(run.items(), rests, strict=True):
            text = rest.removeprefix(" ") if is_spaced else rest
            lines[at] = Line(text, int(label[1]), separator + " " * is_spaced)
    return lines


def _runs(labels: list[re.Match[str] | None]) -> Iterator[dict[int, re.Match[str]]]:
    run: dict[int, re.Match[str]] = {}
    for at, label in enumerate([*labels, None]):
        last = run.get(at - 1)
        if not (label and last and int(label[1]) == int(last[1]) + 1 and label[2] == last[2]):
            if len(run) >= _MIN_RUN:
                yield run
            run = {}
        if label and int(label[1]):
            run[at] = label
