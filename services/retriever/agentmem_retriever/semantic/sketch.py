"""A quick guess at which passages are near a question, to embed those first.

The model embeds each word of its vocabulary once, alone. A passage is then judged by how near its
words are to the question, which costs a thousandth of embedding the passage.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from huggingface_hub import cached_assets_path
from numpy.typing import NDArray

from agentmem_kv.lazy import lazy
from agentmem_retriever.search.bm25 import Ids
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.semantic.models import Embedder
from agentmem_retriever.vectors.store import Vectors

_WORDS_AT_ONCE = 1024
# So many words that are related to a question are sought, among so many.
_RELATED, _COMMON_WORDS = 12, 30_000


class Lexicon:
    """A vector for each of the model's tokens. Tokens that say nothing have zeros."""

    def __init__(self, embedder: Embedder, embed: Callable[[Sequence[str]], Vectors]) -> None:
        """The first time, this takes about ten seconds. The vectors are then kept beside the models."""
        self.tokenizer = embedder.tokenizer
        # Another version of the model, under the same name, gives another file.
        version = embedder.name.encode() + np.signbit(embed(["version"])).tobytes()
        name = f"{hashlib.sha256(version).hexdigest()[:16]}.npy"
        try:
            self.vectors = np.load(cached_assets_path("agentmem-kv") / name, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            self.vectors = self._embed_words(embedder.dimensions, embed)
            with suppress(OSError):
                np.save(unfinished := cached_assets_path("agentmem-kv") / f"{os.getpid()}.npy", self.vectors)
                unfinished.replace(unfinished.with_name(name))

    def nearest_words(self, question: Vectors) -> list[str]:
        near = np.einsum("td,d->t", self._common_words[1], question)
        return self.tokenizer.decode_batch(
            [[each] for each in self._common_words[0][np.argsort(-near)[:_RELATED]].tolist()]
        )

    @lazy
    def _common_words(self) -> tuple[Ids, Vectors]:
        """A vocabulary lists its commonest tokens first."""
        ids = np.flatnonzero(self.vectors[:, 0])[:_COMMON_WORDS]
        return ids, self.vectors[ids].astype(np.float32)

    def _embed_words(self, dimensions: int, embed: Callable[[Sequence[str]], Vectors]) -> NDArray[np.float16]:
        ids = [[each] for each in range(self.tokenizer.get_vocab_size())]
        words = [word.lstrip("# ") for word in self.tokenizer.decode_batch(ids)]
        telling = [at for at, word in enumerate(words) if word.isalpha() and word.lower() not in STOP_WORDS]
        vectors, mean = np.zeros((len(words), dimensions), np.float16), None
        # Each part is spread over the vocabulary, so that the first part's mean stands for that of all.
        parts = -(-len(telling) // _WORDS_AT_ONCE)
        for some in (telling[start::parts] for start in range(parts)):
            own = embed([words[at] for at in some])
            mean = own.mean(axis=0) if mean is None else mean
            vectors[some] = (own - mean) / np.linalg.norm(own - mean, axis=1, keepdims=True)
        return vectors


class Sketch:
    """Some passages, as their words."""

    def __init__(self, lexicon: Lexicon, texts: Sequence[str]) -> None:
        encoded = lexicon.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        distinct = [set(each.ids) for each in encoded]
        self._lexicon, self._size = lexicon, len(texts)
        self._passages = np.repeat(np.arange(len(texts), dtype=np.int32), [*map(len, distinct)])
        self._tokens, self._words = np.unique(np.fromiter(chain(*distinct), np.int32), return_inverse=True)

    @lazy
    def _rarity(self) -> Floats:
        is_telling = self._lexicon.vectors[self._tokens, 0] != 0
        rarity: Floats = np.log1p(self._size / np.bincount(self._words)) * is_telling
        return rarity

    def nearness(self, question: Vectors) -> Floats:
        """By passage. Only the order means anything."""
        near = self._lexicon.vectors[self._tokens].astype(np.float32) @ question
        weights = self._rarity[self._words]
        sums = np.bincount(self._passages, weights * near[self._words], self._size)
        nearness: Floats = sums / np.sqrt(np.bincount(self._passages, weights**2, self._size) + 1e-9)
        return nearness
