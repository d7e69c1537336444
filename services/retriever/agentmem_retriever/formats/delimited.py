"""CSV and TSV, also as spreadsheets and people save them: with titles, blank rows and footnotes."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, zip_longest

from agentmem_retriever.tables.numbers import is_number
from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.rows import LAYOUT, Row, RowWriter, lines_named
from agentmem_retriever.units.splitting import add_line

_KINDS = {"\t": "TSV", ";": "CSV with semicolons", ",": "CSV", "|": "table with | between cells"}
_RULE = re.compile(r"[\s|+:=-]+")
_OPEN_BRACKET = re.compile(r"[:=-] (?:&\S{1,80} )?[\[{][^\]}]{0,200}$")
_SAMPLE_CHARS = 60_000
_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_MAX_CELL_LINES = 2

csv.field_size_limit(1 << 30)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    width: int
    fit: float


def read(source: Source) -> Document | None:
    dialects = [each for delimiter in _KINDS if (each := _try(source.text[:_SAMPLE_CHARS], delimiter))]
    if not dialects:
        return None
    # Decimal commas also part a line evenly, so another delimiter that fits is the real one.
    dialect = max(dialects, key=lambda each: (round(each.fit, 1), each.delimiter != ",", each.width))
    try:
        rows = _rows(source.text, dialect.delimiter)
    except csv.Error:
        return None
    return _document(rows, dialect)


def _rows(text: str, delimiter: str, limit: int | None = None) -> list[Row]:
    literal = delimiter == "|" or (delimiter == "\t" and not _quotes_cells(text))
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    rows, line = [], 1
    for cells in islice(reader, limit):
        cells = [cell.strip() for cell in cells]
        if any(cells) and not (delimiter == "|" and _RULE.fullmatch("".join(cells))):
            rows.append(Row(line, cells))
        line = reader.line_num + 1
    return rows


def _quotes_cells(text: str) -> bool:
    """Tab-separated text often holds quotes that mean nothing."""
    sample = text[:_SAMPLE_CHARS]
    return len(re.findall(r'(?:^|\t)"', sample, re.M)) == len(re.findall(r'"(?:\t|\r?$)', sample, re.M))


def _try(sample: str, delimiter: str) -> _Dialect | None:
    if sample.count(delimiter) < 4:
        return None
    try:
        rows = _rows(sample, delimiter, _SAMPLE_ROWS)
    except csv.Error:
        return None
    widths = Counter(len(row.cells) for row in rows if sum(map(bool, row.cells)) > 1)
    if not widths:
        return None
    width, count = widths.most_common(1)[0]
    # Titles and footnotes lie outside the run of even rows. Some programs drop a row's last empty cells.
    even = [at for at, row in enumerate(rows) if len(row.cells) == width]
    body = rows[even[0] : even[-1] + 1]
    fit = sum(1 if len(row.cells) == width else 0.6 * (width > len(row.cells) > 2) for row in body) / len(
        body
    )
    if count < 3 or fit < 0.85 or len(body) < len(rows) * 0.5 - 3:
        return None
    if (
        delimiter != "|"
        and sample.count(f"{delimiter} ") > sample.count(delimiter) * 0.6
        and not _is_tidy(body)
    ):
        return None  # Commas of sentences or of code.
    if all(_OPEN_BRACKET.search(row.cells[0]) for row in body[:3]):
        return None  # The commas of a list or a mapping on each line, as in YAML.
    if (width == 2 or delimiter == "|") and not all(len(cell) < 60 for cell in body[0].cells):
        return None
    if delimiter == "|" and not re.fullmatch(r"[^+]*[^\d\s+-][^+]*", body[0].cells[1]):
        return None  # What `git --stat` prints.
    if width == 2 and (
        body[0].cells[0][:1].isdigit() or not _has_names(body[0].cells) or "(" in body[0].cells[0][:-12]
    ):
        return None
    if delimiter == "|" and re.search(r"^#{1,6} \S.*\n(?:.*\n)*?#{1,6} \S", sample[:5000], re.M):
        return None
    if re.search(r"\d\d:\d\d:\d\d$", body[0].cells[0]) and re.match(r"\d{3}\b", body[0].cells[1]):
        return None  # A log with milliseconds after a comma.
    if all(re.match(r"\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ", row.cells[-1]) for row in body[:3]):
        return None  # A CI service's log, with the job and the step before each line.
    return _Dialect(delimiter, width, fit)


def _is_tidy(rows: list[Row]) -> bool:
    return _has_names(rows[0].cells) and all(len(cell) < 40 and "(" not in cell[:1] for cell in rows[0].cells)


def _has_names(cells: list[str]) -> bool:
    """Years and months name columns too."""
    filled = [cell for cell in cells if cell]
    numbers = [cell for cell in filled if is_number(cell) or re.match(r"\d{4}-\d\d-\d\d", cell)]
    return not numbers or (
        len(numbers) >= 2
        and all(re.match(r"(19|20)\d\d\b", cell) for cell in numbers)
        and len(numbers) >= len(filled) - 4
    )


def _document(rows: list[Row], dialect: _Dialect) -> Document | None:
    filled = [sum(map(bool, row.cells)) for row in rows[:_SAMPLE_ROWS]]
    usual = sorted(filled)[len(filled) * 3 // 4]
    top = next(
        (at for at, count in enumerate(filled[:_MAX_TITLE_ROWS]) if count >= max(2, usual * 0.6)), None
    )
    if top is None:
        return None
    # A title of several cells, such as "Exported, 2024-05-01", is followed by a fuller row of names.
    while (
        top + 1 < len(filled)
        and filled[top] < filled[top + 1] >= usual
        and _has_names(rows[top + 1].cells)
        and top < _MAX_TITLE_ROWS
        and (len(rows[top].cells) < dialect.width or not rows[top].cells[-1])
    ):
        top += 1
    document, header = Document("", LAYOUT), rows[top]
    for row in rows[:top]:
        title = add_line(document, " ".join(" ".join(row.cells).split()), row.line)
        document.units[title].pinned = top <= 3
    has_header = _has_names(header.cells)
    body = rows[top + has_header :]
    if not has_header:
        header = Row(0, [""] * dialect.width)
        document.notes.append("No header row was found, so the columns are numbered.")
    elif top:
        document.notes.append(f"Line {header.line} is taken as the header.")
    return _fill(document, header, body, dialect)


def _fill(document: Document, header: Row, body: list[Row], dialect: _Dialect) -> Document | None:
    width = max(len(header.cells), dialect.width)
    names = [" ".join(cell.split()) for cell in header.cells] + [""] * (width - len(header.cells))
    full = [row for row in body if len(row.cells) - row.cells.count("") > 1]
    stairs = _label_columns(names, body)
    used = [
        at for at in range(stairs, width) if names[at] or any(row.cells[at : at + 1] > [""] for row in full)
    ]
    names = ["label"] * bool(stairs) + [names[at] or f"column{at + 1}" for at in used]
    if len(names) < 2 or not full:
        return None
    writer = RowWriter(document, header.line, names, " | " if dialect.delimiter == "|" else dialect.delimiter)
    usual_keys = {_masked(row.cells[used[0]]) for row in full[:_SAMPLE_ROWS] if len(row.cells) > used[0]}
    # Many rows with one cell are sparse records, not headings.
    sparse = len(names) <= 3 or len(full) < len(body) * 0.8 - 10
    for at, row in enumerate(body):
        cells, depth = row.cells, None
        if stairs or len(used) != width or len(cells) != width:
            cells = cells + [""] * (width - len(cells))
            depth = next((n for n in range(stairs) if cells[n]), None)
            extra = [cell for cell in cells[width:] if cell]
            cells = [" ".join(filter(None, cells[:stairs]))] * bool(stairs) + [cells[n] for n in used] + extra
        inside = row.line <= full[-1].line
        if row.cells == header.cells or (at == 0 and _gives_units(row, full[1:20])):
            writer.add_remark(row)
        elif any(cells[1:]) or (stairs and inside):
            writer.add(Row(row.line, cells), depth, is_record=any(cells[1:]))
        elif (
            len(row.cells) == width
            and not stairs
            and ((sparse and inside) or _masked(cells[0]) in usual_keys)
        ):
            writer.add(Row(row.line, cells))
        else:
            writer.add_remark(row)
    document.notes += _irregularities(body, width)
    return writer.finish(_KINDS[dialect.delimiter], decimal_comma=dialect.delimiter == ";")


def _masked(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _gives_units(row: Row, later: list[Row]) -> bool:
    """A second header row, such as "kg" and "EUR", has words only over columns of numbers."""
    if len(later) < 3 or any(len(cell) > 12 or cell[:1].isdigit() for cell in row.cells):
        return False
    numeric = [
        all(is_number(each.cells[at]) for each in later if at < len(each.cells))
        for at in range(len(row.cells))
    ]
    bracketed = any(cell[:1] in ("(", "[") for cell in row.cells)
    over_numbers = [cell for cell, under in zip(row.cells, numeric, strict=True) if cell and under]
    return bool(over_numbers) and not any(map(is_number, over_numbers)) and (bracketed or not row.cells[0])


def _irregularities(body: list[Row], width: int) -> list[str]:
    notes = []
    if long := [row.line for row in body if any(row.cells[width:])]:
        notes.append(f"In rows with too many cells, columns may be shifted ({lines_named(long)}).")
    swallowing = [
        row.line
        for row, following in zip_longest(body, body[1:])
        if (following is None or following.line - row.line > _MAX_CELL_LINES)
        and len(row.cells) != width
        and any(cell.count("\n") > _MAX_CELL_LINES for cell in row.cells)
    ]
    if swallowing:
        notes.append(
            f"A quote that is never closed has made one cell of many lines ({lines_named(swallowing)})."
        )
    return notes


def _label_columns(names: list[str], body: list[Row]) -> int:
    """How many leading columns hold one label between them, indented by the choice of column."""
    unnamed = [at for at in range(1, min(len(names), 12)) if not names[at] and not any(names[1:at])]
    if not unnamed or not any(names):
        return 0
    count = unnamed[-1] + 1
    while count < len(names) and not any(row.cells[count : count + 1] > [""] for row in body):
        count += 1
    starts = Counter(
        tuple(at for at, cell in enumerate(row.cells[:count]) if cell) for row in body[:_SAMPLE_ROWS]
    )
    single = [each for each in starts if len(each) == 1]
    return count if len(single) > 1 and sum(starts[each] for each in single) > starts.total() * 0.9 else 0
