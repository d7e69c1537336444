"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Collection

PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?")
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+−–])?(?:[$€£¥]|(?:EUR|USD|GBP|CHF) )?\s?(?P<late_sign>-)?"
    r"(?P<digits>[0-9][0-9.,'’ ]*?|[.,][0-9]+)(?P<power>[eE][+-]?[0-9]{1,2})?"
    r"\s?(?:[%$€£¥]|EUR|USD|GBP|CHF)?(?P<last_sign>-)?(?(open)\))"
)
_SPACERS = str.maketrans("", "", "'’ ")
_WITH_POINT = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d+)?")
_WITH_COMMA = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?")
_SPACED = re.compile(r"\d{1,3}(?:['’ ]\d{3})+(?:[.,]\d+)?")
_SIZE = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,3})?) ?(?:([kKMGTP])(i?B?)|B)?")
_MAX_CHARS = 40
_MAX_DIGITS = 18


def _dressed(cell: str) -> re.Match[str] | None:
    if len(cell) > _MAX_CHARS:
        return None
    # This makes wide digits and no-break spaces ordinary. It would also turn a footnote's ² into a digit.
    return _DRESSED.fullmatch(
        cell
        if cell.isascii() or not {*cell}.isdisjoint("⁰¹²³⁴⁵⁶⁷⁸⁹")
        else unicodedata.normalize("NFKC", cell)
    )


def is_number(cell: str) -> bool:
    return bool(_dressed(cell))


def decimal_mark(cells: Collection[str]) -> str:
    """Gives "point" or "comma" if a cell shows which marks decimals, else an ambiguous cell, else nothing."""
    ambiguous = ""
    for cell in cells:
        if ("." in cell or "," in cell) and (found := _dressed(cell)):
            digits = found["digits"].translate(_SPACERS)
            point, comma = _WITH_POINT.fullmatch(digits), _WITH_COMMA.fullmatch(digits)
            if bool(point) != bool(comma):
                return "point" if point else "comma"
            if point and (not ambiguous or cell < ambiguous):
                ambiguous = cell
    return ambiguous


def read_number(cell: str, comma: bool) -> int | float | None:
    """None also for what is more likely an id: leading zeros, too many digits, a phone number."""
    if PLAIN.fullmatch(cell) and not (comma and "." in cell):
        return int(cell) if cell.lstrip("-").isdigit() else float(cell)
    if not (found := _dressed(cell)):
        return None
    digits = found["digits"].translate(_SPACERS)
    if digits != found["digits"] and not _SPACED.fullmatch(found["digits"]):
        return None
    if not (_WITH_COMMA if comma else _WITH_POINT).fullmatch(digits):
        return None
    digits = digits.replace(".", "").replace(",", ".") if comma else digits.replace(",", "")
    whole = digits.partition(".")[0]
    if len(whole) > (8 if found["sign"] == "+" else _MAX_DIGITS) or (len(whole) > 1 and whole[0] == "0"):
        return None
    negative = found["open"] or found["late_sign"] or found["last_sign"] or found["sign"] not in (None, "+")
    number = (
        int(digits) if digits.isdigit() and not found["power"] else float(digits + (found["power"] or ""))
    )
    return -number if negative else number


def read_size(cell: str) -> float | None:
    """In bytes. As `df` and Docker write them, G and GiB count in 1024s and GB in 1000s."""
    found = _SIZE.fullmatch(cell)
    if not found:
        return None
    power = "KMGTP".index(found[2].upper()) + 1 if found[2] else 0
    return float(round(float(found[1]) * (1000 if found[3] == "B" else 1024) ** power))
