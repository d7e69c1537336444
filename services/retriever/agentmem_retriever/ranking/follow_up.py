"""Deciding whether a new question needs more of an earlier result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.ranking.profiles import Ranker
from agentmem_retriever.search.postings import Flags
from agentmem_retriever.search.query import Query

_ASKS = re.compile(
    r"[?？]|(?:^|[.!,:\n] ?|\band |please )"
    r"(?:wh(?:at|ich|o|ose|en|ere|y)|how|find|show|list|tell|give|name|count)\b",
    re.IGNORECASE,
)
# The share of the message's words that one new unit must hold. Most messages that ask nothing are new
# instructions, which share a word or two with an old result by chance.
_QUESTION_COVERAGE = 0.15
_INSTRUCTION_COVERAGE = 0.34
# In log odds, by how much that unit must beat all that was shown. For a question it may fall a little short.
_QUESTION_MARGIN = -2.0
_INSTRUCTION_MARGIN = 0.5
# In log odds, how far the evidence for an instruction may trail the best unit.
_SPREAD = 4.0


@dataclass(frozen=True)
class Offer:
    # Which of the results has the evidence.
    position: int
    ranking: Ranking
    units: Flags
    unseen: Flags

    @property
    def coverage(self) -> float:
        return float(self.ranking.coverage[self.units].max())


def best_offer(
    known: Sequence[tuple[Original, Sequence[int]]], query: Query, ranker: Ranker, started: float
) -> Offer | None:
    """Takes each result with what was shown of it. An instruction is matched by its words alone."""
    originals, offers = [original for original, _ in known], []
    if _ASKS.search(query.question):
        rankings, wanted = ranker.rank_known(originals, query, started), _for_question
    else:
        rankings, wanted = [original.rank(query) for original in originals], _for_instruction
    for position, ((original, shown), ranking) in enumerate(zip(known, rankings, strict=True)):
        unseen = original.unseen(shown)
        if (units := wanted(ranking, unseen)).any():
            offers.append(Offer(position, ranking, units, unseen))
    return max(reversed(offers), key=lambda offer: offer.coverage, default=None)


def _for_question(ranking: Ranking, unseen: Flags) -> Flags:
    """All that a view for this question would hold, unless the prompt has better evidence already."""
    leading = _beating_shown(ranking, unseen, _QUESTION_MARGIN)
    is_needed = bool(ranking.coverage[leading].max(initial=0) >= _QUESTION_COVERAGE)
    return ranking.relevant & unseen & is_needed


def _for_instruction(ranking: Ranking, unseen: Flags) -> Flags:
    leading = _beating_shown(ranking, unseen, _INSTRUCTION_MARGIN)
    leading &= ranking.score > ranking.score.max(initial=0) - _SPREAD
    return leading & bool(ranking.coverage[leading].max(initial=0) >= _INSTRUCTION_COVERAGE)


def _beating_shown(ranking: Ranking, unseen: Flags, margin: float) -> Flags:
    best_shown = ranking.score[ranking.relevant & ~unseen].max(initial=-np.inf)
    beating: Flags = ranking.relevant & unseen & (ranking.score > best_shown + margin)
    return beating
