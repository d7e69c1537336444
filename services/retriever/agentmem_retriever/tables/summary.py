"""Exact facts about a table's columns."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from agentmem_kv import exact_json
from agentmem_kv.text import shorten
from agentmem_retriever.tables.table import Column, Table, is_naming
from agentmem_retriever.wording import listed

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ID = re.compile(r"(?:^|[\W_])id$|[a-z]I[dD]$|^_", re.IGNORECASE)
COLUMNS = "Columns"
_MAX_COLUMNS = 120
_COMMON_VALUES = 5


def summarise(tables: Sequence[Table]) -> list[str]:
    """The schema, then a line for each column that says something, the most telling first."""
    if not tables:
        return []
    table = tables[0]
    plain = [each for each in table.columns if not any(isinstance(value, dict) for value in each.values[:20])]
    # Links go last, so that they do not crowd out the columns that answer.
    plain.sort(key=lambda column: column.holds_links)
    label = max(plain[:_MAX_COLUMNS], key=_naming_merit, default=None)
    label = label if label and _naming_merit(label) > 0.5 else None
    facts = [
        fact
        for column in plain[:_MAX_COLUMNS]
        if not column.holds_links and (fact := _describe(column, label))
    ]
    schema = name_columns([column.name for column in plain], table.pointer)
    nested = [f"{each.name} {len(each)} rows" for each in tables[1:]]
    ranked = [text for _, text in sorted(facts, key=lambda fact: -fact[0])]
    return [schema, *ranked[:3], *([listed("Other tables", nested, 150)] if nested else []), *ranked[3:]]


def name_columns(names: Sequence[str], pointer: str = "") -> str:
    """The line that tells the model what `sql` can use."""
    place = f" of {pointer}" if pointer else ""
    return listed(f"{COLUMNS}{place}, for SELECT … FROM data", [shorten(name, 40) for name in names], 220)


def _naming_merit(column: Column) -> float:
    """How well its values tell which row is meant."""
    sample = column.values[:50]
    distinct = len({value for value in sample if exact_json.is_text(value)}) / max(len(sample), 1)
    return 0.0 if column.holds_links else distinct * (2 if is_naming(column.name) else 1)


def _describe(column: Column, label: Column | None) -> tuple[float, str] | None:
    present = [value for value in column.values if value is not None and not isinstance(value, (dict, list))]
    if not present or len(column.values) < 3:
        return None
    name, missing = shorten(column.name, 40), len(column.values) - len(present)
    tail = f"; {missing} empty" if missing else ""
    fullness = len(present) / len(column.values)
    counts = Counter(present)
    if len(counts) == 1:
        return 0.1 * fullness, f"{name}: always {_shown(present[0])}{tail}"
    if column.numeric and len(counts) > 3:
        mean = (
            ""
            if _ID.search(column.name) or 1e9 < min(present) < max(present) < 1.2 * min(present)
            else f", mean {_rounded(math.fsum(present) / len(present))}, sum {_sum(present)}"
        )
        # An extreme that one row has alone is given with that row's name.
        low, high = (
            f"{each} ({_shown(label.values[column.values.index(each)])})"
            if label and mean and counts[each] == 1
            else each
            for each in (min(present), max(present))
        )
        return (0.7 if mean else 0.2) * fullness, f"{name}: {low} to {high}{mean}{tail}"
    if all(isinstance(value, str) and _DATE.match(value) for value in counts):
        return 0.8 * fullness, f"{name}: {_shown(min(counts))} to {_shown(max(counts))}{tail}"
    if len(counts) * 2 > len(present):
        return 0.05, f"{name}: {len(counts)} distinct values{tail}"
    common = ", ".join(f"{_shown(value)} ({count})" for value, count in counts.most_common(_COMMON_VALUES))
    rest = f", {len(counts) - _COMMON_VALUES} other values" if len(counts) > _COMMON_VALUES else ""
    if column.numeric and not _ID.search(column.name):
        tail = f"; sum {_sum(present)}{tail}"
    return (0.6 if rest else 1.0) * fullness - len(common) / 500, f"{name}: {common}{rest}{tail}"


def _shown(value: object) -> str:
    return (
        str(value).lower() if isinstance(value, bool) else shorten(" ".join(str(value).split()), 40) or '""'
    )


def _sum(numbers: Sequence[float]) -> str:
    """Exact, since 0.1 + 0.2 must read 0.3."""
    if all(isinstance(number, int) for number in numbers):
        return str(sum(numbers))
    return f"{math.fsum(numbers):.13g}"


def _rounded(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 1e5 else f"{number:.6g}"
