"""Other ways to fit a tool result into a prompt, to compare the gateway with."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np

from agentmem_bench.prompts import Meter

_CHUNK_TOKENS = 290
_CANDIDATES = 16
_KEPT = 4
_RRF_K = 60


def truncated(text: str, meter: Meter, budget_tokens: int) -> str:
    return text[: meter.counter.fitting_chars(text, budget_tokens)]


class Recipe:
    """Fixed chunks, BM25 and dense search joined by reciprocal rank, a cross-encoder over 16, the best 4.

    It has the same two models as the gateway, in int8 like the gateway's.
    """

    def __init__(self, meter: Meter, embedding_model: str, rerank_model: str) -> None:
        import warnings

        import torch
        from sentence_transformers import CrossEncoder, SentenceTransformer

        self._meter, self._text = meter, ""
        self._embedder = SentenceTransformer(embedding_model, device="cpu")
        self._reranker = CrossEncoder(rerank_model, device="cpu")
        quantization: Any = torch.ao.quantization
        with warnings.catch_warnings(action="ignore"):
            for model in (self._embedder, self._reranker):
                quantization.quantize_dynamic(
                    model, {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}, inplace=True
                )

    def excerpt(self, text: str, question: str) -> str:
        if text != self._text:
            self._text, self._chunks = text, self._cut(text)
            self._words = [Counter(_words(chunk)) for chunk in self._chunks]
            self._vectors = np.asarray(self._embedder.encode(self._chunks, batch_size=8))
        fused = np.zeros(len(self._chunks))
        for scores in (self._bm25(question), self._vectors @ np.asarray(self._embedder.encode(question))):
            fused[np.argsort(-scores, kind="stable")] += 1 / (_RRF_K + 1 + np.arange(len(fused)))
        candidates = np.argsort(-fused, kind="stable")[:_CANDIDATES]
        judged = np.asarray(
            self._reranker.predict([(question, self._chunks[at]) for at in candidates], batch_size=4)
        )
        return "".join(self._chunks[at] for at in sorted(candidates[np.argsort(-judged)[:_KEPT]]))

    def _cut(self, text: str) -> list[str]:
        """At a line's end where there is one."""
        chunks, start = [], 0
        while start < len(text):
            chunk = truncated(text[start : start + _CHUNK_TOKENS * 8], self._meter, _CHUNK_TOKENS)
            if start + len(chunk) < len(text) and (line_end := chunk.rfind("\n", len(chunk) // 2)) > 0:
                chunk = chunk[: line_end + 1]
            chunks.append(chunk)
            start += len(chunk)
        return chunks

    def _bm25(self, question: str) -> np.ndarray:
        lengths = np.array([words.total() for words in self._words])
        saturation, scores = 1.2 * (0.25 + 0.75 * lengths / max(lengths.mean(), 1)), np.zeros(len(lengths))
        for word in set(_words(question)):
            counts = np.array([words[word] for words in self._words])
            holders = np.count_nonzero(counts)
            scores += (
                math.log(1 + (len(counts) - holders + 0.5) / (holders + 0.5)) * counts / (counts + saturation)
            )
        return scores


def _words(text: str) -> list[str]:
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.lower())
