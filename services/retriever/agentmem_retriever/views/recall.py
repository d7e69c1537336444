"""Answers to the recall tool, and the parts of an original that references name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from agentmem_kv import exact_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest
from agentmem_kv.references import GAP
from agentmem_kv.text import decode, shorten
from agentmem_kv.wrappers import CUT
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags
from agentmem_retriever.selectors import line_range, pointer, sql
from agentmem_retriever.selectors.grep import grep
from agentmem_retriever.units.fields import leaf_lines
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
    # The budget for ranges of lines, if it is above the style's.
    lines_tokens: int = 0

    @classmethod
    def of(cls, request: RecallRequest) -> "RecallCall":
        return cls(
            **{name: decode(getattr(request, name)) for name in ("sql", "path", "lines", "grep", "query")},
            offset=request.offset,
            room_tokens=request.room_tokens if request.HasField("room_tokens") else None,
            lines_tokens=request.lines_tokens,
        )

    @property
    def selects(self) -> bool:
        return bool(self.sql or self.path or self.lines or self.grep)


def select(original: Original, call: RecallCall, style: Style) -> Excerpt | None:
    """The first selector that has an answer wins. If none has, it is the query's turn, or else an error."""
    errors = []
    for given, answer in ((call.sql, _sql), (call.path, _path), (call.lines, _lines), (call.grep, _grep)):
        if given:
            try:
                return Excerpt(answer(original, call, style))
            except InvalidRequest as error:
                errors.append(error.message)
            except RecursionError:
                errors.append("the value is nested too deeply to show")
    return None if call.query else Excerpt(page(f"Error in {style.reference}:", errors[0], 0, style))


def _sql(original: Original, call: RecallCall, style: Style) -> str:
    found = sql.select(original.database, call.sql)
    subject = (
        style.reference if original.has_records else f"the lines of {style.reference} (columns: line, text)"
    )
    return page(
        f"[SQL over {subject}: {found.title}{_cut_remark(original)}]",
        found.body,
        call.offset,
        style,
        found.total,
    )


def _cut_remark(original: Original) -> str:
    return ". The tool cut its output, and this covers only what it gave" if original.document.cuts else ""


def _path(original: Original, call: RecallCall, style: Style) -> str:
    value = pointer.resolve_leniently(_root(original), call.path)
    size = f", an array of {len(value)}" if isinstance(value, list) else ""
    body = value if exact_json.is_text(value) and value else exact_json.dumps(value)
    return page(f"[{style.reference} at {shorten(call.path, 100)}{size}]", body, call.offset, style)


def _lines(original: Original, call: RecallCall, style: Style) -> str:
    spelling, numbers, remark = call.lines, original.numbers, ""
    if spelling.strip().lower() in ("all", "*"):
        room = _ROOM_WHEN_UNKNOWN_TOKENS if call.room_tokens is None else call.room_tokens
        fits = len(original.text) <= room * 16 and style.counter.count(original.text) + 30 <= room
        if fits and not call.offset:
            return f"[All of {style.reference}]\n{original.text}"
        spelling, remark = "1-", "" if fits else "; all of it would not fit the context"
    else:
        style = replace(style, budget_tokens=max(style.budget_tokens, call.lines_tokens))
    ranges = line_range.find_ranges(spelling, numbers)
    spans = ", ".join(f"{numbers[span[0]]}-{numbers[span[-1]]}" for span in ranges)
    extent = f"{numbers[0]}-{numbers[-1]}" if numbers[0] > 1 else numbers[-1]
    body = f"\n{GAP}\n".join(
        "\n".join(line_range.with_number(numbers[at], original.lines[at].rstrip("\r\n")) for at in span)
        for span in ranges
    )
    return page(
        f"[{style.reference}, lines {shorten(spans, 150)} of {extent}{remark}]", body, call.offset, style
    )


def _grep(original: Original, call: RecallCall, style: Style) -> str:
    misses = []
    for lines, numbers in _searched(original):
        if (found := grep(lines, call.grep, numbers)).body:
            break
        misses.append(found)
    else:
        found = misses[0]
    title = f"[{style.reference}: {found.title}{_cut_remark(original)}]"
    return page(title, found.body, call.offset, style, found.total).rstrip("\n")


def _searched(original: Original) -> Iterator[tuple[list[str], Sequence[int]]]:
    """Readings of the whole result, each with its line numbers. The first that has a match is used."""
    document, beside = original.document, original.document.beside()
    if document.readable:
        yield [*document.readable, *beside], ()
    yield [*original.lines, *beside], original.numbers
    # JSON may spell the text that is sought with escapes.
    if document.value and "\\" in original.text:
        yield list(leaf_lines(document.value())), ()


def search(original: Original, unseen: Flags, style: Style, ranking: Ranking) -> Excerpt:
    """Asking again gives the next best evidence, so an offset has nothing to skip."""
    if evidence := write_evidence(original, ranking, ranking.relevant, unseen, style):
        return evidence
    onward = Ranking(
        -np.arange(original.index.size, dtype=np.float64), unseen, ranking.coverage, ranking.degraded
    )
    lead = "Nothing more matches" if ranking.relevant.any() else "Nothing matches"
    lead += ". This is the next part that was not shown"
    return write_evidence(original, onward, unseen, unseen, style, lead) or Excerpt(
        f"All of {style.reference} has been shown."
    )


def resolve(original: Original, fragment: str) -> str:
    """The part that a fragment names, as JSON."""
    try:
        return exact_json.dumps(_part(original, fragment))
    except RecursionError:
        raise InvalidRequest("the value is nested too deeply") from None


def _part(original: Original, fragment: str) -> Any:
    """Lines come with their ends, as `sed -n` prints them."""
    if fragment[:1] == "L":
        named = re.fullmatch(r"L([1-9]\d{0,11})(?:-L?(\d{1,12}))?", fragment)
        span, *_ = line_range.find_ranges(fragment, original.numbers)
        numbers = original.numbers[span.start : span.stop]
        if not named or int(named[2] or named[1]) < int(named[1]):
            raise InvalidRequest("lines are named as in L10-L20, and count from 1")
        text = "".join(original.lines[span.start : span.stop])
        # A text's last line may be named by any larger number, unless the text may be part of a file.
        last = (
            numbers[-1]
            if original.numbers == range(1, len(original.lines) + 1)
            else int(named[2] or named[1])
        )
        if list(numbers) != list(range(int(named[1]), last + 1)) or CUT.search(text):
            raise InvalidRequest("the result lacks some of those lines. Read them from the file")
        return text
    if original.document.partial and not fragment:
        raise InvalidRequest("it is cut short, so it is not one whole value")
    return pointer.resolve(_root(original), fragment)


def _root(original: Original) -> Any:
    if original.document.value is None or (root := original.document.value()) is None:
        raise InvalidRequest(_NO_TREE)
    return root
