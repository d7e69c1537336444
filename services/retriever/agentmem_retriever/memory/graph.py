"""The graph stream: from a statement that answers part of the question, to those about what it names.

"Who is the author of Emma married to?" finds "The author of Emma is Jane Austen", and from there
"Jane Austen is married to…". The lexical index gives the links, so there is no graph to keep.
"""

import heapq
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from agentmem_kv.text import decode
from agentmem_retriever.memory import rivals
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.search.words import BREAK, terms
from agentmem_retriever.telemetry import stage

# A name, or else an identifier, a file or a plain word.
_TOKEN = re.compile(r"(?P<name>[A-Z][\w'-]*(?: [A-Z\d][\w'-]*)*)|\w+(?:[-./:]\w+)*")
_IDENTIFIER = re.compile(r"[^\W\d]\w*[./_:]\w|[a-z][A-Z]|[a-z]-?\d")
_EXCLAIMS = re.compile(r"[!?](?:\s*$|\s+[A-Z])")
_SENTENCE_END = re.compile(r"(?<=[^\W_A-Z]{2})\.\s+(?=[A-Z])|\n|; ")
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|me|[Yy]our?)\b")
# A longer text names too much to be a link.
_STATEMENT_TERMS = 70
_HOPS = 3
_BRANCHES = 3
_MOST_REACHED = 8
# What is named in more memories than this links nothing.
_HUB_MEMORIES, _HUB_SHARE = 50, 0.1
# What a statement keeps of the last one's score: if it has more of the question's words, and if not.
_ANSWERING_SHARE, _SILENT_SHARE = 0.95, 0.8


@stage("graph")
def walk(scope: Scope, question: str, score: Floats, allowed: Flags, *, always: bool) -> dict[int, float]:
    """The rows that the best hit leads to, with scores. Unless `always`, it stops once all is answered."""
    if not score.any():
        return {}
    best = np.flatnonzero(score == score.max())
    start = int(best[np.lexsort((best, scope.rows["time_ms"][best]))[-1]])
    if not _are_statements(scope, np.array([start]))[0]:
        return {}
    allowed = allowed.copy()
    asked, reached = rivals.telling_terms(question), dict[int, float]()
    waiting = [(-float(score[start]), 0, start, 0, frozenset[str]())]
    allowed[start] = False
    while waiting and len(reached) < _MOST_REACHED:
        value, _, row, hops, seen = heapq.heappop(waiting)
        if (text := _text(scope, row)) is None:
            continue
        reached[row], unanswered = -value, asked - (own := seen | rivals.telling_terms(text))
        if hops < _HOPS and (unanswered or always):
            links = [
                link for sentence in _SENTENCE_END.split(text) for link in _links(sentence, asked | seen)
            ]
            for neighbour, share in _neighbours(scope, links, unanswered, allowed):
                heapq.heappush(
                    waiting, (value * share, -int(scope.rows["time_ms"][neighbour]), neighbour, hops + 1, own)
                )
    reached.pop(start, None)
    return reached


def _are_statements(scope: Scope, rows: NDArray[np.intp]) -> Flags:
    is_short = (scope.rows["units"][rows] == 1) & (
        scope.unit_length[scope.first_unit[rows]] <= _STATEMENT_TERMS
    )
    flags: Flags = is_short & ~(scope.rows["outdated"][rows] | scope.rows["only_asks"][rows])
    return flags


def _text(scope: Scope, row: int) -> str | None:
    """None for chat. Following that would push better hits aside."""
    text = decode(scope.read(row).memory.text)
    is_chat = _EXCLAIMS.search(text) or (_SENTENCE_END.search(text.strip()) and _PERSONAL.search(text))
    return None if is_chat else text


def _links(text: str, known: frozenset[str]) -> Iterator[str]:
    """A sentence's new names and identifiers, and its last words, which in a statement are the value."""
    last_words = list[str]()
    for token in _TOKEN.finditer(text):
        if token[0].lower() in STOP_WORDS or not rivals.telling_terms(token[0]) - known:
            last_words = []
        elif token["name"] or _IDENTIFIER.search(token[0][:200]):
            last_words = []
            yield token[0].rpartition("/")[2]  # A file is named with its folder, or without.
        else:
            last_words.append(token[0])
    if last_words:
        yield " ".join(last_words)


def _neighbours(
    scope: Scope, links: Sequence[str], unanswered: frozenset[str], allowed: Flags
) -> Iterator[tuple[int, float]]:
    """The best rows that have a link, each with its share. They are no longer allowed afterwards."""
    for link in links:
        rows = scope.row_of_unit[scope.postings.units_with(phrase := terms(link))]
        if not 0 < len(rows := rows[allowed[rows]]) <= _HUB_MEMORIES + _HUB_SHARE * np.count_nonzero(allowed):
            continue
        rows = rows[_are_statements(scope, rows)]
        # A statement that ends with the link is about something else.
        rows = np.setdiff1d(rows, scope.row_of_unit[scope.postings.units_with([*phrase, BREAK])])
        answers = np.zeros(len(rows))
        for term in unanswered:
            # Both are in rising order, and a statement is one unit.
            holders, units = scope.postings.units_with([term]), scope.first_unit[rows].astype(np.int32)
            answers += np.searchsorted(holders, units, "right") > np.searchsorted(holders, units)
        best = np.lexsort((-rows, -scope.rows["time_ms"][rows], -answers))[: 2 * _BRANCHES].tolist()
        outdone = {row for group in rivals.find(scope, link, rows[best].tolist()) for row in group[1:]}
        allowed[rows[best]] = False
        for index in [index for index in best if rows[index] not in outdone][:_BRANCHES]:
            yield int(rows[index]), _ANSWERING_SHARE if answers[index] else _SILENT_SHARE
