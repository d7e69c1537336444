"""An original, parsed into a tree of small units."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentmem_kv.lazy import lazy
from agentmem_kv.references import GAP
from agentmem_kv.text import encode, split_lines
from agentmem_retriever.tables.table import Table
from agentmem_retriever.units.terminal import settled

NONE = -1
# A group with more members is a list or a text, and not one record.
RECORD_LINES = 40
# A long text inside a record must not crowd out the record's short fields.
_ASIDE_PRIOR = -1.5
# Values of `Unit.must_show`: for a tool's own first and last words, and for its first failure.
TOOL_WORDS = 30.0
FAILURE = 20.0


@dataclass(slots=True)
class Unit:
    """What is ranked and shown as one. A unit with neither text nor place only groups its children."""

    text: str
    # Its descendants follow it directly, and are shown under it.
    parent: int = NONE
    # Which of the text's lines it starts in, counting from 1. 0 where lines are not numbered.
    line: int = 0
    # Shown before the text, but not searched.
    place: str = ""
    # Searched, but not shown.
    keywords: str = ""
    # The log odds that it is wanted, whatever the question.
    prior: float = 0.0
    # Shown whatever the question, while there is room.
    pinned: bool = False
    # Above 0 if it is part of the result's verdict. These units are shown first, the highest first.
    must_show: float = 0.0
    speaker: str = ""
    # A later unit that names this one, and is shown whenever this one is.
    companion: int = NONE

    @property
    def silent(self) -> bool:
        return not (self.text or self.place)


@dataclass(frozen=True)
class Layout:
    """How one kind of content is best excerpted."""

    # The line that stands where units are left out. Empty where places make that plain.
    gap: str = GAP
    number_every_line: bool = True
    # How many of a unit's nearest ancestors are shown with it.
    context_depth: int = 4
    # How much of a match reaches the units around it.
    neighbour_share: float = 0.15
    # 1 packs by relevance per token; 0 ignores length, and so keeps passages whole.
    thrift: float = 0.5
    # The share of the budget that is filled even when nothing matches.
    overview_share: float = 0.5
    # The share of the budget that the verdict may take before any evidence.
    verdict_share: float = 0.3
    # The share that the summary may take beside evidence.
    summary_share: float = 0.14


@dataclass
class Source:
    """Text to be parsed."""

    text: str
    read: Callable[["Source"], "Document"]
    # Where the text is part of a file: the number of its first line, or of each line.
    first_line: int = 1
    numbers: Sequence[int] | None = None
    # How many other documents it lies in, and whether a tool's words and numbers have been taken off.
    depth: int = 0
    is_unwrapped: bool = False

    def __post_init__(self) -> None:
        self.text = self.text.removeprefix("\ufeff")

    @lazy
    def lines(self) -> list[str]:
        lines = [line.rstrip("\r\n") for line in split_lines(self.text)]
        return list(map(settled, lines)) if "\x1b" in self.text or "\r" in self.text else lines

    def number(self, index: int) -> int:
        return self.numbers[index] if self.numbers else self.first_line + index

    @lazy
    def sample(self) -> list[str]:
        """Filled lines from the start, the middle and the end, cut short: enough to tell the format."""
        lines, middle = self.lines, len(self.lines) // 2
        chosen = lines if len(lines) <= 400 else lines[:200] + lines[middle - 50 : middle + 50] + lines[-100:]
        return [line[:400] for line in chosen if line.strip()]

    def share(self, test: Callable[[str], object]) -> float:
        return sum(1 for line in self.sample if test(line)) / max(len(self.sample), 1)

    def read_inner(self, text: str) -> "Document":
        return self.read(Source(text, self.read, self.first_line, depth=self.depth + 1))

    def read_unwrapped(self, text: str, numbers: Sequence[int] | None) -> "Document":
        return self.read(replace(self, text=text, numbers=numbers, is_unwrapped=True))


@dataclass
class Document:
    # What it is and how much of it there is, such as "CSV, 8759 rows".
    shape: str
    layout: Layout = field(default_factory=Layout)
    units: list[Unit] = field(default_factory=list)
    # What the reader had to assume. Always shown.
    notes: list[str] = field(default_factory=list)
    # The tool's own notices that it left part of its output out. Always shown.
    cuts: list[str] = field(default_factory=list)
    # Facts about the whole, most useful first. Shown as far as there is room.
    summary: list[str] = field(default_factory=list)
    # These are made on demand. `value` is what JSON Pointers address; the first table is `data`.
    value: Callable[[], Any] | None = None
    tables: Callable[[], list[Table]] | None = None
    # The whole content in fewer tokens.
    compact: Callable[[], str] | None = None
    # Whether the original ends inside its value.
    partial: bool = False
    # Where the original only wraps a text, that text. Line numbers are then its own.
    payload: str | None = None
    # The payload's line numbers, if the tool gave them.
    numbers: Sequence[int] | None = None
    # For `grep`: the lines of the original that are not in the payload, and the text of a page.
    beside: Callable[[], list[str]] = list
    readable: list[str] | None = None
    # What kind of working material it is, such as "source code". Empty for data.
    material: str = ""
    # Whether it is mostly running text, as instructions and reports are.
    is_text: bool = False

    def add(self, unit: Unit) -> int:
        self.units.append(unit)
        return len(self.units) - 1

    def graft(self, inner: "Document", parent: int, *, numbered: bool) -> None:
        offset = len(self.units)
        self.units += [
            replace(
                unit,
                parent=parent if unit.parent == NONE else unit.parent + offset,
                companion=NONE if unit.companion == NONE else unit.companion + offset,
                line=unit.line if numbered else 0,
                pinned=unit.pinned and numbered,
                must_show=unit.must_show if numbered else unit.must_show / 2,
                prior=unit.prior if numbered else unit.prior + _ASIDE_PRIOR,
            )
            for unit in inner.units
        ]


def bulk(text: str) -> int:
    """A length that grows as tokens do. A Chinese character takes as many as several Latin letters."""
    return len(text) if text.isascii() else 2 * len(encode(text)) - len(text)
