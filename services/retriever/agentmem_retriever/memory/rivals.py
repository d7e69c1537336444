"""Finding near-duplicates that disagree: they answer the same words of the question, and then differ."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from agentmem_kv.text import decode
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.search.words import WORD, terms

_STOP_TERMS = frozenset(terms(" ".join(STOP_WORDS | {"user", "assistant", "now"})))
_DENIALS = frozenset(terms("not no never"))
_NAME = re.compile(r"(?<!\w)[A-Z\d][\w-]*(?: [A-Z\d][\w-]*)*")
_LEAST_SHARED_TERMS = 2
_SHARED_SHARE = 0.4


@dataclass(frozen=True)
class _Statement:
    row: int
    terms: Counter[str]
    # The question's words that it has, and its first name with one of those: West Germany is not Germany.
    asked: frozenset[str]
    name: frozenset[str]


def telling_terms(text: str) -> frozenset[str]:
    return frozenset(terms(text)) - _STOP_TERMS


def find(scope: Scope, question: str, rows: Iterable[int]) -> list[list[int]]:
    """Groups of rows, each with the newest first. Facts with a subject are left to the store's judgement."""
    asked, groups = telling_terms(question), list[list[_Statement]]()
    for row in rows:
        if scope.rows["units"][row] > 1 or scope.rows["is_result"][row] or scope.rows["only_asks"][row]:
            continue
        if (memory := scope.entries[row].read()).subject or memory.derived_from or memory.superseded_by:
            continue
        own = telling_terms(text := decode(memory.text))
        names = (name for name in map(telling_terms, _NAME.findall(text)) if name & asked)
        counted = Counter(term for term in terms(text) if term in own)
        statement = _Statement(row, counted, own & asked, next(names, frozenset()))
        if group := next((group for group in groups if _disagree(group[0], statement)), None):
            group.append(statement)
        elif WORD.search(text):
            groups.append([statement])
    times = scope.rows["time_ms"]
    return [
        sorted((statement.row for statement in group), key=lambda row: (times[row], row), reverse=True)
        for group in groups
        if group[1:]
    ]


def _disagree(one: _Statement, other: _Statement) -> bool:
    shared, shorter = (one.terms & other.terms).total(), min(one.terms.total(), other.terms.total())
    is_alike = shared >= max(_LEAST_SHARED_TERMS, _SHARED_SHARE * shorter)
    # Two statements that share only a name say different things about it.
    is_alike &= bool((one.terms & other.terms).keys() - one.name)
    same_name = not (one.name and other.name) or one.name == other.name
    only_one, only_other = one.terms - other.terms, other.terms - one.terms
    differ = bool(only_one and only_other) or not _DENIALS.isdisjoint(only_one + only_other)
    return bool(one.asked) and one.asked == other.asked and same_name and is_alike and differ
