"""The lexical stream: BM25 over a memory's best passage, over all of it, and over its session, added up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.bm25 import Bm25, occurrences, summed, weightiest
from agentmem_retriever.search.cues import about_user
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.telemetry import stage

# In a transcript, the assistant's words count this much less for a question about the user.
_ASSISTANT_DISCOUNT = 0.5


@dataclass(frozen=True)
class Matches:
    # By row, by unit, and by row: whether it has enough of the question's own words to be shown unasked.
    score: Floats
    unit_score: Floats
    convincing: Flags
    # By row: a bit for each of the question's own words that it has.
    words: NDArray[np.uint64]


@stage("lexical")
def match(scope: Scope, question: str, allowed: Flags) -> Matches:
    """Only allowed memories enter the statistics, so a score says nothing about any other."""
    # Where every memory is one passage, the first two levels are the same.
    has_passages = len(scope.row_of_unit) > len(allowed)
    worth = (allowed.take(scope.row_of_unit) if has_passages else allowed).astype(np.float64)
    worth[scope.by_assistant] *= 1 - _ASSISTANT_DISCOUNT * about_user(question)
    lengths = scope.unit_length * worth
    units = Bm25(scope.unit_length * (worth > 0))
    if has_passages:
        lengths = np.add.reduceat(lengths, scope.first_unit[:-1])
    whole, sessions = Bm25(lengths), Bm25(np.bincount(scope.session_of_row, lengths).astype(np.float64))
    sought = targets(Query(question), scope.vocabulary)
    known = [
        target
        for target in sought
        if any(all(map(scope.vocabulary.__contains__, phrase)) for phrase in target.spellings)
    ]
    words = np.zeros(len(allowed), np.uint64)
    for bit, target in enumerate(weightiest(known)):
        at, counts = summed(*occurrences(scope.units_with, target), len(scope.row_of_unit))
        if not len(at):
            continue
        counts *= worth.take(at)
        if has_passages:
            units.add(at, counts, target.weight)
            at, counts = summed(scope.row_of_unit.take(at), counts, len(allowed))
        whole.add(at, counts, target.weight)
        if target.essential:
            np.add.at(words, at, np.uint64(1 << bit))
        sessions.add(*summed(scope.session_of_row.take(at), counts, len(sessions.score)), target.weight)
    unit_score = units.score if has_passages else whole.score
    score = sessions.score.take(scope.session_of_row)
    score *= whole.score > 0
    score += whole.score
    score += np.maximum.reduceat(unit_score, scope.first_unit[:-1]) if has_passages else unit_score
    needed = 1 if sum(target.essential for target in sought) <= 3 else 2
    return Matches(score, unit_score, allowed & (np.bitwise_count(words) >= needed), words)
