"""Dates and times in a question, and the other ways in which a document may spell them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

_MONTHS = "january february march april may june july august september october november december".split()
MONTH = "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)])
NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
# Those that fall on one date.
_HOLIDAYS = {
    "new year['’]?s day": (1, 1),
    "valentine['’]?s day": (2, 14),
    "halloween": (10, 31),
    "christmas eve": (12, 24),
    "christmas day": (12, 25),
    "boxing day": (12, 26),
    "new year['’]?s eve": (12, 31),
}
_DATES = [
    re.compile(rf"(?<![a-z\d]){each}(?![a-su-z\d:])", re.IGNORECASE)
    for each in (
        rf"{_YEAR}[-/.年](?P<month>[01]?\d)[-/.月]{_DAY}",
        rf"(?P<a>[0-3]?\d)[-/.](?P<b>[0-3]?\d)[-/.]{_YEAR}",
        rf"{_DAY}(?: of)?[ -](?P<name>{MONTH})\b\.?(?:,?[ -]?{_YEAR})?",
        rf"(?P<name>{MONTH})\.? (?:the )?{_DAY}(?:,? ?{_YEAR})?",
        rf"(?P<month>[01]?\d)月{_DAY}",
        rf"(?P<name>{MONTH})\.?,?(?: of)? {_YEAR}",
        rf"(?P<holiday>{'|'.join(_HOLIDAYS)})(?:,?(?: of| in)? {_YEAR})?",
    )
]
_HOUR = rf"(?P<hour>[0-2]?\d|{'|'.join(NUMBER_WORDS[1:])})"
_HALF = r"(?P<half>[ap]\.?m\b|in the (?:morning|afternoon|evening)|at night)"
_TIMES = [
    re.compile(each, re.IGNORECASE)
    for each in (
        rf"(?<![\d:])(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?: ?{_HALF})?",
        rf"\b{_HOUR}(?: o'clock)? ?{_HALF}",
        r"\b(?P<named>noon|midday|midnight)\b",
    )
]
_EPOCH = re.compile(r"(?<!\d\.)\b(1\d{9})(?:\d{3})?\b")
_SHORT_YEAR = re.compile(r"(?<!\w)['’](\d\d)\b(?!['’])")


@dataclass(frozen=True)
class Moment:
    # Where the question says it.
    start: int
    end: int
    spellings: list[str]
    # Seconds since 1970, which a document may follow with more digits.
    epoch: str = ""


def month_number(name: str) -> int:
    return [each[:3] for each in _MONTHS].index(name[:3].lower()) + 1


def find_moments(text: str) -> Iterator[Moment]:
    dates: list[tuple[int, int, int]] = []
    for found in _matches(_DATES, text):
        fields = found.groupdict()
        year = int(fields.get("year") or 0)
        if "a" in fields:
            readings = [(int(fields["a"]), int(fields["b"])), (int(fields["b"]), int(fields["a"]))]
        elif "holiday" in fields:
            holiday = fields["holiday"]
            readings = [day for name, day in _HOLIDAYS.items() if re.fullmatch(name, holiday, re.IGNORECASE)]
            yield Moment(*found.span(), [holiday])
        else:
            month = month_number(fields["name"]) if "name" in fields else int(fields["month"])
            readings = [(month, int(fields.get("day") or 0))]
        if readings := [(month, day) for month, day in readings if 1 <= month <= 12]:
            dates += [(year, month, day) for month, day in readings]
            yield Moment(*found.span(), [each for pair in readings for each in _date_spellings(year, *pair)])
            if year and readings[0][1]:  # What happened on a day is often told soon after it.
                yield Moment(*found.span(), _date_spellings(year, readings[0][0], 0))
    for found in _matches(_TIMES, text):
        hour, minute, second = _clock(found.groupdict())
        clock = f"{hour}:{minute}" + ("" if second is None else f":{second}")
        half = "am" if hour < 12 else "pm"
        yield Moment(*found.span(), [clock, f"{hour % 12 or 12}:{minute} {half}"])
        for year, month, day in dates[:2]:
            epoch = _epoch(year, month, day, hour, minute, second or 0)
            yield Moment(
                *found.span(),
                [f"{month}-{day} {clock}", f"{day} {_MONTHS[month - 1][:3]} {year} {clock}"],
                epoch,
            )
    for found in _EPOCH.finditer(text):
        spelled = datetime.fromtimestamp(int(found[1]), UTC).strftime("%Y-%m-%d %H:%M:%S")
        yield Moment(*found.span(), [found[0], spelled], found[1])
    for found in _SHORT_YEAR.finditer(text):
        yield Moment(*found.span(), [f"{20 if found[1] < '69' else 19}{found[1]}"])


def _matches(patterns: list[re.Pattern[str]], text: str) -> list[re.Match[str]]:
    taken: list[re.Match[str]] = []
    for pattern in patterns:
        taken += [
            found
            for found in pattern.finditer(text)
            if not any(found.start() < each.end() and each.start() < found.end() for each in taken)
        ]
    return taken[:8]


def _date_spellings(year: int, month: int, day: int) -> list[str]:
    names = [_MONTHS[month - 1], _MONTHS[month - 1][:3]]
    if not day:
        return [f"{year}-{month}", *(f"{name} {year}" for name in names)]
    named = [each for name in names for each in (f"{day} {name}", f"{name} {day}")] + [f"{month}月{day}"]
    if not year:
        return [*named, f"{month}-{day}"]
    dotted = [f"{day:02}.{month:02}.{year}", f"{day}.{month}.{year}", f"{year}{month:02}{day:02}"]
    return [*named, *dotted, f"{year}-{month}-{day}", f"{month}/{day}/{year}", f"{day}/{month}/{year}"]


def _clock(fields: dict[str, str]) -> tuple[int, int, int | None]:
    if "named" in fields:
        return 0 if fields["named"].lower() == "midnight" else 12, 0, None
    written = fields["hour"].lower()
    hour = int(written) if written.isdigit() else NUMBER_WORDS.index(written)
    if half := (fields["half"] or "").lower():
        early = (
            (half[0] == "a" and half != "at night")
            or "morning" in half
            or (half == "at night" and hour % 12 < 5)
        )
        hour = hour % 12 + (0 if early else 12)
    return hour, int(fields.get("minute") or 0), int(fields["second"]) if fields.get("second") else None


def _epoch(*fields: int) -> str:
    year, month, day, hour, minute, second = fields
    try:
        return str(int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()))
    except ValueError:
        return ""
