"""Dense search over one original, and the embedding that comes before it."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakSet, ref

import numpy as np

from agentmem_kv.errors import Unavailable
from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.semantic.batcher import Batcher, Urgency
from agentmem_retriever.semantic.passages import Passages, cut_passages
from agentmem_retriever.telemetry import indexing, stage
from agentmem_retriever.vectors.store import Key, Vectors, VectorStore

if TYPE_CHECKING:
    from agentmem_retriever.semantic.models import Embedder

_MAX_WAITING = 32
_MAX_BACKGROUND_CHARS = 2_000_000
_PASSAGES_PER_WRITE = 128
_HITS = 150


class Dense:
    def __init__(self, embedder: "Embedder", store: VectorStore, batcher: Batcher) -> None:
        self.embedder, self.store, self._batcher = embedder, store, batcher
        # The whole process's clock, since the model has threads of its own.
        self._passage_vectors = indexing(time.process_time)(embedder.passages)
        # Nothing here keeps an original in memory that the library has let go.
        self._passages: WeakKeyDictionary[Original, Passages] = WeakKeyDictionary()
        self._ready: WeakSet[Original] = WeakSet()
        self._waiting: OrderedDict[tuple[str, str], ref[Original]] = OrderedDict()
        self._changed = threading.Condition()
        # How embedding in the background last failed, until it works again.
        self._error: Exception | None = None
        self.searchers = ThreadPoolExecutor(4)
        threading.Thread(target=self._embed_waiting, daemon=True).start()

    def search_once_embedded(self, original: Original, question: str) -> Floats:
        """For each unit, how much nearer to the question it is than the last hit. Zero for most."""
        for _ in range(2):  # The index may have been lost since the original was embedded.
            if original not in self._ready:
                self._embed(original, Urgency.awaited)
            lead = self._search(original, question)
            if original in self._ready:
                break
        return lead

    def search_if_embedded(self, original: Original, question: str, timeout_s: float) -> Floats | None:
        """None if the vectors are not there yet, or the answer does not come in time."""
        if len(original.text) > _MAX_BACKGROUND_CHARS:
            return None
        if original not in self._ready:
            self._embed_later(original)
            if self._error:
                raise self._error.with_traceback(None)
            return None
        search = self.searchers.submit(self._search, original, question)
        try:
            return search.result(max(timeout_s, 0.0))
        except TimeoutError:
            search.cancel()
            return None

    def question_vector(self, question: str) -> Vectors:
        job = self._batcher.submit(
            self.embedder.questions, [question], self.embedder.batch_size, Urgency.question
        )
        vector: Vectors = job.result()[0]
        return vector

    def passage_vectors(self, texts: Sequence[str], urgency: Urgency) -> Vectors:
        """Texts of like length share a batch, which saves padding."""
        order, size = np.argsort([len(text) for text in texts], kind="stable"), self.embedder.batch_size
        jobs = [
            self._batcher.submit(
                self._passage_vectors, [texts[at] for at in order[start : start + size]], size, urgency
            )
            for start in range(0, len(texts), size)
        ]
        return np.concatenate([job.result() for job in jobs])[np.argsort(order)]

    @stage("embed")
    def _embed(self, original: Original, urgency: Urgency) -> None:
        """Goes on from where an earlier attempt stopped, since passages are stored in order."""
        key, texts = self._key(original), self._cut(original).texts
        stored = self.store.count(key)
        while stored < len(texts) and not original.forgotten:
            part = texts[stored : stored + _PASSAGES_PER_WRITE]
            self.store.put(key, stored, self.passage_vectors(part, urgency))
            # Another request may be ahead.
            if (counted := self.store.count(key)) < stored + len(part) and not original.forgotten:
                self.store.forget(original.tenant, original.digest)
                raise Unavailable("Qdrant lost vectors while they were being stored")
            stored = counted
        if original.forgotten:
            self.store.forget(original.tenant, original.digest)
        else:
            self._ready.add(original)

    def _embed_later(self, original: Original) -> None:
        """The latest results go first, and the oldest are dropped from a queue that is full."""
        with self._changed:
            self._waiting[original.tenant, original.digest] = ref(original)
            self._waiting.move_to_end((original.tenant, original.digest))
            if len(self._waiting) > _MAX_WAITING:
                self._waiting.popitem(last=False)
            self._changed.notify()

    def _search(self, original: Original, question: str) -> Floats:
        passages = self._cut(original)
        if not passages.texts:
            return np.zeros(original.index.size)
        hits = self.store.search(self._key(original), self.question_vector(question), _HITS)
        if len(hits) < min(_HITS, len(passages.texts)):
            self._ready.discard(original)
        # One spare entry at the end stands for "no passage".
        lead = np.zeros(len(passages.texts) + 1)
        for hit in hits:
            lead[hit.position] = hit.similarity - hits[-1].similarity
        return lead[passages.of_unit]

    def _embed_waiting(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                original = self._waiting.popitem()[1]()
            try:
                if original:
                    self._embed(original, Urgency.background)
                    self._error = None
            except CancelledError:
                return
            except Exception as error:
                self._error = error.with_traceback(None)
            del original

    def _cut(self, original: Original) -> Passages:
        if original not in self._passages:
            self._passages[original] = cut_passages(original)
        return self._passages[original]

    def _key(self, original: Original) -> Key:
        return Key(
            original.tenant,
            original.digest,
            self.embedder.name,
            self.embedder.dimensions,
            self._cut(original).digest,
        )
