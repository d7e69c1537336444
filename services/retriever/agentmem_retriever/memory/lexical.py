"""The lexical stream: BM25 over a memory's best passage, over all of it, and over its session, added up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.memory.routine import subject_of
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.bm25 import Bm25, occurrences, summed, weightiest
from agentmem_retriever.search.cues import about_user
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.telemetry import stage

# In a transcript, the assistant's words count this much less for a question about the user.
_ASSISTANT_DISCOUNT = 0.5
# In a question of no more words, one word of its subject is enough.
_FEW_WORDS = 3


@dataclass(frozen=True)
class Matches:
    # By row, and by unit.
    score: Floats
    unit_score: Floats
    # By row: whether it has enough of the question's own words to have something to do with it.
    convincing: Flags
    # By row: the share of the question's subject that its best unit holds. Rare words count most.
    coverage: Floats
    # By row: a bit for each of the question's own words that it has.
    words: NDArray[np.uint64]
    # How many of the question's words name a subject.
    subject_words: int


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
    sought = targets(Query(question), scope.postings)
    known = [
        target
        for target in sought
        if any(all(map(scope.postings.__contains__, phrase)) for phrase in target.spellings)
    ]
    words, subject_bits = np.zeros(len(allowed), np.uint64), 0
    covered = np.zeros(len(scope.row_of_unit), np.float32)
    # A word that no memory has is as rare as can be.
    subject = {each.word: each.weight * units.rarity(0) for each in subject_of(question, sought)}
    searched = scope.postings.affordable(weightiest(known))
    for word in {each.word for each in known} - {each.word for each in searched}:
        subject.pop(word, None)
    for bit, target in enumerate(searched):
        at, counts = summed(*occurrences(scope.postings.units_with, target), len(scope.row_of_unit))
        if not len(at):
            continue
        counts *= worth.take(at)
        if target.essential and target.word in subject:
            subject[target.word] = target.weight * units.rarity(np.minimum(counts, 1).sum())
            covered[at] += subject[target.word] * np.minimum(2 * counts, 1)
            subject_bits |= 1 << bit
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
    convincing = np.bitwise_count(words) >= 2
    if sum(target.essential for target in sought) <= _FEW_WORDS:
        convincing |= words & np.uint64(subject_bits) != 0
    coverage = np.maximum.reduceat(covered, scope.first_unit[:-1]) / (sum(subject.values()) or 1.0)
    return Matches(score, unit_score, allowed & convincing, coverage.astype(np.float64), words, len(subject))
