"""Other ways to fit a tool result into a prompt, to compare the gateway with."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from agentmem_cli.replaying.prompts import Meter
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

_CHUNK_TOKENS = 290
_CANDIDATES = 16
_KEPT = 4
_RRF_K = 60


def truncated(text: str, meter: Meter, budget_tokens: int) -> str:
    return text[: meter.counter.fitting_chars(text, budget_tokens)]


def with_excerpts(request: JsonObject, excerpt: Callable[[str, str], str]) -> JsonObject:
    """`excerpt` gets each tool result, and the latest of the user's messages."""
    asked = [each["content"] for each in request["messages"] if each["role"] == "user"]
    question = next((each for each in reversed(asked) if isinstance(each, str)), "")
    messages = [
        each | {"content": excerpt(each["content"], question)}
        if each["role"] == "tool" and isinstance(each.get("content"), str)
        else each
        for each in request["messages"]
    ]
    return request | {"messages": messages}


@dataclass(frozen=True)
class _Chunks:
    texts: list[str]
    words: list[Counter[str]]
    vectors: np.ndarray


class Recipe:
    """Fixed chunks, BM25 and dense search joined by reciprocal rank, a cross-encoder over 16, the best 4.

    It has the same two models as the gateway, in int8 like the gateway's.
    """

    def __init__(self, meter: Meter) -> None:
        import warnings

        import torch
        from sentence_transformers import CrossEncoder, SentenceTransformer

        self._meter, self.index = meter, lru_cache(64)(self._index)
        self._embedder = SentenceTransformer(Settings.model_fields["embedding_model"].default, device="cpu")
        self._reranker = CrossEncoder(Settings.model_fields["rerank_model"].default, device="cpu")
        quantization: Any = torch.ao.quantization
        with warnings.catch_warnings(action="ignore"):
            for model in (self._embedder, self._reranker):
                quantization.quantize_dynamic(
                    model, {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}, inplace=True
                )

    def excerpt(self, text: str, question: str) -> str:
        if len((chunks := self.index(text)).texts) <= _KEPT:
            return text
        fused, texts = np.zeros(len(chunks.texts)), chunks.texts
        for scores in (_bm25(chunks, question), chunks.vectors @ np.asarray(self._embedder.encode(question))):
            fused[np.argsort(-scores, kind="stable")] += 1 / (_RRF_K + 1 + np.arange(len(fused)))
        candidates = np.argsort(-fused, kind="stable")[:_CANDIDATES]
        judged = np.asarray(
            self._reranker.predict([(question, texts[at]) for at in candidates], batch_size=4)
        )
        return "".join(texts[at] for at in sorted(candidates[np.argsort(-judged)[:_KEPT]]))

    def _index(self, text: str) -> _Chunks:
        texts = self._cut(text)
        vectors: Any = self._embedder.encode(texts, batch_size=8) if len(texts) > _KEPT else []
        return _Chunks(texts, [Counter(_words(each)) for each in texts], np.asarray(vectors))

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


def _bm25(chunks: _Chunks, question: str) -> np.ndarray:
    lengths = np.array([words.total() for words in chunks.words])
    saturation, scores = 1.2 * (0.25 + 0.75 * lengths / max(lengths.mean(), 1)), np.zeros(len(lengths))
    for word in set(_words(question)):
        counts = np.array([words[word] for words in chunks.words])
        holders = np.count_nonzero(counts)
        scores += (
            math.log(1 + (len(counts) - holders + 0.5) / (holders + 0.5)) * counts / (counts + saturation)
        )
    return scores


def _words(text: str) -> list[str]:
    return re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.lower())
