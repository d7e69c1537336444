"""Turns: a prompt, the work that it led to, and the final answer. A session's times give their order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from agentmem_kv.text import decode
from agentmem_retriever.memory.hits import Hit, Hits
from agentmem_retriever.memory.lexical import Matches
from agentmem_retriever.memory.routine import is_statement, says_nothing
from agentmem_retriever.memory.rows import Role
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.postings import Flags, Floats

_UNASKED_TURNS = 3
# In one project all turns are somewhat alike. So a turn is judged by its lead over the message of this rank.
_USUAL_RANK, _USUAL_COSINE = 9, 0.2
# The log odds that a turn is relevant, fitted to labelled prompts: for each unit of its answer's lead in
# cosine, and of the logarithm of its lead in words. From `_RELEVANT` on, four in five were.
_PER_COSINE, _PER_WORDS, _RELEVANT = 10.0, 0.7, 3.3
# A long prompt has many words of any turn. So the lead in cosine and the coverage must add up to this.
_LEAST_LEAD = 0.33
# With this lead, an earlier prompt asks the same, whatever its answer says.
_SAME_PROMPT = 0.4
# Where only words tell: the share of the subject that one unit must hold, and the score beside the usual one.
_COVERAGE, _RESULT_COVERAGE, _TIMES_USUAL = 0.5, 0.75, 2.0


@dataclass(frozen=True)
class Turn:
    """Rows, whether or not the searcher may read them."""

    prompt: int | None
    answer: int | None


def turn_of(scope: Scope, row: int) -> Turn:
    rows = scope.rows
    same = np.flatnonzero(scope.session_of_row == scope.session_of_row[row])
    same = same[(rows["owner"][same] == rows["owner"][row]) & (rows["role"][same] != Role.none)]
    same = same[np.argsort(rows["time_ms"][same], kind="stable")]
    roles, at = rows["role"][same], int(np.flatnonzero(same == row)[0])
    # Memories of earlier releases do not say which replies are remarks. A result follows a remark.
    is_answer = (roles == Role.answer) & (np.append(roles[1:], Role.none) < Role.result)
    is_prompt = roles == Role.prompt
    # A prompt that was said again is stored only once. Its answer here then has none.
    before = np.flatnonzero(is_prompt[: at + 1] | np.append(is_answer[:at], False))
    after = at + np.flatnonzero(is_answer[at:] | np.insert(is_prompt[at + 1 :], 0, False))
    return Turn(
        int(same[before[-1]]) if len(before) and is_prompt[before[-1]] else None,
        int(same[after[0]]) if len(after) and is_answer[after[0]] else None,
    )


class Evidence:
    """Whether a message bears on a question enough to be shown unasked."""

    def __init__(self, scope: Scope, matches: Matches, cosine: Floats) -> None:
        self._matches, self._cosine = matches, cosine
        is_message = (scope.rows["role"] == Role.prompt) | (scope.rows["role"] == Role.answer)
        self._usual_cosine = max(_usual(cosine[is_message]), _USUAL_COSINE)
        self._usual_words, self._has_vectors = _usual(matches.score[is_message]), cosine[is_message].any()

    def for_turn(self, prompt: list[int], telling: list[int]) -> bool:
        """`telling` are the turn's rows that say something: its answer, and a prompt that is a statement."""
        rows, matches = [*{*prompt, *telling}], self._matches
        if not (matches.subject_words and telling):
            return False
        if not self._has_vectors:
            return self._by_words(rows, _COVERAGE)
        if (
            matches.subject_words > 1
            and self._cosine[prompt].max(initial=0) - self._usual_cosine > _SAME_PROMPT
        ):
            return True
        if self._cosine[rows].max() - self._usual_cosine + matches.coverage[rows].max() < _LEAST_LEAD:
            return False
        words = math.log1p(max(matches.score[rows].sum() - self._usual_words, 0))
        return bool(
            _PER_COSINE * (self._cosine[telling].max() - self._usual_cosine) + _PER_WORDS * words > _RELEVANT
        )

    def for_result(self, row: int) -> bool:
        return self._matches.subject_words > 1 and self._by_words([row], _RESULT_COVERAGE)

    def _by_words(self, rows: list[int], coverage: float) -> bool:
        matches = self._matches
        leads = matches.score[rows].max() >= _TIMES_USUAL * self._usual_words
        return bool(leads and matches.coverage[rows].max() >= coverage)


def asked(scope: Scope, chosen: Mapping[int, float], readable: Flags, hit: Hits) -> dict[int, Hit]:
    """By row: in place of each message, its turn's answer with its prompt."""
    hits: dict[int, Hit] = {}
    for row, score in chosen.items():
        is_message = Role.prompt <= scope.rows["role"][row] <= Role.answer
        if is_message and (answer := _answer(turn_of(scope, row), score, readable, hit)):
            hits.setdefault(*answer)
        elif readable[row]:
            hits.setdefault(row, hit(row, score))
    return hits


def unasked(
    scope: Scope, candidates: Mapping[int, float], readable: Flags, hit: Hits, evidence: Evidence
) -> dict[int, Hit]:
    """By row: the few turns and results that are relevant, the latest first. A bare question is never."""
    hits: dict[int, Hit] = {}
    for row, score in candidates.items():
        if len(hits) >= _UNASKED_TURNS:
            break
        is_result = scope.rows["role"][row] == Role.result
        if is_result and not evidence.for_result(row):
            continue
        answer = _answer(turn := turn_of(scope, row), score, readable, hit)
        prompt = [] if turn.prompt is None else [turn.prompt]
        stated = [
            each for each in prompt if readable[each] and is_statement(decode(scope.read(each).memory.text))
        ]
        if is_result:
            hits.setdefault(row, hit(row, score))
        elif answer and evidence.for_turn(prompt, [answer[0], *stated]):
            hits.setdefault(*answer)
        elif not answer and evidence.for_turn(prompt, stated):
            hits.setdefault(stated[0], hit(stated[0], score))
    return dict(sorted(hits.items(), key=lambda each: -each[1].memory.time_ms))


def _answer(turn: Turn, score: float, readable: Flags, hit: Hits) -> tuple[int, Hit] | None:
    """Its row and its hit, if the turn has an answer to show."""
    if turn.answer is None or not readable[turn.answer]:
        return None
    if says_nothing(decode((answer := hit(turn.answer, score)).memory.text)):
        return None
    prompt = hit(turn.prompt, score) if turn.prompt is not None and readable[turn.prompt] else None
    return turn.answer, replace(answer, prompt=prompt)


def _usual(score: Floats) -> float:
    return float(np.partition(score, -_USUAL_RANK)[-_USUAL_RANK]) if len(score) >= _USUAL_RANK else 0.0
