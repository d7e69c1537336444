"""Loading the models in the background, so that the service answers from its first second."""

import gc
import importlib.util
import logging
import threading
import time
from collections.abc import Callable

from agentmem_kv.settings import NO_MODEL, Settings
from agentmem_retriever.semantic.batcher import Batcher
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.semantic.rerank import Rerank
from agentmem_retriever.vectors.store import VectorStore

log = logging.getLogger(__name__)

_RETRY_S = 300.0
# On a CPU the models also take cores from the engine, so only one of these brings them into views.
_ASKING_SETTINGS = (
    "profile",
    "deadline_ms",
    "embedding_model",
    "rerank_model",
    "rerank_candidates",
    "fusion",
)


class Stages:
    """A stage is None while its model loads, if that failed, or if it is switched off."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.batcher = Batcher()
        self.dense: Dense | None = None
        self.rerank: Rerank | None = None
        self.failed = False
        # Whether views use the models. Memory search uses the embedder wherever it is loaded.
        self.rank_views = True
        self.settled = threading.Event()
        self._store: VectorStore | None = None
        self._store_lock = threading.Lock()
        if settings.profile == "fast":
            self.settled.set()
        elif not importlib.util.find_spec("sentence_transformers"):
            log.warning("Retrieval is lexical only: the extra `models` is not installed")
            self.settled.set()
        else:
            threading.Thread(target=self._load_all, daemon=True).start()

    def forget(self, tenant: str, digest: str) -> None:
        """Vectors that were made under another profile go too."""
        if self._settings.qdrant_url or (self._settings.data_dir / "vectors").exists():
            self._vectors().forget(tenant, digest)

    def close(self) -> None:
        self.batcher.close()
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
        self.rank_views = self._pay_for_views()
        wanted = [
            (self._settings.rerank_model if self.rank_views else NO_MODEL, self._load_rerank),
            (self._settings.embedding_model, self._load_dense),
        ]
        wanted = [(name, load) for name, load in wanted if name != NO_MODEL]
        while wanted := [(name, load) for name, load in wanted if not _attempt(name, load)]:
            self.failed = True
            self.settled.set()
            time.sleep(_RETRY_S)
        gc.collect()
        self.failed = False
        self.settled.set()
        log.info("The models are ready")

    def _pay_for_views(self) -> bool:
        """On a CPU they slow a view severalfold for little more evidence, so a setting must ask for them."""
        settings = self._settings
        defaults = Settings.model_fields
        if any(getattr(settings, name) != defaults[name].default for name in _ASKING_SETTINGS):
            return True
        try:
            from agentmem_retriever.semantic.models import chosen_device
        except Exception:  # Loading a model will fail alike, and say why.
            return False
        return chosen_device(settings.device) != "cpu"

    def _load_rerank(self, name: str) -> None:
        from agentmem_retriever.semantic.models import Reranker

        self.rerank = Rerank(
            Reranker(name, self._settings.device), self.batcher, self._settings.rerank_candidates
        )

    def _load_dense(self, name: str) -> None:
        from agentmem_retriever.semantic.models import Embedder

        self.dense = Dense(Embedder(name, self._settings.device), self._vectors(), self.batcher)


def _attempt(name: str, load: Callable[[str], None]) -> bool:
    try:
        load(name)
    except Exception as error:  # The hub, torch and the model's own code share no narrower base class.
        log.warning(
            "Cannot load %s, so retrieval goes on without it: %s", name, str(error).strip().partition("\n")[0]
        )
        return False
    return True
