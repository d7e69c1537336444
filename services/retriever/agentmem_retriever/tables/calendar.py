"""Columns of dates in local spellings, as ISO 8601, which is what SQL can compare."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from agentmem_retriever.dates import MONTH, month_number

_CLOCK = (
    r"(?:[T, ]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))? ?"
    r"(?P<half>[ap]m)?(?: ?(?:GMT|UTC|\+0000))?)?"
)
_SPELLINGS = [
    re.compile(each + _CLOCK, re.IGNORECASE)
    for each in (
        r"(?P<a>\d\d?)(?P<mark>[./-]) ?(?P<b>\d\d?)(?P=mark) ?"
        r"(?P<year>\d{4}|(?<=/)\d\d|(?<=\d\d\.\d\d\.)\d\d)",
        r"(?P<year>\d{4})[./年](?P<month>\d\d?)[./月](?P<day>\d\d?)日?",
        rf"(?:[a-z]{{3,9}}, )?(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
        rf"[ -](?P<name>{MONTH})\.?,?[ -](?P<year>\d{{4}}|\d\d)",
        rf"(?:[a-z]+day, )?(?P<name>{MONTH})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{{4}})",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Dates:
    iso: dict[str, str]
    assumption: str


def iso_dates(cells: Collection[str]) -> Dates | None:
    """None unless every cell is a date, and some are not in ISO form already."""
    parts = {}
    for cell in cells:
        if not _ISO.match(cell):
            found = next(filter(None, (each.fullmatch(cell) for each in _SPELLINGS)), None)
            if found is None:
                return None
            parts[cell] = found.groupdict()
    if not parts:
        return None
    either = [(cell, each) for cell, each in parts.items() if "a" in each]
    day_first, assumption = any(int(each["a"]) > 12 for _, each in either), ""
    if either and not day_first and not any(int(each["b"]) > 12 for _, each in either):
        cell, example = min(either, key=lambda each: each[0])
        day_first = example["mark"] != "/"
        assumption = f"A date such as {cell} is read as {'day, month' if day_first else 'month, day'}, year."
    try:
        return Dates(
            {cell: _iso(parts[cell], day_first) if cell in parts else cell for cell in cells}, assumption
        )
    except ValueError:
        return None


def _iso(parts: dict[str, str], day_first: bool) -> str:
    if "a" in parts:
        day, month = (int(parts[key]) for key in ("ab" if day_first else "ba"))
    else:
        day = int(parts["day"])
        month = month_number(parts["name"]) if "name" in parts else int(parts["month"])
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if year < 100:
        year += 2000 if year < 69 else 1900
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    moment = datetime(year, month, day, hour, int(parts["minute"] or 0), int(parts["second"] or 0))
    return moment.isoformat() if parts["hour"] else moment.date().isoformat()
