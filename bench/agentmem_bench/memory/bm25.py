"""Plain BM25 over lower-case words, as a baseline."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

_K1, _B = 1.2, 0.75


class Bm25:
    def __init__(self, texts: Sequence[str]) -> None:
        self._counts = [Counter(_words(text)) for text in texts]
        self._mean_length = fmean(counts.total() for counts in self._counts)

    def best(self, question: str, limit: int) -> list[int]:
        """Indexes of texts. Of equals, the later goes first."""
        scores = defaultdict[int, float](float)
        for word in _words(question):
            holders = [index for index, counts in enumerate(self._counts) if word in counts]
            rarity = math.log1p((len(self._counts) - len(holders) + 0.5) / (len(holders) + 0.5))
            for index in holders:
                count, length = self._counts[index][word], self._counts[index].total() / self._mean_length
                scores[index] += rarity * count * (_K1 + 1) / (count + _K1 * (1 - _B + _B * length))
        return sorted(scores, key=lambda index: (-scores[index], -index))[:limit]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
