"""The lexical stream: BM25 over a memory's best passage, over all of it, and over its session."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.cues import about_user
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.telemetry import stage

_K1 = 1.2
_B = 0.75
_MAX_TARGETS = 60
# Sorting an id costs about as much as passing over this many documents.
_SORTING_COST = 30
# In a transcript, the assistant's words count this much less for a question about the user.
_ASSISTANT_DISCOUNT = 0.5
_UNIT_SHARE, _MEMORY_SHARE, _SESSION_SHARE = 0.3, 0.5, 0.5
Ids = NDArray[np.integer]
Places = Ids | slice
_ALL = slice(None)


@dataclass(frozen=True)
class Matches:
    # By row, by unit, and by row: whether it has enough of the question's own words to be shown unasked.
    score: Floats
    unit_score: Floats
    convincing: Flags


class _Level:
    """BM25 over documents of one kind, of which only those with a length count."""

    def __init__(self, lengths: Floats) -> None:
        self._count = max(np.count_nonzero(lengths), 1)
        self._saturation = lengths * (_K1 * _B / max(lengths.sum() / self._count, 1e-9)) + _K1 * (1 - _B)
        self.score = np.zeros(len(lengths))

    def add(self, at: Places, counts: Floats, weight: float) -> None:
        holders = np.minimum(counts, 1).sum()
        rarity = np.log1p((self._count - holders + 0.5) / (holders + 0.5))
        gain = counts + self._saturation[at]
        np.divide(counts, gain, out=gain)
        gain *= weight * rarity * (_K1 + 1)
        self.score[at] += gain


def _summed(ids: Ids, counts: Floats, size: int) -> tuple[Places, Floats]:
    """The counts by document. A frequent word's are for all documents, which is quicker than picking them."""
    if len(ids) * _SORTING_COST > size:
        return _ALL, np.bincount(ids, counts, size).astype(np.float64, copy=False)
    distinct, inverse = np.unique(ids, return_inverse=True)
    return distinct, np.bincount(inverse, counts).astype(np.float64, copy=False)


@stage("lexical")
def match(scope: Scope, question: str, allowed: Flags) -> Matches:
    """Only allowed memories enter the statistics, so a score says nothing about any other."""
    worth = allowed[scope.row_of_unit] * (1 - _ASSISTANT_DISCOUNT * about_user(question) * scope.by_assistant)
    units = _Level(np.where(worth > 0, scope.unit_length, 0))
    whole = _Level(lengths := np.bincount(scope.row_of_unit, scope.unit_length * worth).astype(np.float64))
    sessions = _Level(np.bincount(scope.session_of_row, lengths).astype(np.float64))
    sought = sorted(targets(Query(question), scope.vocabulary), key=lambda each: -each.weight)
    held = np.zeros(len(allowed), np.int8)
    known = [
        each for each in sought if any(all(map(scope.vocabulary.__contains__, one)) for one in each.spellings)
    ]
    for target in known[:_MAX_TARGETS]:
        found = [scope.units_with(phrase) for phrase in target.spellings]
        counts = np.repeat(list(target.spellings.values()), [len(each) for each in found])
        at, counts = _summed(np.concatenate(found, dtype=np.intp), counts, len(worth))
        counts *= worth[at]
        units.add(at, counts, target.weight)
        if len(worth) > len(allowed):
            at, counts = _summed(scope.row_of_unit[at], counts, len(allowed))
        whole.add(at, counts, target.weight)
        if target.essential:
            held[at] += counts > 0
        sessions.add(*_summed(scope.session_of_row[at], counts, len(sessions.score)), target.weight)
    best = np.maximum.reduceat(units.score, scope.first_unit[:-1])
    score = _UNIT_SHARE * best + _MEMORY_SHARE * whole.score
    score += _SESSION_SHARE * sessions.score[scope.session_of_row] * (score > 0)
    needed = 1 if sum(each.essential for each in sought) <= 3 else 2
    return Matches(score, units.score, held >= needed)
