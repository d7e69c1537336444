"""Times as users spell them, and days in UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from agentmem_kv.text import shorten

DAY_MS = 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_S = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}


def time_ms(value: object, *, is_end: bool = False) -> int:
    """A time without a zone is in UTC. As the end of a range, a date includes its whole day."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            given = datetime.fromisoformat(value)
            since = given.replace(tzinfo=given.tzinfo or UTC) - EPOCH
            is_whole_day = is_end and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
            return since // timedelta(milliseconds=1) + (DAY_MS - 1 if is_whole_day else 0)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return round(1000 * datetime.fromtimestamp(value, UTC).timestamp())
    raise ValueError(
        f"must be ISO 8601, such as 2026-03-01T09:30:00Z, or Unix seconds, not {shorten(repr(value), 40)}"
    )


def spelled_time_ms(text: str, *, direction: int, is_end: bool = False) -> int:
    """Also reads a distance from now, such as 7d: into the future, or with a `direction` of -1 the past."""
    text = text.strip()
    if distance := re.fullmatch(r"([0-9]{1,4}) ?([mhdwy])", text.lower()):
        return time_ms(time.time() + direction * int(distance[1]) * _UNIT_S[distance[2]])
    is_number = re.fullmatch(r"0|[0-9]{9,}(\.[0-9]+)?", text)
    return time_ms(float(text) if is_number else text.upper(), is_end=is_end)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def today() -> int:
    """The days since 1970."""
    return now_ms() // DAY_MS


def iso_day(day: int) -> str:
    return date.fromordinal(EPOCH.toordinal() + day).isoformat()
