"""A table's rows as units and as records, however its cells were parted."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_kv.text import shorten
from agentmem_retriever.tables.cells import text_table
from agentmem_retriever.tables.summary import summarise
from agentmem_retriever.tables.table import Table, is_link
from agentmem_retriever.tables.totals import find_totals
from agentmem_retriever.units.document import NONE, TOOL_WORDS, Document, Layout, Unit
from agentmem_retriever.units.splitting import add_line, pieces
from agentmem_retriever.wording import counted

LAYOUT = Layout(gap="", number_every_line=False, neighbour_share=0.02)
# With more columns, nobody can count their way from the header to a cell, so each cell is named.
_WIDE_COLUMNS = 14
_LONG_CELL_CHARS = 90
_LINKS_CHARS = 60
_RUN_CHARS = 70
_FIRST_WORD = re.compile(r"[^\W\d_]{2,}")
_MAX_ODD_ROWS = 3


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]


def lines_named(numbers: Sequence[int]) -> str:
    return "line " + ", ".join(map(str, numbers[:4])) + (", …" if len(numbers) > 4 else "")


class RowWriter:
    def __init__(self, document: Document, header_line: int, names: Sequence[str], separator: str) -> None:
        self._document, self._names, self._separator = document, names, separator
        self._wide = len(names) > _WIDE_COLUMNS
        self._top = NONE if self._wide else add_line(document, self._joined(names), header_line)
        # The rows that the next one may stand under, each with the depth of its label.
        self._above: list[tuple[int, int]] = []
        self._records: list[Row] = []
        self._record_units: list[int] = []
        self._other_lines: list[int] = []
        # The units of the remarks since the last row.
        self._closing: list[int] = []

    def add(self, row: Row, depth: int | None = None, *, is_record: bool = True) -> None:
        """`depth` is given where rows are indented under others."""
        while self._above and (depth is None or self._above[-1][0] >= depth):
            self._above.pop()
        self._closing.clear()
        parent = self._above[-1][1] if self._above else self._top
        unit = self._add_wide(row, parent) if self._wide else self._add_narrow(row, parent)
        if depth is not None:
            self._above.append((depth, unit))
        if is_record:
            self._records.append(row)
            self._record_units.append(unit)
        else:
            self._other_lines.append(row.line)

    def add_remark(self, row: Row) -> None:
        self._above.clear()
        self._other_lines.append(row.line)
        self._closing.append(
            add_line(self._document, " ".join(" ".join(row.cells).split()), row.line, self._top)
        )

    def finish(self, kind: str, *, decimal_comma: bool = False) -> Document | None:
        document = self._document
        totals = find_totals([row.cells for row in self._records], decimal_comma=decimal_comma)
        kept = [at for at in range(len(self._records)) if at not in totals]
        if others := sorted(self._other_lines + [self._records[at].line for at in totals]):
            document.notes.append(
                f"Headings, totals and notes are not counted as rows ({lines_named(others)})."
            )
        table = text_table(
            "rows", self._names, [self._records[at].cells for at in kept], decimal_comma=decimal_comma
        )
        # What follows the last row may be the tool's verdict, such as "Query cancelled".
        for unit in self._closing[-2:]:
            if len(document.units[unit].text) <= 2 * _LONG_CELL_CHARS:
                document.units[unit].must_show = TOOL_WORDS
        for row in _odd_rows(table):
            document.units[self._record_units[kept[row]]].pinned = True
        document.shape = f"{kind}, {counted(len(kept), 'row')}"
        document.notes += table.assumptions
        document.summary, document.tables, document.value = summarise([table]), lambda: [table], table.records
        return document if kept else None

    def _add_narrow(self, row: Row, parent: int) -> int:
        text = self._joined(row.cells)
        links = list(filter(is_link, row.cells)) if "://" in text else []
        if len(text) <= 2 * _LONG_CELL_CHARS and sum(map(len, links)) <= _LINKS_CHARS:
            return self._document.add(Unit(text, parent, row.line))
        # Long cells and links stand under the row, and are shown only if they are wanted.
        apart = [len(cell) > _LONG_CELL_CHARS or cell in links for cell in row.cells]
        short = ["…" if is_apart else cell for cell, is_apart in zip(row.cells, apart, strict=True)]
        unit = self._document.add(Unit(self._joined(short), parent, row.line))
        for name, cell, is_apart in zip(self._names, row.cells, apart, strict=False):
            if is_apart:
                self._add_apart(name, cell, unit, -2.5 if cell in links[1:] else -0.5)
        return unit

    def _add_apart(self, name: str, cell: str, row: int, prior: float) -> None:
        self._document.units += [
            Unit(piece, row, place=f" {name}: ", keywords=name if is_link(cell) else "", prior=prior)
            for piece in pieces(cell)
        ]

    def _add_wide(self, row: Row, parent: int) -> int:
        named = list(zip(self._names, row.cells, strict=False))
        filled = [(name, cell) for name, cell in named if cell and not is_link(cell)]
        # The row goes by its first cell, and by its first one with words if that is another.
        worded = next((at for at, (_, cell) in enumerate(filled[:5]) if cell[:2].isalpha()), 0)
        naming = [at for at in sorted({0, worded}) if at < len(filled) and len(filled[at][1]) <= 200]
        title = "; ".join(f"{filled[at][0]}: {filled[at][1]}" for at in naming)
        unit = self._document.add(Unit(title or "…", parent, row.line))
        cells, run = self._document.add(Unit("", unit)), ""
        for at, (name, cell) in enumerate(filled):
            if at not in naming:
                run += f"{'; ' if run else ''}{shorten(name, 60)}: {cell}"
            if run and (len(run) >= _RUN_CHARS or at == len(filled) - 1):
                self._document.units += [Unit(piece, cells, place=" ") for piece in pieces(run)]
                run = ""
        for at, (name, cell) in enumerate(pair for pair in named if is_link(pair[1])):
            self._add_apart(name, cell, unit, -2.5 if at else -0.5)
        return unit

    def _joined(self, cells: Sequence[str]) -> str:
        text = self._separator.join(cells)
        if text.count(self._separator) < len(cells):
            return text
        quoted = (
            '"{}"'.format(cell.replace('"', '""')) if self._separator in cell else cell for cell in cells
        )
        return self._separator.join(quoted)


def _odd_rows(table: Table) -> list[int]:
    """The few rows that break a column's rule, such as the one container that is not "Up"."""
    odd: list[int] = []
    for column in table.columns[:_WIDE_COLUMNS]:
        if column.numeric or len(table) < 20 or len(set(map(_first_word, column.values[:50]))) > 3:
            continue
        words = {value: _first_word(value) for value in set(column.values)}
        counts = Counter(map(words.__getitem__, column.values))
        if rare := {word for word, count in counts.items() if word and count <= 2 and len(counts) <= 4}:
            odd += [row for row, value in enumerate(column.values) if words[value] in rare]
    return list(dict.fromkeys(odd))[:_MAX_ODD_ROWS]


def _first_word(value: str | None) -> str:
    found = _FIRST_WORD.match(value or "")
    return found[0] if found else ""
