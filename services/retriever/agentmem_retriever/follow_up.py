"""Deciding whether a new question needs more of an earlier result."""

from collections.abc import Sequence

import numpy as np

from agentmem_retriever.original import Original, Ranking
from agentmem_retriever.search.index import Flags

# Most later messages are new instructions that share a word or two with an old result by chance.
_MIN_COVERAGE = 0.34
# In log odds: how far a unit must beat all that was shown, and how far it may trail the best.
_MARGIN = 0.5
_SPREAD = 4.0


def better_than_shown(original: Original, ranking: Ranking, shown: Sequence[int]) -> Flags:
    seen = np.isin(original.fingerprints, shown)
    bar = max(
        ranking.score[seen & ranking.relevant].max(initial=-np.inf) + _MARGIN,
        ranking.score.max(initial=0) - _SPREAD,
    )
    better: Flags = ranking.relevant & ~seen & (ranking.score > bar)
    better &= ranking.coverage[better].max(initial=0) >= _MIN_COVERAGE
    return better
