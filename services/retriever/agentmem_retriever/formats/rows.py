"""Units for the rows of a table, however its cells were parted."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_kv.text import shorten
from agentmem_retriever.document import NONE, Document, Layout, Unit
from agentmem_retriever.formats.splitting import add_line, pieces

LAYOUT = Layout(gap="", number_every_line=False, neighbour_share=0.02)
# With more columns, nobody can count their way from the header to a cell, so each cell is named.
_WIDE_COLUMNS = 14
_LONG_CELL_CHARS = 90
_RUN_CHARS = 70


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: list[str]


class RowWriter:
    def __init__(self, document: Document, header: Row, names: Sequence[str], separator: str) -> None:
        self._document, self._names, self._separator = document, names, separator
        self._wide = len(names) > _WIDE_COLUMNS
        self._top = NONE if self._wide else add_line(document, self._joined(names), header.line)
        # The rows that the next one may stand under, each with the depth of its label.
        self._above: list[tuple[int, int]] = []

    def add(self, row: Row, depth: int | None = None) -> None:
        """`depth` is given where rows are indented under others."""
        while self._above and (depth is None or self._above[-1][0] >= depth):
            self._above.pop()
        parent = self._above[-1][1] if self._above else self._top
        unit = self._add_wide(row, parent) if self._wide else self._add_narrow(row, parent)
        if depth is not None:
            self._above.append((depth, unit))

    def add_remark(self, row: Row) -> None:
        self._above.clear()
        add_line(self._document, " ".join(" ".join(row.cells).split()), row.line, self._top)

    def _add_narrow(self, row: Row, parent: int) -> int:
        text = self._joined(row.cells)
        if len(text) <= 2 * _LONG_CELL_CHARS:
            return self._document.add(Unit(text, parent, row.line))
        short = [cell if len(cell) <= _LONG_CELL_CHARS else "…" for cell in row.cells]
        unit = self._document.add(Unit(self._joined(short), parent, row.line))
        for name, cell in zip(self._names, row.cells, strict=False):
            if len(cell) > _LONG_CELL_CHARS:
                self._document.units += [
                    Unit(piece, unit, place=f" {name}: ", prior=-0.5) for piece in pieces(cell)
                ]
        return unit

    def _add_wide(self, row: Row, parent: int) -> int:
        filled = [(name, cell) for name, cell in zip(self._names, row.cells, strict=False) if cell]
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
        return unit

    def _joined(self, cells: Sequence[str]) -> str:
        text = self._separator.join(cells)
        if text.count(self._separator) < len(cells):
            return text
        quoted = (
            '"{}"'.format(cell.replace('"', '""')) if self._separator in cell else cell for cell in cells
        )
        return self._separator.join(quoted)
