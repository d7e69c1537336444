"""Finding the records in a tree of values, and flattening them into tables."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.calendar import iso_dates
from agentmem_retriever.tables.cells import companions, number_column
from agentmem_retriever.tables.table import Column, Table

_MAX_TABLES = 6
_MAX_COLUMNS = 400
_MAX_CELLS = 8_000_000
_FLATTEN_DEPTH = 3
_SEARCH_DEPTH = 8
# Keys that are common in data, and that SQL would not take for the name of a table.
_KEYWORDS = "values index order group table references default check from to set in all".split()
_PARENT = "_parent"


@dataclass
class _Found:
    records: list[Any] = field(default_factory=list)
    # For each record: the row of the record that holds it, and its key if it stood in an object.
    parents: list[int | None] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)


def pointer_step(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def is_keyed_records(value: dict[str, Any]) -> bool:
    """An object that maps ids to objects of one kind."""
    sample = list(islice(value.values(), 8))
    if len(value) < 3 or not all(isinstance(each, dict) and each for each in value.values()):
        return False
    shared = [
        key
        for key, count in Counter(key for each in sample for key in each).items()
        if count > len(sample) * 0.7
    ]
    return len(shared) * 2 >= sorted(map(len, sample))[len(sample) // 2]


def find_tables(root: Any, name: str = "items") -> list[Table]:
    """The largest list that lies in no other comes first. Lists inside its records follow as tables."""
    outer: dict[str, _Found] = defaultdict(_Found)
    _collect(root, "", None, outer, 0)
    if not outer:
        return []
    ranked = sorted(outer, key=lambda pointer: -_bulk(outer[pointer].records))
    # A list of one, such as a wrapper's parts, only stands around the real records.
    while len(outer[ranked[0]].records) == 1 and (
        inner := _inside(outer[ranked[0]], ranked[0], linked=False)
    ):
        outer = inner
        ranked = sorted(outer, key=lambda pointer: -_bulk(outer[pointer].records))
    nested = {
        pointer: found
        for pointer, found in _inside(outer[ranked[0]], ranked[0], linked=True).items()
        if isinstance(found.records[0], (dict, list))
    }
    others = {pointer: outer[pointer] for pointer in ranked[1:]} | nested
    chosen = sorted(others, key=lambda pointer: -_bulk(others[pointer].records))[: _MAX_TABLES - 1]
    tables, taken = [], {"data", *_KEYWORDS}
    for pointer, found in [(ranked[0], outer[ranked[0]]), *((each, others[each]) for each in chosen)]:
        steps = [step for step in pointer.split("/") if step not in ("", "*")]
        title = re.sub(r"\W+", "_", steps[-1] if steps else name, flags=re.ASCII).strip("_")[:60] or name
        title = f"t{title}" if title[0].isdigit() or title.lower().startswith("sqlite_") else title
        while title.lower() in taken:
            title += "_"
        taken.add(title.lower())
        assumptions: list[str] = []
        tables.append(Table(title, _columns(found, assumptions), pointer, assumptions[:2]))
    return [table for table in tables if table.columns]


def _inside(found: _Found, pointer: str, *, linked: bool) -> dict[str, _Found]:
    inner: dict[str, _Found] = defaultdict(_Found)
    for row, record in enumerate(found.records, 1):
        if isinstance(record, dict):
            for key, item in record.items():
                if isinstance(item, (dict, list)) or (not linked and isinstance(item, str)):
                    _collect(
                        item,
                        f"{pointer}/{'*' if linked else 0}/{pointer_step(key)}",
                        row if linked else None,
                        inner,
                        1,
                    )
    return inner


def _collect(value: Any, pointer: str, parent: int | None, into: dict[str, _Found], depth: int) -> None:
    if parent is None and exact_json.is_text(value) and len(value) > 200 and value[0] in "[{":
        try:
            value = exact_json.loads(value)
        except ValueError:
            return
    if isinstance(value, list) and value:
        into[pointer].records += value
        into[pointer].parents += [parent] * len(value)
    elif isinstance(value, dict) and parent is None and is_keyed_records(value):
        into[pointer].records += value.values()
        into[pointer].parents += [parent] * len(value)
        into[pointer].keys += value
    elif isinstance(value, dict) and depth < _SEARCH_DEPTH:
        for key, item in value.items():
            if parent is None or isinstance(item, (dict, list)):
                _collect(item, f"{pointer}/{pointer_step(key)}", parent, into, depth + 1)


def _bulk(records: list[Any]) -> int:
    sample = records[:: max(1, len(records) // 3)][:3]
    return len(records) * sum(len(repr(each)) for each in sample) // len(sample)


def _columns(found: _Found, assumptions: list[str]) -> list[Column]:
    count = len(found.records)
    limit = max(8, min(_MAX_COLUMNS, _MAX_CELLS // count))
    cells: dict[tuple[str, ...], list[Any]] = {}

    def put(row: int, path: tuple[str, ...], value: Any) -> None:
        if (column := cells.get(path)) is None:
            if len(cells) >= limit * (2 if len(path) == 1 else 1):
                return
            column = cells[path] = [None] * count
        column[row] = value
        if isinstance(value, dict) and len(path) < _FLATTEN_DEPTH:
            for key, item in value.items():
                put(row, (*path, key), item)

    for row, record in enumerate(found.records):
        if isinstance(record, dict):
            for key, item in record.items():
                put(row, (key,), item)
        elif isinstance(record, list):
            for at, item in enumerate(record, 1):
                put(row, (f"column{at}",), item)
        else:
            put(row, ("value",), record)
    columns = [each for path, values in cells.items() for each in _typed("_".join(path), values, assumptions)]
    if len(found.keys) == count:
        columns.insert(0, Column("_key", list(found.keys)))
    if found.parents[0] is not None:
        columns.append(Column(_PARENT, list(found.parents), numeric=True))
    return columns


def _typed(name: str, values: list[Any], assumptions: list[str]) -> list[Column]:
    if not all(value is None or isinstance(value, str) for value in values):
        return [Column(name, values)]
    cells = [value or "" for value in values]
    spellings = set(cells)
    column = number_column(name, cells, spellings) or Column(name, values)
    if not column.numeric and (dates := iso_dates(spellings - {""})):
        assumptions += [dates.assumption] if dates.assumption else []
        return [Column(name, [dates.iso.get(cell) for cell in cells])]
    return [column, *companions(column, cells, spellings, assumptions)]
