"""The three profiles: which stages rank an original's units, and how long they may take."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from agentmem_kv.errors import Unavailable
from agentmem_kv.settings import DEADLINE_MS, Settings
from agentmem_kv.text import both_ends, valid
from agentmem_retriever.originals.original import Original, Ranking
from agentmem_retriever.search.postings import Flags, Ints
from agentmem_retriever.search.query import Query
from agentmem_retriever.semantic import fusion
from agentmem_retriever.semantic.batcher import Urgency
from agentmem_retriever.semantic.dense import Corpus, Dense
from agentmem_retriever.semantic.passages import cut_passages, in_context
from agentmem_retriever.semantic.rerank import Rerank
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.telemetry import stage
from agentmem_retriever.vectors.store import Vectors

log = logging.getLogger(__name__)

# Of the deadline, what is left for storing the original, writing the view and freezing it.
_RESERVE_S = 0.07
MODEL_WAIT_S = 300.0
_QUESTION_CHARS = 300
# No model is asked if a few units, and no more, hold this share of the question's words.
_CONCLUSIVE, _CONCLUSIVE_UNITS = 0.95, 3
# For a later question, no model is asked if any unit holds this share.
_WORDS_SUFFICE = 0.55
_CHARS_PER_TOKEN = 3


class Ranker:
    def __init__(self, settings: Settings, stages: Stages) -> None:
        self._settings, self._stages = settings, stages
        # With each unit's passage.
        self._corpora: WeakKeyDictionary[Original, tuple[Corpus, Ints]] = WeakKeyDictionary()

    def rank(
        self,
        original: Original,
        query: Query,
        started: float,
        budget_tokens: int,
        unseen: Flags | None = None,
    ) -> Ranking:
        """`started` is when the request came, by the monotonic clock. Models judge only `unseen` units.

        The reranker gets the time that embedding leaves, since it finds less in the same time.
        """
        deadline, rerank = self.deadline(started), self._stages.rerank
        ranking, question = original.rank(query), short_question(query.text)
        # In a dialogue, an answer is often spread over turns that say it in other words.
        is_conclusive = (
            deadline is not None and not original.cues.is_dialogue and _is_conclusive(ranking, unseen)
        )
        ranking = self._with_dense(original, ranking, "" if is_conclusive else question, deadline, {})
        eligible = ranking.relevant if unseen is None else ranking.relevant & unseen
        # If all that is relevant fits, its order changes nothing.
        overflows = original.index.chars[eligible].sum() > budget_tokens * _CHARS_PER_TOKEN
        try:
            if rerank and overflows and not is_conclusive and rerank.reranker.can_read(question):
                ranking = self._rerank(rerank, original, ranking, question, deadline, eligible)
        except Exception as error:
            log.warning("Reranking failed: %s", error)
            ranking = _degraded(ranking, "models")
        return _degraded(ranking, "models") if self._stages.failed else ranking

    def rank_known(self, originals: Sequence[Original], query: Query, started: float) -> list[Ranking]:
        """For a new question on earlier results, the latest last. To be quick, nothing is reranked."""
        deadline, question = self.deadline(started), short_question(query.text)
        rankings, asked = [original.rank(query) for original in originals], dict[str, Future[Vectors]]()
        if deadline is not None and any(each.coverage.max(initial=0) >= _WORDS_SUFFICE for each in rankings):
            return rankings
        for at, original in reversed([*enumerate(originals)]):
            rankings[at] = self._with_dense(original, rankings[at], question, deadline, asked)
        return rankings

    def deadline(self, started: float) -> float | None:
        """By the monotonic clock. `thorough` has none, and waits for the models."""
        if self._settings.profile == "thorough":
            self._stages.settled.wait(MODEL_WAIT_S)
            return None
        return started + (self._settings.deadline_ms or DEADLINE_MS) / 1000 - _RESERVE_S

    def _with_dense(
        self,
        original: Original,
        ranking: Ranking,
        question: str,
        deadline: float | None,
        asked: dict[str, Future[Vectors]],
    ) -> Ranking:
        """Even without a question the original is embedded, behind the request, for later questions."""
        if not (dense := self._stages.dense):
            return ranking
        if not (question and dense.embedder.can_read(question)):
            dense.searchers.submit(lambda: dense.complete_later(self._corpus(dense, original)[0]))
            return ranking
        try:
            if (question := original.cues.without_speakers(question)) not in asked:
                asked[question] = dense.ask(question)
            return self._search(dense, original, ranking, asked[question], deadline)
        except Exception as error:
            log.warning("Dense search failed: %s", error)
            return _degraded(ranking, "qdrant" if isinstance(error, Unavailable) else "models")

    @stage("dense")
    def _search(
        self,
        dense: Dense,
        original: Original,
        ranking: Ranking,
        asked: Future[Vectors],
        deadline: float | None,
    ) -> Ranking:
        corpus, of_unit = self._corpus(dense, original)
        if deadline is None:
            ranking = _completed(dense, corpus, ranking)
        by_words = np.zeros(len(corpus.texts) + 1)
        np.maximum.at(by_words, of_unit, ranking.score * ranking.relevant)
        similarity = dense.search(corpus, asked.result()[0], by_words[:-1], deadline)
        dense.complete_later(corpus)
        return fusion.with_dense(original, ranking, similarity, of_unit, self._settings.fusion)

    def _corpus(self, dense: Dense, original: Original) -> tuple[Corpus, Ints]:
        if original not in self._corpora:
            passages = cut_passages(original)
            corpus = dense.corpus(original.tenant, original.digest, passages.texts, is_kept=True)
            corpus.forgotten |= original.forgotten
            self._corpora.setdefault(original, (corpus, passages.of_unit))
        return self._corpora[original]

    @stage("rerank")
    def _rerank(
        self,
        rerank: Rerank,
        original: Original,
        ranking: Ranking,
        question: str,
        deadline: float | None,
        eligible: Flags,
    ) -> Ranking:
        units = np.flatnonzero(eligible)
        best = units[np.argsort(-ranking.score[units], kind="stable")][: 4 * rerank.max_candidates]
        # Units that read the same are judged once.
        alike: dict[str, list[int]] = {}
        for unit in best.tolist():
            alike.setdefault(in_context(original, unit), []).append(unit)
            if len(alike) == rerank.max_candidates:
                break
        texts = list(alike)
        judged = rerank.judge(question, texts, deadline) if len(texts) > 1 else {}
        logits = {unit: logit for at, logit in judged.items() for unit in alike[texts[at]]}
        return fusion.with_rerank(original, ranking, logits, self._settings.fusion) if logits else ranking


def short_question(question: str) -> str:
    return valid(both_ends(question, _QUESTION_CHARS))


def _is_conclusive(ranking: Ranking, unseen: Flags | None) -> bool:
    coverage = ranking.coverage if unseen is None else ranking.coverage[unseen]
    return 0 < int(np.count_nonzero(coverage >= _CONCLUSIVE)) <= _CONCLUSIVE_UNITS


def _completed(dense: Dense, corpus: Corpus, ranking: Ranking) -> Ranking:
    try:
        dense.complete(corpus, Urgency.awaited)
    except Unavailable as error:  # The search then makes the vectors, and holds them in memory.
        log.warning("Vectors could not be stored: %s", error)
        return _degraded(ranking, "qdrant")
    return ranking


def _degraded(ranking: Ranking, part: str) -> Ranking:
    return replace(ranking, degraded=tuple(sorted({*ranking.degraded, part})))
