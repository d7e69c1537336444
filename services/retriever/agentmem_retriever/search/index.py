"""A positional index of a document's units, and the shape of their tree, as arrays."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from agentmem_retriever.search.postings import Flags, Floats, Ints, Postings, Terms
from agentmem_retriever.units.document import NONE, Unit, bulk


class Index(Postings):
    def __init__(self, units: Sequence[Unit]) -> None:
        super().__init__(Terms.of(units))
        self.parent: Ints = np.array([unit.parent for unit in units], np.int32)
        self.chars: Floats = np.array([bulk(unit.text) + len(unit.place) for unit in units], np.float64)
        self.prior: Floats = np.array([unit.prior for unit in units], np.float64)
        self.visible: Flags = self.chars > 0
        self.visible_before: Ints = np.concatenate([[0], np.cumsum(self.visible)]).astype(np.int32)
        # One past each unit's last descendant, and the units that have children, by depth.
        self.end, self.headings = _subtrees([unit.parent for unit in units])


def _subtrees(parents: list[int]) -> tuple[Ints, list[Ints]]:
    ends, depths = list(range(1, len(parents) + 1)), [0] * len(parents)
    for index in range(len(parents) - 1, -1, -1):
        if (parent := parents[index]) != NONE and ends[parent] < ends[index]:
            ends[parent] = ends[index]
    levels: dict[int, list[int]] = defaultdict(list)
    for index, parent in enumerate(parents):
        if ends[index] > index + 1:
            depths[index] = 0 if parent == NONE else depths[parent] + 1
            levels[depths[index]].append(index)
    return np.array(ends, np.int32), [np.array(levels[depth], np.int32) for depth in sorted(levels)]
