"""BM25, and finding a question's words. Originals, memories and assets are all searched with these."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.search.postings import Floats, Ints
from agentmem_retriever.search.query import Target

MAX_TARGETS = 60
_K1 = 1.2
Ids = NDArray[np.intp]


def weightiest(targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda target: -target.weight)[:MAX_TARGETS]


def occurrences(units_with: Callable[[Sequence[str]], Ints], target: Target) -> tuple[Ints, Floats]:
    """The unit of each place where a spelling of the target stands, and that spelling's share."""
    found = [units_with(phrase) for phrase in target.spellings]
    return np.concatenate(found), np.repeat(list(target.spellings.values()), [len(units) for units in found])


def summed(ids: Ids | Ints, counts: Floats, size: int) -> tuple[Ids, Floats]:
    """The counts by document. Ids come in rising runs, which sort quickly."""
    if len(ids) * 8 > size:
        sums = np.bincount(ids, counts, size)
        distinct = (sums > 0).nonzero()[0]
        return distinct, sums.take(distinct).astype(np.float64, copy=False)
    order = ids.argsort(kind="stable")
    ids, is_first = ids.take(order), np.ones(len(ids), np.bool_)
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    starts = is_first.nonzero()[0]
    return ids.take(starts).astype(np.intp), np.add.reduceat(counts.take(order), starts)


def saturated(counts: Floats, relative_lengths: Floats, length_weight: float = 0.75) -> Floats:
    """What a word's count is worth in documents of these lengths, where the mean length is 1."""
    return counts * (_K1 + 1) / (counts + _K1 * (1 - length_weight + length_weight * relative_lengths))


class Bm25:
    """For many documents that stand alone. Only those that have a length count."""

    def __init__(self, lengths: Floats) -> None:
        self._lengths, self._count = lengths, max(int(np.count_nonzero(lengths)), 1)
        self._mean_length = max(lengths.sum() / self._count, 1e-9)
        self.score = np.zeros(len(lengths))

    def rarity(self, holders: float) -> float:
        return float(np.log1p((self._count - holders + 0.5) / (holders + 0.5)))

    def add(self, at: Ids, counts: Floats, weight: float) -> None:
        rarity = self.rarity(np.minimum(counts, 1).sum())
        np.add.at(
            self.score, at, weight * rarity * saturated(counts, self._lengths.take(at) / self._mean_length)
        )
