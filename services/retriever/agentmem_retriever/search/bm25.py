"""Plain BM25, for many documents that stand alone."""

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.search.postings import Floats

_K1 = 1.2
_B = 0.75
Ids = NDArray[np.intp]


class Bm25:
    """Only the documents that have a length count."""

    def __init__(self, lengths: Floats) -> None:
        self._lengths, self._count = lengths, max(np.count_nonzero(lengths), 1)
        self._per_length = _K1 * _B / max(lengths.sum() / self._count, 1e-9)
        self.score = np.zeros(len(lengths))

    def add(self, at: Ids, counts: Floats, weight: float) -> None:
        holders = np.minimum(counts, 1).sum()
        rarity = np.log1p((self._count - holders + 0.5) / (holders + 0.5))
        gain = self._lengths.take(at)
        gain *= self._per_length
        gain += counts
        gain += _K1 * (1 - _B)
        np.divide(counts, gain, out=gain)
        gain *= weight * rarity * (_K1 + 1)
        np.add.at(self.score, at, gain)
