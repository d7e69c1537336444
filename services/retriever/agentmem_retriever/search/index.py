"""A positional index of a document's units, and the shape of their tree, as arrays."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.search.vocabulary import Vocabulary
from agentmem_retriever.search.words import BREAK, WORD, word_terms
from agentmem_retriever.units.document import NONE, Unit, bulk

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_UNITS_AT_ONCE = 5000


class Index(Vocabulary):
    def __init__(self, units: Sequence[Unit]) -> None:
        super().__init__()
        self._term_ids = defaultdict(count().__next__)
        self._sequence = self._read(units)
        self._term_ids = dict(self._term_ids)
        unit_at = self._unit_of_each_place()
        # Each term's places, and the unit of each, so that a term's units are one slice.
        self._by_term: Ints = np.argsort(self._sequence, kind="stable").astype(np.int32)
        self._unit_by_term: Ints = unit_at.take(self._by_term)
        self._unit_by_term.flags.writeable = False
        self._term_starts = np.concatenate([[0], np.cumsum(np.bincount(self._sequence))])

        self.size = len(units)
        self.length: Floats = np.bincount(unit_at, minlength=self.size).astype(np.float64) - 1
        self.parent: Ints = np.array([unit.parent for unit in units], np.int32)
        self.chars: Floats = np.array([bulk(unit.text) + len(unit.place) for unit in units], np.float64)
        self.prior: Floats = np.array([unit.prior for unit in units], np.float64)
        self.visible: Flags = self.chars > 0
        self.visible_before: Ints = np.concatenate([[0], np.cumsum(self.visible)]).astype(np.int32)
        # One past each unit's last descendant, and the units that have children, by depth.
        self.end, self.headings = _subtrees([unit.parent for unit in units])

    def _read(self, units: Sequence[Unit]) -> Ints:
        """Each distinct word is analysed once; the rest is array work."""
        word_ids: dict[str, int] = defaultdict(count().__next__)
        runs = [np.zeros(0, np.int32)]
        for start in range(0, len(units), _UNITS_AT_ONCE):
            texts = (
                f"{unit.keywords} {unit.text}".replace(BREAK, " ")
                for unit in units[start : start + _UNITS_AT_ONCE]
            )
            words = WORD.findall(BREAK.join(texts) + BREAK)
            runs.append(np.fromiter(map(word_ids.__getitem__, words), np.int32, len(words)))
        flat, sizes = list[int](), []
        for word in word_ids:
            found = word_terms(word)
            if len(found) > 1 and word.isalpha():
                self.compounds[word.lower()] = found
            flat += map(self._term_ids.__getitem__, found)
            sizes.append(len(found))
        words_read, size_of = np.concatenate(runs), np.array(sizes, np.int32)
        repeats = size_of[words_read]
        shift = (np.cumsum(size_of) - size_of)[words_read] - (np.cumsum(repeats) - repeats)
        sequence: Ints = np.array(flat, np.int32)[np.repeat(shift, repeats) + np.arange(repeats.sum())]
        return sequence

    def units_with(self, phrase: Sequence[str]) -> Ints:
        """A unit's index for each place where the terms stand in a row."""
        ids = [self._term_ids.get(each, NONE) for each in phrase]
        if not ids or NONE in ids:
            return np.zeros(0, np.int32)
        spans = [slice(*self._term_starts[each : each + 2].tolist()) for each in ids]
        if len(ids) == 1:
            return self._unit_by_term[spans[0]]
        rarest = min(range(len(ids)), key=lambda at: spans[at].stop - spans[at].start)
        starts, units = self._by_term[spans[rarest]] - rarest, self._unit_by_term[spans[rarest]]
        for at, term_id in enumerate(ids):
            if at != rarest:
                matching = np.flatnonzero(self._sequence.take(starts + at, mode="clip") == term_id)
                starts, units = starts.take(matching), units.take(matching)
        return units[(starts >= 0) & (starts + len(ids) <= len(self._sequence))]

    def is_everywhere(self, each: str) -> bool:
        term_id = self._term_ids.get(each)
        return (
            term_id is not None
            and self._term_starts[term_id + 1] - self._term_starts[term_id] > 10 + self.size / 4
        )

    def _unit_of_each_place(self) -> Ints:
        breaks = self._sequence == self._term_ids.get(BREAK)
        units: Ints = (np.cumsum(breaks) - breaks).astype(np.int32)
        return units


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
