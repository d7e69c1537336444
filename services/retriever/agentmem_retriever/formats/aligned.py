"""Tables whose columns are lined up with spaces, as command-line tools print them."""

import re
from itertools import pairwise

import numpy as np

from agentmem_retriever.document import Document, Source, counted
from agentmem_retriever.formats.rows import LAYOUT, Row, RowWriter
from agentmem_retriever.formats.splitting import add_line
from agentmem_retriever.tables.cells import text_table
from agentmem_retriever.tables.summary import summarise

_WORD = re.compile(r"\S+")
_NAME = re.compile(r"[%#(]?[^\W\d][\w%/().:#\[\]-]*|[#%]|\(\w+\)|\d[\w-]*[a-zA-Z][\w-]*")
_RULE = re.compile(r"[\s=+─-]+")
_MAX_PREAMBLE_LINES = 10
_SAMPLE_ROWS = 300
_MIN_COLUMNS = 3


def read(source: Source) -> Document | None:
    lines = source.lines
    for top, header in enumerate(lines[:_MAX_PREAMBLE_LINES]):
        words = header[:2000].split()
        if len(words) < _MIN_COLUMNS or "  " not in header.strip() or not all(map(_NAME.fullmatch, words)):
            continue
        rows = [line for line in lines[top + 1 : top + _SAMPLE_ROWS] if _is_row(line, len(words))]
        if len(rows) >= max(4, min(len(lines) - top, _SAMPLE_ROWS) * 0.6) and (cuts := _cuts(header, rows)):
            return _document(lines, top, cuts)
    return None


def _is_row(line: str, columns: int) -> bool:
    return len(line.split(maxsplit=columns)) >= max(2, columns // 2) and not _RULE.fullmatch(line)


def _cuts(header: str, rows: list[str]) -> list[int] | None:
    """Where each column starts: between two of the header's words, at a place that all rows leave blank."""
    width = len(header) + 1
    grid = np.array([[char == " " for char in row[:width].ljust(width)] for row in rows])
    blank = grid.mean(axis=0)
    cuts, wide_gaps, missed = [0], 0, 0
    for left, right in pairwise(_WORD.finditer(header)):
        gap = blank[left.end() : right.start()]
        best = left.end() + len(gap) - 1 - int(np.argmax(gap[::-1]))
        wide_gaps += len(gap) > 1
        # "NOMINATED NODE" is one name if no row has anything under its second word alone.
        if blank[best] >= 0.9 and (len(gap) > 1 or blank[best + 1 : right.end()].min() < 0.5):
            cuts.append(best)
        else:
            missed += len(gap) > 1
    return cuts if len(cuts) >= _MIN_COLUMNS and missed <= wide_gaps // 4 else None


def _cells(line: str, cuts: list[int]) -> list[str]:
    cells, start, shift = [], 0, 0
    for cut in cuts[1:]:
        end = max(cut + shift, start)
        # A value that overflows its column pushes the rest of the row along.
        if 0 < end < len(line) and line[end] != " " and line[end - 1] != " ":
            space = line.find(" ", end)
            shift += (space if space >= 0 else len(line)) - end
            end = cut + shift
        cells.append(line[start:end].strip())
        start = end
    return [*cells, line[start:].strip()]


def _document(lines: list[str], top: int, cuts: list[int]) -> Document:
    document, names = Document("", LAYOUT), _cells(lines[top], cuts)
    for number, line in enumerate(lines[:top], 1):
        if line.strip():
            document.units[add_line(document, line, number)].pinned = top <= 3
    writer, records = RowWriter(document, Row(top + 1, names), names, " | "), []
    for number, line in enumerate(lines[top + 1 :], top + 2):
        cells = _cells(line, cuts)
        if sum(map(bool, cells)) >= max(2, len(cuts) // 2) and not _RULE.fullmatch(line) and cells != names:
            records.append(cells)
            writer.add(Row(number, cells))
        elif line.strip() and not _RULE.fullmatch(line):
            writer.add_remark(Row(number, [line]))
    table = text_table("rows", names, records)
    document.shape, document.notes = f"table, {counted(len(records), 'row')}", table.assumptions
    document.summary, document.tables, document.value = summarise([table]), lambda: [table], table.records
    return document
