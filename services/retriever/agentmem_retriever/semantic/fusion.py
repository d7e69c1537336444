"""Joining what the stages say into one score."""

from dataclasses import replace

import numpy as np

from agentmem_kv.settings import Fusion
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Floats

_RRF_K = 60
# Brings a sum of reciprocal ranks to about the range of the log odds that packing expects.
_RRF_SCALE = 400
# Log odds for each unit of cosine and of the reranker's logit, on the scale of the lexical score.
_DENSE = 14.0
# In a dialogue, cues and neighbours have already said much of what meaning would add.
_DENSE_IN_DIALOGUE = 7.0
_DENSE_GROUP = 3.0
_RERANK = 0.55
# How far ahead of the last hit a unit must be to count as relevant by its meaning alone.
_RELEVANT_LEAD = 0.1


def with_dense(original: Original, ranking: Ranking, lead: Floats, fusion: Fusion) -> Ranking:
    headed, grouped = original.surroundings.from_above(lead)
    direct = np.maximum(lead, headed)
    relevant = ranking.relevant | (original.index.visible & (direct > max(_RELEVANT_LEAD, lead.max() / 2)))
    if fusion == "rrf":
        score = _reciprocal(ranking.score) + _reciprocal(direct) * (direct > 0)
    else:
        spread = direct + 0.85 * original.surroundings.from_neighbours(lead)
        weight = _DENSE_IN_DIALOGUE if original.cues.is_dialogue else _DENSE
        score = ranking.score + weight * spread + _DENSE_GROUP * grouped
    return replace(ranking, score=score, relevant=relevant)


def with_rerank(original: Original, ranking: Ranking, logits: dict[int, float], fusion: Fusion) -> Ranking:
    """Units that were not judged keep their score, as does one that is judged about as poor as most."""
    units, values, score = list(logits), np.array(list(logits.values())), ranking.score.copy()
    if fusion == "rrf":
        score = _reciprocal(score)
        score[units] += _reciprocal(values)
    else:
        verdict = np.zeros(len(score))
        verdict[units] = values - np.quantile(values, 0.25)
        score += _RERANK * (verdict + 0.4 * original.surroundings.from_neighbours(np.maximum(verdict, 0)))
    return replace(ranking, score=score)


def _reciprocal(score: Floats) -> Floats:
    ranks = np.empty(len(score))
    ranks[np.argsort(-score, kind="stable")] = np.arange(1, len(score) + 1)
    return _RRF_SCALE / (_RRF_K + ranks)
