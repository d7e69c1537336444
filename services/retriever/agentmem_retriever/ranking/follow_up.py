"""Deciding whether a new question needs more of an earlier result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.index import Flags
from agentmem_retriever.search.query import Query

# Most later messages are new instructions that share a word or two with an old result by chance.
_MIN_COVERAGE = 0.34
# In log odds: how far a unit must beat all that was shown, and how far it may trail the best.
_MARGIN = 0.5
_SPREAD = 4.0


@dataclass(frozen=True)
class Offer:
    # Which of the results has the evidence.
    position: int
    ranking: Ranking
    units: Flags

    @property
    def coverage(self) -> float:
        return float(self.ranking.coverage[self.units].max())


def best_offer(known: Sequence[tuple[Original, Sequence[int]]], query: Query) -> Offer | None:
    """Takes each result with what was shown of it. It runs on every new question, so it uses no model."""
    offers = []
    for position, (original, shown) in enumerate(known):
        ranking = original.rank(query)
        if (units := _better_than_shown(original, ranking, shown)).any():
            offers.append(Offer(position, ranking, units))
    return max(reversed(offers), key=lambda offer: offer.coverage, default=None)


def _better_than_shown(original: Original, ranking: Ranking, shown: Sequence[int]) -> Flags:
    seen = ~original.unseen(shown)
    bar = max(
        ranking.score[seen & ranking.relevant].max(initial=-np.inf) + _MARGIN,
        ranking.score.max(initial=0) - _SPREAD,
    )
    better: Flags = ranking.relevant & ~seen & (ranking.score > bar)
    better &= ranking.coverage[better].max(initial=0) >= _MIN_COVERAGE
    return better
