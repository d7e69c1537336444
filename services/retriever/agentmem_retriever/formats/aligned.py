"""Tables whose columns are lined up with spaces, as command-line tools print them."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.rows import LAYOUT, Row, RowWriter
from agentmem_retriever.units.splitting import add_line

_WORD = re.compile(r"\S+")
_NAME = re.compile(r"[%#(|]*/?[^\W\d][\w%/().:#+\[\]-]*|[#%]|\(\w+\)|\d[\w-]*[a-zA-Z][\w-]*|\.\.\.|\|\|/")
_RULE = re.compile(r"[\s=+─-]+")
_ELLIPSIS = re.compile(r"[\s.…]+")
_MAX_PREAMBLE_LINES = 10
_SAMPLE_ROWS = 300
_MIN_COLUMNS = 3


def read(source: Source) -> Document | None:
    lines = source.lines
    for top, header in enumerate(map(_even, lines[:_MAX_PREAMBLE_LINES])):
        words = header[:2000].split()
        if len(words) < _MIN_COLUMNS or "  " not in header.strip() or not all(map(_NAME.fullmatch, words)):
            continue
        rows = [_even(line) for line in lines[top + 1 : top + _SAMPLE_ROWS] if _is_row(line, len(words))]
        if len(rows) < max(4, min(len(lines) - top, _SAMPLE_ROWS) * 0.6):
            continue
        cuts = _cuts(header, rows)
        if _is_one_word_a_cell(header, rows, cuts):
            return _document(lines, top, partial(str.split, maxsplit=len(words) - 1))
        if cuts:
            return _document(lines, top, partial(_cells, cuts=cuts))
    return None


def _even(line: str) -> str:
    """One character for each place on the screen, as far as accents and odd spaces go."""
    return line if line.isascii() else unicodedata.normalize("NFC", line).replace("\u00a0", " ")


def _is_row(line: str, columns: int) -> bool:
    return len(line.split(maxsplit=columns)) >= max(2, columns // 2) and not _RULE.fullmatch(line)


def _cuts(header: str, rows: list[str]) -> list[int]:
    """Where each column starts: between two of the header's words, at a place that all rows leave blank."""
    width = len(header) + 1
    blank = np.array([[char == " " for char in row[:width].ljust(width)] for row in rows]).mean(axis=0)
    cuts, wide_gaps, missed = [0], 0, 0
    # A first column without a name, such as a data frame's index.
    margin = blank[: len(header) - len(header.lstrip())]
    if len(margin) > 1 and margin[0] < 0.5 and margin.max() >= 0.9:
        cuts.append(int(np.argmax(margin)))
    for left, right in pairwise(_WORD.finditer(header)):
        gap = blank[left.end() : right.start()]
        best = left.end() + len(gap) - 1 - int(np.argmax(gap[::-1]))
        wide_gaps += len(gap) > 1
        # "NOMINATED NODE" is one name if no row has anything under its second word alone.
        if blank[best] >= 0.9 and (len(gap) > 1 or blank[best + 1 : right.end()].min() < 0.5):
            cuts.append(best)
        else:
            missed += len(gap) > 1
    return cuts if len(cuts) >= _MIN_COLUMNS and missed <= wide_gaps // 4 else []


def _is_one_word_a_cell(header: str, rows: list[str], cuts: list[int]) -> bool:
    """As `ps` prints: values overflow their columns, but none before the last has a space or is empty."""
    count = len(header.split())
    split = [row.split(maxsplit=count - 1) for row in rows]
    if len(cuts) > count or any(len(cells) < count for cells in split):
        return False
    # A space inside a value would shift the rest of its row, and mix numbers with words.
    numeric = np.array([[cell[0].isdigit() for cell in cells[:-1]] for cells in split]).mean(axis=0)
    if (numeric == 1).sum() < 2 or numeric[-1] < 1:
        return False
    return len(cuts) < count or any("" in _cells(row, cuts) for row in rows)


def _cells(line: str, cuts: list[int]) -> list[str]:
    line, cells, start, shift = _even(line), [], 0, 0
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


def _document(lines: list[str], top: int, cells_of: Callable[[str], list[str]]) -> Document | None:
    document, header = Document("", LAYOUT), cells_of(lines[top])
    for number, line in enumerate(lines[:top], 1):
        if line.strip():
            document.units[add_line(document, line, number)].pinned = top <= 3
    writer = RowWriter(document, top + 1, [name or "row" for name in header], " | ")
    for at in range(top + 1, len(lines)):
        line = lines[at]
        if not line.strip() or _RULE.fullmatch(line):
            continue
        cells = cells_of(line)
        is_footer = at >= len(lines) - 3 and not lines[at - 1].strip() and "  " not in line.strip()
        if (
            sum(map(bool, cells)) < max(2, len(header) // 2)
            or cells == header
            or is_footer
            or _ELLIPSIS.fullmatch(line)
        ):
            writer.add_remark(Row(at + 1, [line]))
        else:
            writer.add(Row(at + 1, cells))
    return writer.finish("table")
