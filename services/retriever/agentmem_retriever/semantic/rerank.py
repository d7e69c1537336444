"""Asking the cross-encoder about as many of the best units as time allows."""

import time
from collections.abc import Sequence
from concurrent.futures import wait

import numpy as np

from agentmem_retriever.semantic.batcher import Batcher, Urgency
from agentmem_retriever.semantic.models import Reranker
from agentmem_retriever.units.document import bulk
from agentmem_retriever.vectors.store import Vectors

# Long units count for several candidates, so that the work per question is bounded.
_CHARS_PER_CANDIDATE = 170
_MIN_CANDIDATES = 6


class Rerank:
    def __init__(self, reranker: Reranker, batcher: Batcher, max_candidates: int) -> None:
        self.reranker, self._batcher, self.max_candidates = reranker, batcher, max_candidates
        # A running estimate for this machine.
        self._chars_per_s = 30_000.0

    def judge(self, question: str, texts: list[str], deadline: float | None) -> dict[int, float]:
        """Log odds by position in `texts`, which come best first. Those not reached are left out."""
        room = self.max_candidates * _CHARS_PER_CANDIDATE * 1.0
        if deadline is not None:
            room = min(room, (deadline - time.monotonic()) * self._chars_per_s * 0.85)
        count = int(np.searchsorted(np.cumsum([bulk(question) + bulk(text) for text in texts]), room))
        if count < min(_MIN_CANDIDATES, len(texts)) and deadline is not None:
            self._chars_per_s *= 1.05  # Else one slow moment would switch reranking off for good.
            return {}
        order, size = sorted(range(count), key=lambda at: len(texts[at])), self.reranker.batch_size
        batches = [order[start : start + size] for start in range(0, count, size)]
        jobs = [
            self._batcher.submit(self._timed, [(question, texts[at]) for at in batch], size, Urgency.question)
            for batch in batches
        ]
        done, late = wait(jobs, None if deadline is None else max(0.0, deadline - time.monotonic()))
        for job in late:
            job.cancel()
        return {
            at: float(logit)
            for batch, job in zip(batches, jobs, strict=True)
            if job in done
            for at, logit in zip(batch, job.result(), strict=True)
        }

    def _timed(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        started = time.monotonic()
        logits = self.reranker.logits(pairs)
        rate = sum(bulk(question) + bulk(text) for question, text in pairs) / max(
            time.monotonic() - started, 1e-4
        )
        self._chars_per_s += 0.1 * (rate - self._chars_per_s)
        return logits
