"""The two models under sentence-transformers: on a GPU, or of any architecture.

Importing this takes seconds, and needs the extra `models`.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer

from agentmem_kv.hub import cached_first
from agentmem_retriever.semantic.models import MAX_TOKENS, Embedder, Reranker
from agentmem_retriever.vectors.store import Vectors


class TorchEmbedder(Embedder):
    def __init__(self, name: str, device: str) -> None:
        self._model = _load(SentenceTransformer, name, device)
        super().__init__(name, _tokenizer(self._model), on_cpu=device == "cpu")
        self._lock = threading.Lock()
        self._options = _options(self.batch_size) | {"normalize_embeddings": True}
        self.dimensions = len(self.passages(["warm-up"])[0])

    def passages(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            return np.asarray(self._model.encode_document(list(texts), **self._options), np.float32)

    def questions(self, texts: Sequence[str]) -> Vectors:
        with self._lock:
            return np.asarray(self._model.encode_query(list(texts), **self._options), np.float32)


class TorchReranker(Reranker):
    def __init__(self, name: str, device: str) -> None:
        self._model = _load(CrossEncoder, name, device)
        super().__init__(name, _tokenizer(self._model), on_cpu=device == "cpu")
        self.logits([("warm", "up")])

    def logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        scores = self._model.predict(
            list(pairs), activation_fn=torch.nn.Identity(), **_options(self.batch_size)
        )
        return np.asarray(scores, np.float32)


def has_cuda() -> bool:
    return torch.cuda.is_available()


def _options(batch_size: int) -> dict[str, Any]:
    return {"batch_size": batch_size, "show_progress_bar": False}


def _tokenizer(model: SentenceTransformer | CrossEncoder) -> Tokenizer:
    """A copy, because the model's own is not safe to use beside the thread that runs the model."""
    tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    return tokenizer


def _load(kind: type[SentenceTransformer] | type[CrossEncoder], name: str, device: str) -> Any:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model = cached_first(lambda name, **options: kind(name, device=device, **options), name)
    model.max_seq_length = min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
    return model.half() if device.startswith("cuda") else model
