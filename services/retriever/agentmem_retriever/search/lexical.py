"""Scoring units by their words.

A unit is judged with its surroundings: its neighbours, its headings, and the rest of the record or
section that it lies in. For each thing sought, BM25's saturating term frequency is taken over each
of these, and their weighted sum is compared with the thing's frequency in the whole document. So a
name in a record's heading and a field in one of its lines together single out that line.
"""

from dataclasses import dataclass

import numpy as np

from agentmem_retriever.search.bm25 import MAX_TARGETS, occurrences, saturated
from agentmem_retriever.search.index import Index
from agentmem_retriever.search.postings import Floats, Ints
from agentmem_retriever.search.query import Target
from agentmem_retriever.search.surroundings import Surroundings

_LENGTH_WEIGHT = 0.7
_GROUP_SHARE = 0.8
_END_MATCH = 4.0


@dataclass(frozen=True)
class Matches:
    # The log odds that each unit is wanted, as far as words tell.
    score: Floats
    # The share of the question's own words that each unit holds, itself or in its headings.
    coverage: Floats
    # Each of the question's words, rarest first, with the units that hold that very word.
    words: list[tuple[str, Ints]]


class Lexical:
    def __init__(self, index: Index, surroundings: Surroundings) -> None:
        self._index, self._surroundings = index, surroundings
        self._units = max(int(index.visible.sum()), 1)
        self._lengths = index.length / max(index.length.sum() / self._units, 1.0)

    def match(self, targets: list[Target], end: int) -> Matches:
        """With `end` 1 or -1, the first or the last matches of each word are lifted."""
        size = self._index.size
        score, covered, essential = np.zeros(size), np.zeros(size), 0.0
        words: list[tuple[str, Ints]] = []
        found = [(target, *occurrences(self._index.units_with, target)) for target in targets]
        found.sort(key=lambda each: -each[0].weight * np.log1p(self._units / (len(each[1]) or np.inf)))
        for rank, (target, units, shares) in enumerate(found):
            rarity = target.weight * np.log1p(self._units / (len(units) + 1)) * target.essential
            essential += rarity
            if not len(units) or rank >= MAX_TARGETS:
                continue
            frequency = np.bincount(units, shares, size)
            own = saturated(frequency.astype(np.float64, copy=False), self._lengths, _LENGTH_WEIGHT)
            headed, grouped = self._surroundings.from_above(own)
            # Repeating what its heading says, as a record's links repeat its name, earns a unit nothing.
            direct = np.maximum(own, headed)
            strength = direct + self._surroundings.from_neighbours(own) + _GROUP_SHARE * grouped
            # A match on a related word only is worth less, however rare that word is.
            weight = target.weight * shares.max() ** 0.5
            score += weight * np.log1p(strength * (self._units / (own.sum() + 0.5)))
            if end and target.essential and len(hits := np.flatnonzero(own)) > 2:
                score[hits[::end]] += weight * _END_MATCH / np.sqrt(np.arange(1, len(hits) + 1))
            covered += rarity * (direct > 0.3)
            if target.essential:
                words.append((target.word, units[shares == 1.0]))
        return Matches(score, covered / (essential or 1.0), words)
