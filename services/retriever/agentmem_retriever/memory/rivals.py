"""Finding near-duplicates that disagree: they answer the same words of the question, and then differ."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from agentmem_kv.text import decode
from agentmem_retriever.memory.rows import Role
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.search.words import terms

_STOP_TERMS = frozenset(terms(" ".join(STOP_WORDS | {"user", "assistant", "now"})))
_DENIALS = frozenset(terms("not no never"))
# What one thing can do to many at once. A service may depend on both Redis and Postgres.
_MANY = frozenset(
    terms(
        "depend rely require need use call import include contain support accept allow provide offer expose "
        "serve handle read write send receive emit consume produce publish subscribe connect talk integrate "
        "like love enjoy know own maintain visit attend"
    )
)
# These say that a statement replaces another, or stands beside it.
_REPLACES = re.compile(r"\b(?:now|instead|only|no longer|anymore|from now on)\b", re.IGNORECASE)
_ADDS = re.compile(r"\b(?:also|too|as well|in addition)\b", re.IGNORECASE)
_NAME = re.compile(r"(?<!\w)[A-Z\d][\w-]*(?: [A-Z\d][\w-]*)*")
_LEAST_SHARED_TERMS = 2
_SHARED_SHARE = 0.45


@dataclass(frozen=True)
class _Statement:
    row: int
    text: str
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
        if (
            scope.rows["units"][row] > 1
            or scope.rows["role"][row] >= Role.result
            or scope.rows["only_asks"][row]
        ):
            continue
        if (memory := scope.read(row).memory).subject or memory.derived_from or memory.superseded_by:
            continue
        if (text := decode(memory.text)).rstrip().endswith(("!", "?")):
            continue
        counted = Counter(term for term in terms(text) if term not in _STOP_TERMS)
        names = (name for name in map(telling_terms, _NAME.findall(text)) if name & asked)
        statement = _Statement(row, text, counted, asked.intersection(counted), next(names, frozenset()))
        alike = (
            group for group in groups if len(counted.keys() & group[0].terms.keys()) >= _LEAST_SHARED_TERMS
        )
        if group := next((group for group in alike if _disagree(group[0], statement)), None):
            group.append(statement)
        else:
            groups.append([statement])
    times = scope.rows["time_ms"]
    return [
        sorted((statement.row for statement in group), key=lambda row: (times[row], row), reverse=True)
        for group in groups
        if group[1:]
    ]


def _disagree(one: _Statement, other: _Statement) -> bool:
    if not one.asked or one.asked != other.asked or (one.name and other.name and one.name != other.name):
        return False
    shared, mean = one.terms & other.terms, (one.terms.total() + other.terms.total()) / 2
    # Two statements that share only a name say different things about it.
    if shared.total() < max(_LEAST_SHARED_TERMS, _SHARED_SHARE * mean) or shared.keys() <= one.name:
        return False
    only_one, only_other = one.terms - shared, other.terms - shared
    if not _DENIALS.isdisjoint(only_one + only_other):
        return True
    return bool(only_one and only_other) and not _both_can_hold(one, other, frozenset(shared))


def _both_can_hold(one: _Statement, other: _Statement, shared: frozenset[str]) -> bool:
    """So it is if they differ right beside a verb of `_MANY`. "Uses port 80" and "uses port 81" do not."""
    if _REPLACES.search(both := f"{one.text} {other.text}"):
        return False
    return bool(_ADDS.search(both)) or all(
        any(
            verb in _MANY and verb in shared and beside not in shared and not beside[0].isdigit()
            for pair in pairwise(term for term in terms(statement.text) if term not in _STOP_TERMS)
            for verb, beside in (pair, pair[::-1])
        )
        for statement in (one, other)
    )
