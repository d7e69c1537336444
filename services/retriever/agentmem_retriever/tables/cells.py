"""Giving columns of text their types. A column is judged as a whole, never cell by cell."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest

from agentmem_retriever.tables.calendar import iso_dates
from agentmem_retriever.tables.table import Column, Table

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "<none>", "-", "--", "–", "—", ".."}
)
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d+)?(?:[eE][+-]?\d{1,2})?")
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−–])?(?:[$€£¥]|[A-Z]{3} )?\s?(?P<late_sign>-)?"
    r"(?P<digits>\d[\d.,'’ \u00a0\u202f]*?|[.,]\d+)(?P<power>[eE][+-]?\d{1,2})?"
    r"\s?(?:[%$€£¥]|EUR|USD|GBP|CHF)?(?P<last_sign>-)?(?(open)\))"
)
_SPACERS = str.maketrans("", "", "'’ \u00a0\u202f")
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?")
_SPACED = re.compile(r"\d{1,3}(?:['’ \u00a0\u202f]\d{3})+(?:[.,]\d+)?")
_LABEL = re.compile(r"(?:^|[\W_])(?:version|zip|postcode|phone|isbn|sku)(?:$|[\W_])", re.IGNORECASE)
_MIN_NUMERIC_SHARE = 0.9
_MAX_DIGITS = 18


def is_number(cell: str) -> bool:
    return len(cell) < 40 and bool(_DRESSED.fullmatch(cell))


def text_table(
    name: str, names: Sequence[str], rows: Sequence[Sequence[str]], *, decimal_comma: bool = False
) -> Table:
    """`decimal_comma` is the guess for where the cells themselves do not tell."""
    cells = list(zip_longest(*rows, fillvalue=""))[: len(names)]
    cells += [("",) * len(rows)] * (len(names) - len(cells))
    distinct = [set(each) for each in cells]
    votes = [_spelling(each) for each in distinct]
    known = {vote for vote in votes if vote in ("point", "comma")}
    usual = known == {"comma"} if len(known) == 1 else decimal_comma
    columns, assumptions = [], []
    for title, values, spellings, vote in zip(names, cells, distinct, votes, strict=True):
        comma = vote == "comma" or (vote != "point" and usual)
        column = typed_column(title, values, spellings, comma=comma)
        if column.numeric and vote not in ("point", "comma", "") and len(known) != 1:
            if (read := _number(vote, comma)) is not None and str(read) != vote:
                assumptions.append(f"A number such as {vote} is read as {read}.")
        elif not column.numeric and (dates := iso_dates(spellings - _MISSING)):
            column.values = [dates.iso.get(cell) for cell in values]
            assumptions += [dates.assumption] if dates.assumption else []
        columns.append(column)
    kinds = {each.split(" such as ")[0]: each for each in reversed(assumptions)}
    return Table(name, columns, assumptions=list(kinds.values()))


def typed_column(
    name: str, cells: Sequence[str], spellings: Collection[str], *, comma: bool = False
) -> Column:
    """Numbers if nearly all cells are, and none would lose its spelling as an id."""
    numbers: dict[str, int | float | None] = {}
    strays, filled = 0, 0
    allowed = max(1, len(spellings) * (1 - _MIN_NUMERIC_SHARE)) if not _LABEL.search(name) else -1
    for cell in spellings:
        if cell.lower() in _MISSING:
            numbers[cell] = None
        elif (number := _number(cell, comma)) is not None:
            numbers[cell] = number
            filled += 1
        else:
            strays += len(spellings) if cell.isdigit() else 1
        if strays > allowed:
            break
    if strays > allowed or filled < max(1, strays * 5):
        return Column(name, [cell or None for cell in cells])
    return Column(name, [numbers.get(cell, cell) for cell in cells], numeric=True)


def _spelling(cells: Collection[str]) -> str:
    """ "point" or "comma" if a cell shows which marks decimals, else an ambiguous cell, else nothing."""
    ambiguous = ""
    for cell in cells:
        if ("." in cell or "," in cell) and len(cell) < 40 and (found := _DRESSED.fullmatch(cell)):
            digits = found["digits"].translate(_SPACERS)
            point, comma = _WITH_POINT.fullmatch(digits), _WITH_COMMA.fullmatch(digits)
            if bool(point) != bool(comma):
                return "point" if point else "comma"
            if point and (not ambiguous or cell < ambiguous):
                ambiguous = cell
    return ambiguous


def _number(cell: str, comma: bool) -> int | float | None:
    if _PLAIN.fullmatch(cell) and not (comma and "." in cell):
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    found = _DRESSED.fullmatch(cell) if len(cell) < 40 else None
    if not found:
        return None
    digits = found["digits"].translate(_SPACERS)
    if digits != found["digits"] and not _SPACED.fullmatch(found["digits"]):
        return None
    if not (_WITH_COMMA if comma else _WITH_POINT).fullmatch(digits):
        return None
    digits = digits.replace(".", "").replace(",", ".") if comma else digits.replace(",", "")
    whole = digits.partition(".")[0]
    if (
        len(whole) > _MAX_DIGITS
        or (len(whole) > 1 and whole[0] == "0")
        or (found["sign"] == "+" and len(whole) > 8)
    ):
        return None
    sign = (
        -1
        if found["open"] or found["late_sign"] or found["last_sign"] or found["sign"] not in (None, "+")
        else 1
    )
    return sign * (
        int(digits) if digits.isdigit() and not found["power"] else float(digits + (found["power"] or ""))
    )
