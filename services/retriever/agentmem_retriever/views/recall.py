"""Answers to the recall tool, and the parts of an original that references name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentmem_kv import exact_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.index import Flags
from agentmem_retriever.search.query import Query
from agentmem_retriever.selectors import line_range, pointer, sql
from agentmem_retriever.selectors.grep import grep
from agentmem_retriever.telemetry import stage
from agentmem_retriever.views.paging import page
from agentmem_retriever.views.view import Excerpt, Style, write_evidence

_ROOM_WHEN_UNKNOWN_TOKENS = 8000
_NO_TREE = "it is not structured data, so it has no paths. Use lines, grep or query"


@dataclass(frozen=True)
class RecallCall:
    sql: str = ""
    path: str = ""
    lines: str = ""
    grep: str = ""
    query: str = ""
    offset: int = 0
    room_tokens: int | None = None
    shown: Sequence[int] = ()


@stage("select")
def recall(
    original: Original, call: RecallCall, style: Style, rank: Callable[[Query, Flags], Ranking]
) -> Excerpt:
    """The first selector that has an answer wins. If none has, the answer is the first one's error."""
    errors = []
    for given, answer in ((call.sql, _sql), (call.path, _path), (call.lines, _lines), (call.grep, _grep)):
        if given:
            try:
                return Excerpt(answer(original, call, style))
            except InvalidRequest as error:
                errors.append(error.message)
            except RecursionError:
                errors.append("the value is nested too deeply to show")
    error_text = page(f"Error in {style.reference}:", errors[0], 0, style) if errors else ""
    if errors and not call.query:
        return Excerpt(error_text)
    unseen = original.unseen(call.shown)
    return _query(original, unseen, style, rank(Query(call.query), unseen))


def _sql(original: Original, call: RecallCall, style: Style) -> str:
    found = sql.select(original.database, call.sql)
    subject = (
        style.reference if original.has_records else f"the lines of {style.reference}, which has no records"
    )
    return page(f"[SQL over {subject}: {found.title}]", found.body, call.offset, style, found.total)


def _path(original: Original, call: RecallCall, style: Style) -> str:
    value = pointer.resolve_leniently(_root(original), call.path)
    size = f", an array of {len(value)}" if isinstance(value, list) else ""
    body = value if exact_json.is_text(value) and value else exact_json.dumps(value)
    return page(f"[{style.reference} at {shorten(call.path, 100)}{size}]", body, call.offset, style)


def _lines(original: Original, call: RecallCall, style: Style) -> str:
    spelling, count, remark = call.lines, len(original.lines), ""
    if spelling.strip().lower() in ("all", "*"):
        room = _ROOM_WHEN_UNKNOWN_TOKENS if call.room_tokens is None else call.room_tokens
        fits = len(original.text) <= room * 16 and style.counter.count(original.text) + 30 <= room
        if fits and not call.offset:
            return f"[All of {style.reference}]\n{original.text}"
        spelling, remark = "1-", "" if fits else "; all of it would not fit the context"
    numbers = line_range.find_range(spelling, count)
    title = f"[{style.reference}, lines {numbers[0]}-{numbers[-1]} of {count}{remark}]"
    return page(title, line_range.numbered(original.lines, numbers), call.offset, style)


def _grep(original: Original, call: RecallCall, style: Style) -> str:
    found = grep(original.lines, call.grep)
    return page(f"[{style.reference}: {found.title}]", found.body, call.offset, style, found.total).rstrip(
        "\n"
    )


def _query(original: Original, unseen: Flags, style: Style, ranking: Ranking) -> Excerpt:
    """Asking again gives the next best evidence, so an offset has nothing to skip."""
    if evidence := write_evidence(original, ranking, ranking.relevant & unseen, style):
        return evidence
    onward = Ranking(
        -np.arange(original.index.size, dtype=np.float64), unseen, ranking.coverage, ranking.degraded
    )
    lead = "Nothing more matches" if ranking.relevant.any() else "Nothing matches"
    lead += ". This is the next part that was not shown"
    return write_evidence(original, onward, unseen, style, lead) or Excerpt(
        f"All of {style.reference} has been shown."
    )


def resolve(original: Original, fragment: str) -> Any:
    """Lines come with their ends, as `sed -n` prints them."""
    if fragment[:1] == "L":
        numbers = line_range.find_range(fragment, len(original.lines))
        if not re.fullmatch(rf"L{numbers[0]}(?:-L?\d+)?", fragment):
            raise InvalidRequest("lines are named as in L10-L20, and count from 1")
        return "".join(original.lines[numbers[0] - 1 : numbers[-1]])
    if original.document.partial and not fragment:
        raise InvalidRequest("it is cut short, so it is not one whole value")
    return pointer.resolve(_root(original), fragment)


def _root(original: Original) -> Any:
    if original.document.value is None or (root := original.document.value()) is None:
        raise InvalidRequest(_NO_TREE)
    return root
