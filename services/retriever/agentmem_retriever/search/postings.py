"""Where each term stands in a row of units."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.search.vocabulary import HeldVocabulary
from agentmem_retriever.search.words import BREAK, WORD, word_terms
from agentmem_retriever.units.document import NONE, Unit

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_UNITS_AT_ONCE = 5000


@dataclass(frozen=True)
class Terms:
    """The units' text as numbers. It can be joined without reading the text again."""

    names: list[str]
    # An index into `names` for each term of each unit. A unit ends with BREAK.
    sequence: Ints
    compounds: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, units: Sequence[Unit]) -> "Terms":
        """Each distinct word is analysed once; the rest is array work."""
        term_ids, compounds = defaultdict[str, int](count().__next__), dict[str, tuple[str, ...]]()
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
                compounds[word.lower()] = found
            flat += map(term_ids.__getitem__, found)
            sizes.append(len(found))
        words_read, size_of = np.concatenate(runs), np.array(sizes, np.int32)
        repeats = size_of[words_read]
        shift = (np.cumsum(size_of) - size_of)[words_read] - (np.cumsum(repeats) - repeats)
        sequence: Ints = np.array(flat, np.int32)[np.repeat(shift, repeats) + np.arange(repeats.sum())]
        return cls(list(term_ids), sequence, compounds)

    @classmethod
    def joined(cls, parts: Sequence["Terms"]) -> "Terms":
        term_ids = defaultdict[str, int](count().__next__)
        runs = [np.array([*map(term_ids.__getitem__, part.names)], np.int32)[part.sequence] for part in parts]
        compounds = {word: found for part in parts for word, found in part.compounds.items()}
        return cls(list(term_ids), np.concatenate(runs), compounds)

    def unit_of_each_place(self) -> Ints:
        breaks = self.sequence == (self.names.index(BREAK) if len(self.sequence) else NONE)
        units: Ints = (np.cumsum(breaks) - breaks).astype(np.int32)
        return units


class Postings(HeldVocabulary):
    def __init__(self, terms: Terms) -> None:
        super().__init__(dict(zip(terms.names, count())), terms.compounds)
        self._sequence, unit_at = terms.sequence, terms.unit_of_each_place()
        # Each term's places, and the unit of each, so that a term's units are one slice.
        narrow = self._sequence.astype(np.min_scalar_type(len(terms.names)))  # 16 bits sort far faster.
        self._by_term: Ints = np.argsort(narrow, kind="stable").astype(np.int32)
        self._unit_by_term: Ints = unit_at.take(self._by_term)
        self._unit_by_term.flags.writeable = False
        self._term_starts = np.concatenate([[0], np.cumsum(np.bincount(self._sequence))])
        self.length: Floats = np.bincount(unit_at).astype(np.float64) - 1
        self.size = len(self.length)

    def units_with(self, phrase: Sequence[str]) -> Ints:
        ids = [self._term_ids.get(each, NONE) for each in phrase]
        if not ids or NONE in ids:
            return np.zeros(0, np.int32)
        spans = [slice(*self._term_starts[each : each + 2].tolist()) for each in ids]
        if len(ids) == 1:
            return self._unit_by_term[spans[0]]
        rarest = min(range(len(ids)), key=lambda at: spans[at].stop - spans[at].start)
        places, units = self._by_term[spans[rarest]], self._unit_by_term[spans[rarest]]
        for at, term_id in enumerate(ids):
            if at != rarest:
                # Past either end lies the last BREAK, at which no phrase goes on.
                beside = self._sequence.take(np.add(places, at - rarest, dtype=np.intp), mode="wrap")
                matching = (beside == term_id).nonzero()[0]
                places, units = places.take(matching), units.take(matching)
        return units

    def is_everywhere(self, each: str) -> bool:
        term_id = self._term_ids.get(each)
        return (
            term_id is not None
            and self._term_starts[term_id + 1] - self._term_starts[term_id] > 10 + self.size / 4
        )
