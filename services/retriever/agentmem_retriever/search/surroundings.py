"""How a match on one unit reaches the units around it."""

import numpy as np

from agentmem_retriever.search.index import Index
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.units.document import NONE, RECORD_LINES, Layout

# By distance from the match. What answers a match tends to follow it.
_NEIGHBOURS = {-2: 0.2, -1: 0.3, 1: 1.0, 2: 0.7}
# What a heading's match keeps as it passes each heading below it.
_DECAY = 0.7
# Below 1, a large group is not held to quite the density of a small one.
_SIZE_EXPONENT = 0.85


class Surroundings:
    def __init__(self, index: Index, layout: Layout) -> None:
        self._index = index
        filled = index.visible_before
        members = np.maximum(filled[index.end] - filled[:-1], 1)
        # A heading over the whole document, such as a table's, tells no unit from another.
        reach = 1 - members / max(filled[-1], 1)
        self._levels = [
            (
                level,
                reach[level],
                members[level] ** _SIZE_EXPONENT,
                np.where(index.visible[level], _DECAY, 1.0),
            )
            for level in index.headings
        ]
        fellows = np.bincount(index.parent + 1)[index.parent + 1]
        self._is_in_record = (index.parent != NONE) & (fellows <= RECORD_LINES)
        self._neighbours = [
            (distance, share * layout.neighbour_share * (np.roll(index.parent, distance) == index.parent))
            for distance, share in _NEIGHBOURS.items()
            if abs(distance) < index.size
        ]

    def from_neighbours(self, own: Floats) -> Floats:
        near = np.zeros(len(own))
        for distance, shares in self._neighbours:
            if distance > 0:
                near[distance:] += own[:-distance] * shares[distance:]
            else:
                near[:distance] += own[-distance:] * shares[:distance]
        return near

    def from_record(self, own: Floats) -> Floats:
        """For each unit of a small group, the best match in that group."""
        parent, best = self._index.parent, np.zeros(len(own) + 1)
        matched = np.flatnonzero(own)
        np.maximum.at(best, parent[matched], own[matched])
        near: Floats = best[parent] * self._is_in_record
        return near

    def from_above(self, own: Floats) -> tuple[Floats, Floats]:
        """For each unit, the best match among its headings, and the best density among its groups."""
        index, total = self._index, np.concatenate([[0.0], np.cumsum(own)])
        # One spare entry at the end stands for "no parent".
        headed, grouped = np.zeros(index.size + 1), np.zeros(index.size + 1)
        for level, reach, size, decay in self._levels:
            above = index.parent[level]
            headed[level] = np.maximum(own[level] * reach, headed[above] * decay)
            density = (total[index.end[level]] - total[level]) / size
            grouped[level] = np.maximum(density / (1 + density) * reach, grouped[above])
        return headed[index.parent], grouped[index.parent]
