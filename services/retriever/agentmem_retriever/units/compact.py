"""A whole tree of values in few tokens, with nothing lost."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.records import is_keyed_records, pointer_step
from agentmem_retriever.units.document import Source
from agentmem_retriever.units.splitting import without_blobs

_MIN_ROWS = 4
# With more columns, a reader loses count between the header and a cell.
_MAX_COLUMNS = 24
_MIN_FILLED_SHARE = 0.7
_LONG_TEXT_CHARS = 400
_MAX_NESTING = 4
_MOVED = "(below)"


def compact_form(value: Any, source: Source) -> str:
    """JSON without white space. Lists of records, and long texts, follow it under their JSON Pointers.

    Records become rows, so that each key is said once. Texts lose their escapes.
    """
    blocks: list[str] = []

    def rest_of(item: Any, pointer: str) -> Any:
        place = f"{pointer}: " if pointer else ""
        if exact_json.is_text(item):
            if (
                len(item) < _LONG_TEXT_CHARS
                or not ("\n" in item or '"' in item)
                or source.depth >= _MAX_NESTING
            ):
                return without_blobs(item)
            inner = source.read_inner(item).compact
            blocks.append(f"{place.rstrip()}\n{inner() if inner else without_blobs(item)}".strip("\n"))
        elif table := _table(item):
            blocks.append(place + table)
        elif isinstance(item, dict):
            members = {key: rest_of(member, f"{pointer}/{pointer_step(key)}") for key, member in item.items()}
            return {key: member for key, member in members.items() if member is not _MOVED}
        elif isinstance(item, list):
            return [rest_of(member, f"{pointer}/{index}") for index, member in enumerate(item)]
        else:
            return item
        return _MOVED

    rest = rest_of(value, "")
    return "\n".join(blocks if blocks and rest in (_MOVED, {}) else [exact_json.dumps(rest), *blocks])


def _table(value: Any) -> str:
    """Empty unless the value is a number of similar records."""
    is_keyed = isinstance(value, dict) and is_keyed_records(value)
    records = list(value.values()) if is_keyed else value
    if not isinstance(records, list) or len(records) < _MIN_ROWS:
        return ""
    if not all(isinstance(record, dict) and record for record in records):
        return ""
    notes = ""
    for depth in (2, 0):
        rows = [dict(_cells(record, "", depth)) for record in records]
        counts = Counter(name for row in rows for name in row)
        constant = [name for name in counts if len({row.get(name) for row in rows}) == 1][: len(counts) - 1]
        names = [name for name in counts if name not in constant]
        if len(names) <= _MAX_COLUMNS and counts.total() >= len(counts) * len(rows) * _MIN_FILLED_SHARE:
            break
    else:
        return ""
    if constant:
        members = ",".join(f"{exact_json.dumps(name)}:{rows[0][name]}" for name in constant)
        notes += f". Each also has {{{members}}}"
    if is_keyed:
        keys = [exact_json.dumps(key) for key in value]
        if naming := next((name for name in names if [row.get(name) for row in rows] == keys), None):
            notes += f". Each stands under its {naming}"
        else:
            # A cell's name never has a bare tilde, so this name is free.
            names.insert(0, "~key")
            rows = [row | {"~key": key} for row, key in zip(rows, keys, strict=True)]
    header = f"{len(rows)} objects, one a line, with the keys {exact_json.dumps(names)}{notes}"
    return "\n".join([header, *(",".join(row.get(name, "") for name in names) for row in rows)])


def _cells(record: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    """A nested field is named by its path, such as size/width."""
    for key, item in record.items():
        name = prefix + pointer_step(key)
        if depth and isinstance(item, dict) and item:
            yield from _cells(item, f"{name}/", depth - 1)
        else:
            yield name, without_blobs(exact_json.dumps(item))
