"""A table of typed columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from agentmem_kv.exact_json import Number
from agentmem_kv.text import valid
from agentmem_retriever.tables.numbers import PLAIN

_NAME = re.compile(
    r"(?:^|[_ -])(?:name|title|subject|label|headline|path|file|filename|symbol|key|sku)$", re.I
)
_CAMEL_NAME = re.compile(r"[a-z](?:Name|Title)$")


def is_naming(key: str) -> bool:
    """Whether a column or field of this name usually holds its record's name."""
    return bool(_NAME.search(key) or _CAMEL_NAME.search(key))


def is_link(value: object) -> bool:
    return isinstance(value, str) and value.startswith(("http://", "https://", "git://", "git@"))


@dataclass
class Column:
    name: str
    # None where a value is missing. Objects and arrays stay as they are until SQL needs them as text.
    values: list[Any]
    numeric: bool = False
    # The cells as they were written, where the original is text.
    spelled: Sequence[str] = ()

    @property
    def holds_links(self) -> bool:
        return is_link(next((value for value in self.values[:50] if value), None))


@dataclass
class Table:
    name: str
    columns: list[Column]
    # Where its records are in the original, as a JSON Pointer with * for each index.
    pointer: str = ""
    # What had to be assumed about how its numbers and dates are spelled.
    assumptions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # SQL ignores case, and wants each name once.
        taken: set[str] = set()
        for column in self.columns:
            name = stem = valid(column.name).replace("\0", "")[:200] or "column"
            count = 1
            while name.lower() in taken:
                count += 1
                name = f"{stem}_{count}"
            taken.add(name.lower())
            column.name = name

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.columns else 0

    def records(self) -> list[dict[str, Any]]:
        """For JSON Pointers: the original's columns, each value as near to its spelling as JSON allows."""
        own = [column for column in self.columns if column.spelled]
        names = [column.name for column in own]
        cells = [map(_exact, each.values, each.spelled) for each in own]
        return [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]


def _exact(value: Any, spelling: str) -> Any:
    if type(value) not in (int, float):
        return spelling or None
    return Number(spelling if PLAIN.fullmatch(spelling) and float(spelling) == value else value)
