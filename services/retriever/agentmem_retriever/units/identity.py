"""Finding the fields that tell one record from its siblings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agentmem_retriever.tables.table import is_naming

Path = tuple[str, ...]

_SAMPLE = 24
_MAX_CHARS = 120
_ID = re.compile(r"(?:^|[_ -])(?:id|number|code)$|[a-z]I[dD]$", re.I)
_TIME = re.compile(r"(?:^|_)(?:date|datetime|timestamp|time|created(?:_at)?)$", re.I)


class Names:
    """Names the records of one list. Where the list mixes kinds of records, each kind is judged apart."""

    def __init__(self, records: Sequence[Any]) -> None:
        self._kinds: dict[tuple[str, ...], list[Any]] = defaultdict(list)
        self._records = records
        self._paths: dict[tuple[str, ...] | None, list[Path]] = {}

    def of(self, record: Any) -> dict[Path, str]:
        if not isinstance(record, dict):
            return {}
        if not self._kinds:
            for each in self._records:
                if isinstance(each, dict):
                    self._kinds[tuple(each)].append(each)
        kind = tuple(record) if len(self._kinds.get(tuple(record), ())) >= _SAMPLE else None
        if kind not in self._paths:
            self._paths[kind] = _identifying_paths(self._kinds[kind] if kind else self._records)
        return {path: name for path in self._paths[kind] if (name := _at_path(record, path)) is not None}


def _identifying_paths(records: Sequence[Any]) -> list[Path]:
    """One or two paths: the best name, and beside it a short id or a date if that adds something."""
    sample = [each for each in records[:: max(1, len(records) // _SAMPLE)] if isinstance(each, dict)]
    values: dict[Path, list[str]] = defaultdict(list)
    for record in sample:
        for path, value in _short_leaves(record):
            values[path].append(value)
    merits = {path: _merit(path, found, len(sample)) for path, found in values.items()}
    ranked = sorted((path for path in merits if merits[path] > 0), key=lambda path: -merits[path])
    if not ranked:
        return []
    best = ranked[0]
    for path in ranked[1:]:
        is_short_id = _ID.search(path[-1]) and max(map(len, values[path])) <= 12 and not _ID.search(best[-1])
        is_date = _TIME.search(path[-1]) and not is_naming(best[-1]) and not _TIME.search(best[-1])
        if len(path) <= len(best) and (is_short_id or is_date):
            return [best, path]
    return [best]


def _merit(path: Path, values: list[str], records: int) -> float:
    key, distinct = path[-1], len(set(values)) / records
    kind = 2.0 if is_naming(key) else 1.2 if _TIME.search(key) else 1.0 if _ID.search(key) else 0.0
    if _TIME.search(key) and values[0].replace(".", "").isdigit():
        kind = 0.5
    if not kind and (records == 1 or values[0][:1].isdigit()):
        return 0.0
    return distinct * (1.5 + kind) - 0.3 * len(path) - len(values[0]) / 150 - len(key) / 100 - 0.3


def _short_leaves(record: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, str]]:
    for count, (key, value) in enumerate(record.items()):
        if count > 60:
            return
        if isinstance(value, str) and 0 < len(value) <= _MAX_CHARS:
            yield (*path, key), value
        elif isinstance(value, dict) and not path:
            yield from _short_leaves(value, (key,))


def _at_path(record: Any, path: Path) -> str | None:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record if isinstance(record, str) and len(record) <= _MAX_CHARS else None
