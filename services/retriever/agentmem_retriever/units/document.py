"""An original, parsed into a tree of small units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from agentmem_kv.references import GAP
from agentmem_kv.text import encode, split_lines
from agentmem_retriever.tables.table import Table

NONE = -1
# A long text inside a record must not crowd out the record's short fields.
_ASIDE_PRIOR = -1.5


@dataclass(slots=True)
class Unit:
    """What is ranked and shown as one. A unit with neither text nor place only groups its children."""

    text: str
    # Its descendants follow it directly, and are shown under it.
    parent: int = NONE
    # The number of its first line, or 0 where lines are not numbered.
    line: int = 0
    # Shown before the text, but not searched.
    place: str = ""
    # Searched, but not shown.
    keywords: str = ""
    # The log odds that it is wanted, whatever the question.
    prior: float = 0.0
    # Shown whatever the question, while there is room.
    pinned: bool = False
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


class Source:
    """Text to be parsed. `depth` counts the strings of other documents that it lies in."""

    def __init__(self, text: str, read: Callable[["Source"], "Document"], depth: int = 0) -> None:
        self.text = text.removeprefix("\ufeff")
        self.depth = depth
        self._read = read

    @cached_property
    def lines(self) -> list[str]:
        return [line.rstrip("\r\n") for line in split_lines(self.text)]

    @cached_property
    def sample(self) -> list[str]:
        """Filled lines from the start, the middle and the end, cut short: enough to tell the format."""
        lines, middle = self.lines, len(self.lines) // 2
        chosen = lines if len(lines) <= 400 else lines[:200] + lines[middle - 50 : middle + 50] + lines[-100:]
        return [line[:400] for line in chosen if line.strip()]

    def share(self, test: Callable[[str], object]) -> float:
        return sum(1 for line in self.sample if test(line)) / max(len(self.sample), 1)

    def read_inner(self, text: str) -> "Document":
        return self._read(Source(text, self._read, self.depth + 1))


@dataclass
class Document:
    # What it is and how much of it there is, such as "CSV, 8759 rows".
    shape: str
    layout: Layout = field(default_factory=Layout)
    units: list[Unit] = field(default_factory=list)
    # What the reader had to assume. Always shown.
    notes: list[str] = field(default_factory=list)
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
                prior=unit.prior if numbered else unit.prior + _ASIDE_PRIOR,
            )
            for unit in inner.units
        ]


def bulk(text: str) -> int:
    """A length that grows as tokens do. A Chinese character takes as many as several Latin letters."""
    return len(text) if text.isascii() else 2 * len(encode(text)) - len(text)
