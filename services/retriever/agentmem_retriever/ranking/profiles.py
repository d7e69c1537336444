"""The three profiles: which stages rank an original's units, and how long they may take."""

import logging
import time
from dataclasses import replace

import numpy as np

from agentmem_kv.errors import Unavailable
from agentmem_kv.settings import DEADLINE_MS, Settings
from agentmem_kv.text import both_ends, valid
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags, Floats
from agentmem_retriever.search.query import Query
from agentmem_retriever.semantic import fusion
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.semantic.passages import in_context
from agentmem_retriever.semantic.rerank import Rerank
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.telemetry import stage

log = logging.getLogger(__name__)

# Of the deadline, what is left for storing the original, writing the view and freezing it.
_RESERVE_S = 0.07
MODEL_WAIT_S = 300.0
_QUESTION_CHARS = 300


class Ranker:
    def __init__(self, settings: Settings, stages: Stages) -> None:
        self._settings, self._stages = settings, stages

    def rank(self, original: Original, query: Query, started: float, unseen: Flags | None = None) -> Ranking:
        """`started` is when the request came, by the monotonic clock. Models judge only `unseen` units."""
        ranking, stages, deadline = original.rank(query), self._stages, None
        if self._settings.profile == "thorough":
            stages.settled.wait(MODEL_WAIT_S)
        else:
            deadline = started + (self._settings.deadline_ms or DEADLINE_MS) / 1000 - _RESERVE_S
        if not stages.rank_views:
            return ranking
        question, degraded = short_question(query.text), {"models"} if stages.failed else set()
        try:
            if stages.dense and stages.dense.embedder.can_read(question):
                ranking = self._dense(stages.dense, original, ranking, question, deadline)
        except Exception as error:
            log.warning("Dense search failed: %s", error)
            degraded.add("qdrant" if isinstance(error, Unavailable) else "models")
        try:
            if stages.rerank and stages.rerank.reranker.can_read(question):
                ranking = self._rerank(stages.rerank, original, ranking, question, deadline, unseen)
        except Exception as error:
            log.warning("Reranking failed: %s", error)
            degraded.add("models")
        return replace(ranking, degraded=tuple(sorted(degraded)))

    @stage("dense")
    def _dense(
        self, dense: Dense, original: Original, ranking: Ranking, question: str, deadline: float | None
    ) -> Ranking:
        question = original.cues.without_speakers(question)
        lead: Floats | None
        if deadline is None:
            lead = dense.search_once_embedded(original, question)
        elif (
            lead := dense.search_if_embedded(original, question, (deadline - time.monotonic()) / 2)
        ) is None:
            return ranking
        return fusion.with_dense(original, ranking, lead, self._settings.fusion)

    @stage("rerank")
    def _rerank(
        self,
        rerank: Rerank,
        original: Original,
        ranking: Ranking,
        question: str,
        deadline: float | None,
        unseen: Flags | None,
    ) -> Ranking:
        eligible = np.flatnonzero(ranking.relevant if unseen is None else ranking.relevant & unseen)
        # Units that read the same are judged once.
        alike: dict[str, list[int]] = {}
        for unit in eligible[np.argsort(-ranking.score[eligible], kind="stable")][
            : 4 * rerank.max_candidates
        ].tolist():
            alike.setdefault(in_context(original, unit), []).append(unit)
            if len(alike) == rerank.max_candidates:
                break
        texts = list(alike)
        judged = rerank.judge(question, texts, deadline) if len(texts) > 1 else {}
        logits = {unit: logit for at, logit in judged.items() for unit in alike[texts[at]]}
        return fusion.with_rerank(original, ranking, logits, self._settings.fusion) if logits else ranking


def short_question(question: str) -> str:
    return valid(both_ends(question, _QUESTION_CHARS))
