"""Giving columns of text their types. A column is judged as a whole, never cell by cell."""

import re
from collections.abc import Collection, Sequence
from datetime import date, timedelta
from itertools import zip_longest

from agentmem_kv.text import shorten
from agentmem_retriever.tables.calendar import iso_dates
from agentmem_retriever.tables.numbers import decimal_mark, read_number, read_size
from agentmem_retriever.tables.table import Column, Table

_MISSING = frozenset({"", *"na n/a n.a. #n/a nan null none <none> - -- – — .. ...".split()})
_LABEL = re.compile(r"(?:^|[\W_])(?:version|zip|postcode|phone|isbn|sku)(?:$|[\W_])", re.IGNORECASE)
_ID = re.compile(r"(?:^|[\W_])(?:id|code|key|ref|no|section|release|rev|ver)(?:$|[\W_])", re.IGNORECASE)
_DATE_NAME = re.compile(r"(?:^|[\W_])(?:date|datum)(?:$|[\W_])", re.IGNORECASE)
_CODE = re.compile(r"[\w.-]*\d[\w.-]*")
_MAX_STRAY_SHARE = 0.1
# A spreadsheet counts days from here. The range is 1954 to 2064.
_SERIAL_START, _SERIALS = date(1899, 12, 30), range(20_000, 60_000)


def text_table(
    name: str, names: Sequence[str], rows: Sequence[Sequence[str]], *, decimal_comma: bool = False
) -> Table:
    """`decimal_comma` is the guess for where the cells themselves do not tell."""
    cells = list(zip_longest(*rows, fillvalue=""))[: len(names)]
    cells += [("",) * len(rows)] * (len(names) - len(cells))
    distinct = [set(each) for each in cells]
    votes = [decimal_mark(each) for each in distinct]
    known = {vote for vote in votes if vote in ("point", "comma")}
    usual = known == {"comma"} if len(known) == 1 else decimal_comma
    columns, extras, assumptions = [], [], []
    for title, values, spellings, vote in zip(names, cells, distinct, votes, strict=True):
        comma = vote == "comma" or (vote != "point" and usual)
        column = number_column(title, values, spellings, comma=comma) or _text_column(title, values)
        if column.numeric and vote not in ("point", "comma", "") and len(known) != 1:
            if (read := read_number(vote, comma)) is not None and str(read) != vote:
                assumptions.append(f"A number such as {vote} is read as {read}.")
        elif not column.numeric and (dates := iso_dates(spellings - _MISSING)):
            column.values = [dates.iso.get(cell) for cell in values]
            assumptions += [dates.assumption] if dates.assumption else []
        if (
            _DATE_NAME.search(title)
            and column.numeric
            and all(each in _SERIALS for each in column.values if each)
        ):
            column = Column(title, [each and str(_SERIAL_START + timedelta(each)) for each in column.values])
            assumptions.append(
                f"A day number such as {max(spellings - _MISSING)} is read as a spreadsheet's date."
            )
        column.spelled = values
        columns.append(column)
        extras += companions(column, values, spellings, assumptions)
    kinds = {each.split(" such as ")[0]: each for each in reversed(assumptions)}
    return Table(name, columns + extras, assumptions=list(kinds.values()))


def _text_column(name: str, cells: Sequence[str]) -> Column:
    return Column(name, [cell.replace("\u00a0", " ") or None for cell in cells])


def number_column(
    name: str, cells: Sequence[str], spellings: Collection[str], *, comma: bool = False
) -> Column | None:
    """None unless nearly all cells are numbers, and none would lose its spelling as an id."""
    if _LABEL.search(name) or (_ID.search(name) and any("." in cell for cell in spellings)):
        return None
    numbers: dict[str, int | float] = {}
    strays = 0
    for cell in spellings:
        if (number := read_number(cell, comma)) is not None:
            numbers[cell] = number
        elif cell.lower() not in _MISSING:
            strays += 1
            if strays > max(1, len(spellings) * _MAX_STRAY_SHARE) or _CODE.fullmatch(cell):
                return None
    if len(numbers) < max(1, strays * 5):
        return None
    return Column(name, [numbers.get(cell) for cell in cells], numeric=True)


def companions(
    column: Column, cells: Sequence[str], spellings: Collection[str], assumptions: list[str]
) -> list[Column]:
    """Further columns for what SQL would compare wrongly: words among numbers, and sizes such as 1.8T."""
    if column.numeric:
        # SQLite ranks any text above every number.
        unread = {cell for cell, value in zip(cells, column.values, strict=True) if value is None}
        if strays := {cell for cell in unread if cell.lower() not in _MISSING}:
            example = shorten(min(strays), 30)
            assumptions.append(
                f'A cell such as "{example}" is NULL in {column.name}, and kept in {column.name}_text.'
            )
        # Beside blank cells, a mark such as NA says something that NULL does not.
        if strays or ("" in unread and len(unread) > 1):
            return [
                Column(f"{column.name}_text", [cell if cell and cell in unread else None for cell in cells])
            ]
        return []
    sizes = {}
    for cell in spellings:
        if cell.lower() not in _MISSING:
            if (size := read_size(cell)) is None:
                return []
            sizes[cell] = size
    if not any(cell[-1].isalpha() for cell in sizes):
        return []
    return [Column(f"{column.name}_bytes", [sizes.get(cell) for cell in cells], numeric=True)]
