"""Scoring units by their words.

A unit is judged with its surroundings: its neighbours, its headings, and the rest of the record or
section that it lies in. For each thing sought, BM25's saturating term frequency is taken over each
of these, and their weighted sum is compared with the thing's frequency in the whole document. So a
name in a record's heading and a field in one of its lines together single out that line.
"""

from dataclasses import dataclass

import numpy as np

from agentmem_retriever.document import Layout
from agentmem_retriever.search.index import Floats, Index
from agentmem_retriever.search.query import Target

K1 = 1.2
B = 0.5
HEADING_SHARE = 1.0
SPREAD = 0.8
GROUP_SHARE = 0.6
DECAY = 0.7
BACKGROUND = 1.0
# By distance, from two units before to two after. What answers a match tends to follow it.
NEIGHBOURS = {-2: 0.3, -1: 0.6, 1: 1.0, 2: 0.4}
_MAX_TARGETS = 60


@dataclass(frozen=True)
class Matches:
    # The log odds that each unit is wanted, as far as words tell.
    score: Floats
    # The share of the question's own words that each unit holds, itself or in its headings.
    coverage: Floats


class Lexical:
    def __init__(self, index: Index, layout: Layout) -> None:
        self._index = index
        size = index.size
        mean_length = max(index.length.sum() / max(index.visible.sum(), 1), 1.0)
        self._saturation = K1 * (1 - B + B * index.length / mean_length)
        self._visible = max(int(index.visible.sum()), 1)
        filled = np.concatenate([[0], np.cumsum(index.visible)])
        self._members = np.maximum(filled[index.end] - filled[:-1], 1)
        # A heading over the whole document, such as a table's, tells no unit from another.
        self._reach = 1 - self._members / self._visible
        self._neighbours = []
        for distance, share in NEIGHBOURS.items():
            source = np.clip(np.arange(size) - distance, 0, size - 1)
            beside = (index.parent[source] == index.parent) & (source == np.arange(size) - distance)
            self._neighbours.append((source, beside * share * layout.neighbour_share))

    def match(self, targets: list[Target]) -> Matches:
        size = self._index.size
        score, covered, essential = np.zeros(size), np.zeros(size), 0.0
        found = [(target, *self._occurrences(target)) for target in targets]
        found.sort(key=lambda each: -each[0].weight * np.log1p(self._visible / (len(each[1]) or np.inf)))
        for rank, (target, units, shares) in enumerate(found):
            rarity = target.weight * np.log1p(self._visible / (len(units) + 1)) * target.essential
            essential += rarity
            if len(units) and rank < _MAX_TARGETS:
                frequency = np.bincount(units, shares, size)
                own = frequency * (K1 + 1) / (frequency + self._saturation)
                headed, grouped = self._inherited(own)
                near = sum(own[source] * share for source, share in self._neighbours)
                background = BACKGROUND * (own.sum() + 0.5) / self._visible
                # A match on a related word only is worth less, however rare that word is.
                weight = target.weight * min(1.0, shares.max() ** 0.5)
                score += weight * np.log1p(
                    (np.maximum(own, HEADING_SHARE * headed) + near + GROUP_SHARE * grouped) / background
                )
                covered += rarity * (own + headed > 0.3)
        return Matches(score, covered / (essential or 1.0))

    def _occurrences(self, target: Target) -> tuple[np.ndarray, Floats]:
        units = [self._index.units_with(phrase) for phrase in target.spellings]
        return np.concatenate(units), np.repeat(
            list(target.spellings.values()), [len(each) for each in units]
        )

    def _inherited(self, own: Floats) -> tuple[Floats, Floats]:
        """For each unit, the best match among its headings, and the best density among its groups."""
        index, total = self._index, np.concatenate([[0.0], np.cumsum(own)])
        # One spare entry at the end stands for "no parent".
        headed, grouped = np.zeros(index.size + 1), np.zeros(index.size + 1)
        for level in index.headings:
            above, reach = index.parent[level], self._reach[level]
            headed[level] = np.maximum(
                own[level] * reach, headed[above] * np.where(index.visible[level], DECAY, 1.0)
            )
            density = (total[index.end[level]] - total[level]) / self._members[level] ** SPREAD
            density = density / (1 + density)
            grouped[level] = np.maximum(density * reach, grouped[above])
        return headed[index.parent], grouped[index.parent]
