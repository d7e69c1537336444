"""Loading the models in the background, so that the service answers from its first second."""

import ctypes
import gc
import importlib.util
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial

from agentmem_kv import memories
from agentmem_kv.settings import MULTILINGUAL_MODEL, NO_MODEL, Settings
from agentmem_retriever.semantic.batcher import Batcher, Urgency
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.semantic.models import Embedder, Reranker
from agentmem_retriever.semantic.rerank import Rerank
from agentmem_retriever.semantic.sketch import Lexicon
from agentmem_retriever.vectors.store import VectorStore

log = logging.getLogger(__name__)

_RETRY_S = 300.0
# These are known to run alike with and without PyTorch.
_PLAIN_BERTS = (
    Settings.model_fields["embedding_model"].default,
    Settings.model_fields["rerank_model"].default,
    MULTILINGUAL_MODEL,
)


class Stages:
    """A stage is None while its model loads, if that failed, or if it is switched off."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Background work has a thread of its own, so that no question waits for one of its batches.
        self.batcher, self.background = Batcher(), Batcher()
        self.dense: Dense | None = None
        self.rerank: Rerank | None = None
        # Whether a model is missing that the settings insist on. Requests then say that they are degraded.
        self.failed = False
        self.settled = threading.Event()
        self._store: VectorStore | None = None
        self._store_lock = threading.Lock()
        if settings.profile == "fast":
            self.settled.set()
        else:
            threading.Thread(target=self._load_all, daemon=True).start()

    def forget_held(self, tenant: str, digest: str) -> None:
        """What this process holds in memory, which is nothing of a memory."""
        if self.dense and not memories.is_revision(digest):
            self.dense.forget(tenant, digest)

    def forget(self, tenant: str, digest: str) -> None:
        """Vectors that were made under another profile go too."""
        self.forget_held(tenant, digest)
        if self._settings.qdrant_url or (self._settings.data_dir / "vectors").exists():
            self._vectors().forget(tenant, digest)

    def close(self) -> None:
        self.batcher.close()
        self.background.close()
        if self._store:
            self._store.close()

    def _vectors(self) -> VectorStore:
        with self._store_lock:
            if self._store is None and self._settings.qdrant_url:
                from agentmem_retriever.vectors.server import connect

                self._store = connect(self._settings.qdrant_url, self._settings.qdrant_api_key)
            elif self._store is None:
                from agentmem_retriever.vectors.embedded import EmbeddedVectors

                self._store = EmbeddedVectors(self._settings.data_dir / "vectors")
            return self._store

    def _load_all(self) -> None:
        settings, is_told = self._settings, False
        loaders = {settings.embedding_model: self._load_dense, settings.rerank_model: self._load_rerank}
        loaders.pop(NO_MODEL, None)
        while causes := {name: cause for name, load in loaders.items() if (cause := _failure(name, load))}:
            loaders = {name: loaders[name] for name in causes}
            if not is_told:
                names, why = " and ".join(causes), "; ".join(dict.fromkeys(causes.values()))
                log.warning("Cannot load %s, so retrieval goes on without it: %s", names, why)
            is_told = True
            self.failed = settings.profile == "thorough" or not set(loaders) <= set(_PLAIN_BERTS[:2])
            self._load_lexicon()
            self.settled.set()
            time.sleep(_RETRY_S)
        self.failed = False
        self._load_lexicon()
        gc.collect()
        self.settled.set()
        log.info("The models are ready")

    def _load_rerank(self, name: str) -> None:
        reranker: Reranker
        if device := self._torch_device(name):
            from agentmem_retriever.semantic.torch_models import TorchReranker

            reranker = TorchReranker(name, device)
        else:
            from agentmem_retriever.semantic.cpu_models import CpuReranker

            reranker = CpuReranker(name)
        self.rerank = Rerank(reranker, self.batcher, self._settings.rerank_candidates)

    def _load_dense(self, name: str) -> None:
        embedder: Embedder
        if device := self._torch_device(name):
            from agentmem_retriever.semantic.torch_models import TorchEmbedder

            embedder = TorchEmbedder(name, device)
        else:
            from agentmem_retriever.semantic.cpu_models import CpuEmbedder

            embedder = CpuEmbedder(name)
        self.dense = Dense(embedder, self._vectors(), self.batcher, self.background)

    def _load_lexicon(self) -> None:
        """Only a search with a deadline has to choose what it embeds."""
        if (dense := self.dense) and not dense.lexicon and self._settings.profile == "auto":
            with suppress(CancelledError):
                embed = partial(dense.passage_vectors, urgency=Urgency.background)
                dense.lexicon = Lexicon(dense.embedder, embed)

    def _torch_device(self, model: str) -> str:
        """Empty if the model runs without PyTorch, whose import alone takes seconds and 300 MB."""
        device = self._settings.device
        if device not in ("auto", "cpu"):
            return device
        if not importlib.util.find_spec("sentence_transformers"):
            return ""
        if device == "auto" and _has_cuda():
            return "cuda"
        return "" if model in _PLAIN_BERTS else "cpu"


def _has_cuda() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    from agentmem_retriever.semantic.torch_models import has_cuda

    return has_cuda()


def _failure(name: str, load: Callable[[str], None]) -> str:
    """Empty if the model has been loaded."""
    try:
        load(name)
    except Exception as error:  # The hub, the runtimes and the model's own code share no narrower base class.
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""
