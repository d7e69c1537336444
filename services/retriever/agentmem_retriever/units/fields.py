"""What the fields of a tree of values are worth: which give the verdict, and which are only links."""

import re
from collections.abc import Iterator
from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.records import pointer_step
from agentmem_retriever.tables.table import is_link
from agentmem_retriever.units.document import FAILURE, TOOL_WORDS, Document

_TOOL_KEY = re.compile(
    r"(?:is_?)?errors?|stderr|status|ok|success|warnings?|message|(?:return|exit|status)_?code|truncated"
    r"|has_?(?:more|next\w*)|next\w*|\w*cursor|total\w*|count|incomplete\w*|elided\w*",
    re.IGNORECASE,
)
_FAILURE_KEYS = frozenset(
    ("error", "errors", "failure", "failures", "failureMessages", "exception", "traceback", "longrepr")
)
_OUTCOME_KEYS = frozenset(("status", "result", "outcome", "conclusion", "Action"))
_FAILED = frozenset(("fail", "failed", "failure", "error"))
_MAIN_LINK = re.compile(r"/(?:url|link|href|(?:html|web)_?url|permalink)$", re.IGNORECASE)
_MAX_FAILURES = 5
_UNITS_OF_A_FIELD = 3


def prior(pointer: str, value: Any) -> float:
    """An agent may follow a record's own link. Its other links only take room from the fields that answer."""
    if is_link(value):
        return -0.5 if _MAIN_LINK.search(pointer) else -2.5
    return -0.5 if value in (None, "", [], {}) else 0.0


class Marker:
    """Each method is told of a value whose units have just been added, from index `first` on."""

    def __init__(self, document: Document) -> None:
        self._document, self._failures = document, 0

    def member(self, key: str, value: Any, first: int, *, is_outside_records: bool) -> None:
        if is_outside_records and _TOOL_KEY.fullmatch(key) and len(self._document.units) - first <= 20:
            self._mark(first, TOOL_WORDS)
        elif key in _FAILURE_KEYS and _says_something(value):
            self._mark_failure(first)

    def record(self, record: Any, first: int) -> None:
        if self._failures >= _MAX_FAILURES or not isinstance(record, dict):
            return
        is_one_unit = len(self._document.units) == first + 1
        if any(str(record[key]).lower() in _FAILED for key in _OUTCOME_KEYS & record.keys()) or (
            is_one_unit and any(_says_something(record[key]) for key in _FAILURE_KEYS & record.keys())
        ):
            self._mark_failure(first)

    def _mark_failure(self, first: int) -> None:
        if self._failures < _MAX_FAILURES:
            self._mark(first, FAILURE - 2 * self._failures)
            self._failures += 1

    def _mark(self, first: int, worth: float) -> None:
        units = self._document.units
        for unit in [unit for unit in units[first : first + 10] if unit.text][:_UNITS_OF_A_FIELD]:
            unit.must_show = max(unit.must_show, worth)


def _says_something(value: Any) -> bool:
    return bool(value) and value not in ("0", "false", "none")


def leaf_lines(value: Any, pointer: str = "", *, without: str = "") -> Iterator[str]:
    """Each line of each value, after its JSON Pointer and free of escapes."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaf_lines(item, f"{pointer}/{pointer_step(str(key))}", without=without)
    elif not exact_json.is_text(value):
        yield f"{pointer}: {exact_json.dumps(value)}"
    elif not without or value != without:
        yield from (f"{pointer}: {line}" for line in value.split("\n"))
