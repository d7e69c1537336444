"""A whole tree of values in few tokens."""

from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.records import pointer_step

_MIN_ROWS = 4


def compact_form(value: Any) -> str:
    """JSON without white space. Records with the same keys become rows, so that each key is said once."""
    if _is_table(value):
        return _rows(value, "")
    if not isinstance(value, dict):
        return exact_json.dumps(value)
    rest = {key: item for key, item in value.items() if not _is_table(item)}
    tables = [_rows(item, f"/{pointer_step(key)}: ") for key, item in value.items() if key not in rest]
    return "\n".join(([exact_json.dumps(rest)] if rest or not tables else []) + tables)


def _is_table(value: Any) -> bool:
    return (
        isinstance(value, list)
        and len(value) >= _MIN_ROWS
        and all(isinstance(each, dict) and each and each.keys() == value[0].keys() for each in value)
    )


def _rows(records: list[dict[str, Any]], place: str) -> str:
    keys = list(records[0])
    rows = [",".join(exact_json.dumps(record[key]) for key in keys) for record in records]
    return "\n".join(
        [f"{place}{len(records)} objects, one a line, with the keys {exact_json.dumps(keys)}", *rows]
    )
