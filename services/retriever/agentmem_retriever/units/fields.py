"""What the fields of a tree of values are worth: which give the verdict, and which are only links."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.records import pointer_step
from agentmem_retriever.tables.table import is_link
from agentmem_retriever.units.document import TOOL_WORDS, Unit

_TOOL_KEY = re.compile(
    r"(?:is_?)?errors?|stderr|status|ok|success|warnings?|message|(?:return|exit|status)_?code|truncated"
    r"|has_?(?:more|next\w*)|next\w*|\w*cursor|total\w*|count|incomplete\w*|elided\w*",
    re.IGNORECASE,
)
_MAIN_LINK = re.compile(r"/(?:url|link|href|(?:html|web)_?url|permalink)$", re.IGNORECASE)
_UNITS_OF_A_FIELD = 3


def prior(pointer: str, value: Any) -> float:
    """An agent may follow a record's own link. Its other links only take room from the fields that answer."""
    if is_link(value):
        return -0.5 if _MAIN_LINK.search(pointer) else -2.5
    return -0.5 if value in (None, "", [], {}) else 0.0


def mark_tool_words(key: str, units: Sequence[Unit]) -> None:
    """For a member outside all records. A status, a count or a cursor is shown in every view."""
    if _TOOL_KEY.fullmatch(key) and len(units) <= 20:
        for unit in [unit for unit in units[:10] if unit.text][:_UNITS_OF_A_FIELD]:
            unit.must_show = TOOL_WORDS


def leaf_lines(value: Any, pointer: str = "", *, without: str = "") -> Iterator[str]:
    """Each line of each value, after its JSON Pointer and free of escapes."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaf_lines(item, f"{pointer}/{pointer_step(str(key))}", without=without)
    elif not exact_json.is_text(value):
        yield f"{pointer}: {exact_json.dumps(value)}"
    elif not without or value != without:
        yield from (f"{pointer}: {line}" for line in value.split("\n"))
