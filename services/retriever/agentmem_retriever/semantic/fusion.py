"""Joining what the stages say into one score."""

from dataclasses import replace

import numpy as np

from agentmem_kv.settings import Fusion
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags, Floats, Ints

# How many passages count as near a question.
HITS = 150
_RRF_K = 60
# Brings a sum of reciprocal ranks to about the range of the log odds that packing expects.
_RRF_SCALE = 400
# Log odds for each unit of cosine and of the reranker's logit, on the scale of the lexical score.
_DENSE = 14.0
# In a dialogue, cues and neighbours have already said much of what meaning would add.
_DENSE_IN_DIALOGUE = 12.0
# Where no unit has much of the question, words match by chance. Meaning then counts this much.
_DENSE_ALONE, _COVERAGES = 30.0, (0.35, 0.7)
_DENSE_GROUP = 3.0
_NEIGHBOUR_SHARE, _FELLOW_SHARE = 0.55, 0.4
_RARE_UNITS = 12
_RERANK = 0.45
# How far ahead of the last hit a unit must be to count as relevant by its meaning alone.
_RELEVANT_LEAD = 0.1
_RELEVANT_SHARE = 0.3
# From this cosine on, a unit may answer a question with which it shares no word.
_ANSWERING = 0.3
# Cosines: of unrelated texts, and of texts that are alike.
UNRELATED, _ALIKE = 0.15, 0.25


def leads(similarity: Floats) -> Floats:
    """How much nearer to the question each passage is than the last of the best. Zero for most."""
    if not len(known := np.sort(similarity[~np.isnan(similarity)])):
        return np.zeros(len(similarity))
    lead: Floats = np.fmax(similarity - known[-min(HITS, len(known))], 0)
    return lead


def with_dense(
    original: Original, ranking: Ranking, similarity: Floats, of_unit: Ints, fusion: Fusion
) -> Ranking:
    """`similarity` is by passage, and `of_unit` gives each unit's passage."""
    # One spare entry at the end stands for "no passage".
    lead, cosine = (np.append(each, 0)[of_unit] for each in (leads(similarity), np.nan_to_num(similarity)))
    for word, units in ranking.words:
        # The model sees nothing in an id, and must not bury a unit that has the very one.
        if len(units) <= _RARE_UNITS and not original.cues.is_dialogue and not word.isalpha():
            lead[units] = lead.max()
    headed, grouped = original.surroundings.from_above(lead)
    direct = np.maximum(lead, headed)
    # A question often describes a record by one field, and asks for another.
    fellow = original.surroundings.from_record(lead) * (not original.cues.is_dialogue)
    is_near = np.maximum(direct, fellow) > max(_RELEVANT_LEAD, _RELEVANT_SHARE * lead.max())
    relevant = ranking.relevant | (original.index.visible & is_near)
    coverage = np.maximum(ranking.coverage, cosine * (cosine >= _ANSWERING))
    if fusion == "rrf":
        score = _reciprocal(ranking.score) + _reciprocal(direct) * (direct > 0)
    else:
        spread = (
            direct + _NEIGHBOUR_SHARE * original.surroundings.from_neighbours(lead) + _FELLOW_SHARE * fellow
        )
        least = _DENSE_IN_DIALOGUE if original.cues.is_dialogue else _DENSE
        weight = np.interp(ranking.coverage.max(initial=0), _COVERAGES, (_DENSE_ALONE, least))
        score = ranking.score + weight * spread + _DENSE_GROUP * grouped
    return replace(ranking, score=score, relevant=relevant, coverage=coverage)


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


def ranks(score: Floats) -> Floats:
    """From 1, for the highest."""
    found = np.empty(len(score))
    found[np.argsort(-score, kind="stable")] = np.arange(1, len(score) + 1)
    return found


def _reciprocal(score: Floats) -> Floats:
    return _RRF_SCALE / (_RRF_K + ranks(score))


def scaled(score: Floats) -> Floats:
    """So that the best is 1."""
    return score / best if (best := score.max(initial=0)) > 0 else score


def nearness(cosine: Floats, has_words: Flags) -> Floats:
    """On the scale of `scaled`. A text without a word of the question must be alike to count."""
    near: Floats = scaled(np.maximum(cosine - UNRELATED, 0)) * (has_words | (cosine >= _ALIKE))
    return near
