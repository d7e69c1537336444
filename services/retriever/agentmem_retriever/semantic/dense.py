"""Dense search. A request embeds the likeliest passages that it has time for. The rest follow later."""

import hashlib
import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from weakref import WeakSet, ref

import numpy as np

from agentmem_kv.erasures import WHOLE_TENANT
from agentmem_kv.errors import Unavailable
from agentmem_kv.lazy import lazy
from agentmem_kv.lru import FairLru
from agentmem_retriever.search.bm25 import Ids
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.semantic.batcher import Batcher, Urgency
from agentmem_retriever.semantic.fusion import HITS, ranks
from agentmem_retriever.semantic.models import Embedder
from agentmem_retriever.semantic.sketch import Lexicon, Sketch
from agentmem_retriever.telemetry import indexing, stage
from agentmem_retriever.units.document import bulk
from agentmem_retriever.vectors.store import Key, Vectors, VectorStore

log = logging.getLogger(__name__)

_MAX_WAITING = 32
# A larger original is rarely worth the minutes that it would take.
_MAX_BACKGROUND_CHARS = 2_000_000
# More would take a request too long to read.
_MAX_SKETCHED_CHARS = 600_000
_PASSAGES_PER_WRITE = 128
# With more passages, a corpus that is in Qdrant is searched there, and not in memory.
_HELD_PASSAGES = 2048
_KNOWN_BYTES = 64 << 20
# For each place of a batch. On a CPU, a batch then takes about 30 ms.
_BATCH_CHARS = 150
# Of the passages that a request embeds, one in so many is chosen for its words, and the others by the sketch.
_BY_WORDS = 3
# The pace that is assumed until a request has measured its own.
_FIRST_S_PER_CHAR = 5e-5


class Corpus:
    """Passages that are searched together, with as many of their vectors as have been made."""

    def __init__(self, tenant: str, digest: str, texts: Sequence[str], *, is_kept: bool) -> None:
        """`digest` names the erasure that deletes it. If it `is_kept`, its vectors go to Qdrant."""
        self.tenant, self.digest, self.texts, self.is_kept = tenant, digest, texts, is_kept
        self.chars = np.array([*map(bulk, texts)], np.int64)
        self.vectors: Vectors | None = None
        self.embedded = np.zeros(len(texts), np.bool_)
        self.sketch: Sketch | None = None
        self.is_stored = self.forgotten = False
        self.lock = threading.Lock()

    @lazy
    def cut(self) -> str:
        return hashlib.sha256("\0".join(self.texts).encode()).hexdigest()


class Dense:
    def __init__(self, embedder: Embedder, store: VectorStore, batcher: Batcher, background: Batcher) -> None:
        self.embedder, self.store, self._batcher, self._background = embedder, store, batcher, background
        self.lexicon: Lexicon | None = None
        # The whole process's clock, since the model has threads of its own.
        self._passage_vectors = indexing(time.process_time)(embedder.passages)
        self._background_vectors = indexing(time.thread_time)(embedder.passages_in_background)
        # By tenant, and by the hash of the text.
        self._known: FairLru[int, Vectors] = FairLru(_KNOWN_BYTES)
        # Nothing here keeps a corpus in memory that its owner has let go.
        self._corpora: WeakSet[Corpus] = WeakSet()
        self._waiting: OrderedDict[ref[Corpus], None] = OrderedDict()
        self._changed = threading.Condition()
        self.searchers = ThreadPoolExecutor(4)
        threading.Thread(target=self._complete_waiting, daemon=True).start()

    def corpus(self, tenant: str, digest: str, texts: Sequence[str], *, is_kept: bool = False) -> Corpus:
        with self._changed:
            self._corpora.add(corpus := Corpus(tenant, digest, texts, is_kept=is_kept))
        return corpus

    def ask(self, question: str) -> Future[Vectors]:
        """Its result has one row: the question's vector."""
        size = self.embedder.batch_size
        return self._batcher.submit(self.embedder.questions, [question], size, Urgency.question)

    def search(self, corpus: Corpus, question: Vectors, by_words: Floats, deadline: float | None) -> Floats:
        """Each passage's cosine with the question, or NaN if that is not known by the deadline.

        `by_words` is each passage's lexical score.
        """
        if corpus.is_stored and corpus.vectors is None:
            if (found := self._search_stored(corpus, question, deadline)) is not None:
                return found
            corpus.is_stored = False  # The index has been lost.
        if not corpus.embedded.all():
            self._embed_best(corpus, question, by_words, deadline)
        with corpus.lock:
            similarity = np.full(len(corpus.texts), np.nan)
            if corpus.vectors is not None:
                # A matrix product would wake threads that then spin beside the model's.
                np.copyto(similarity, np.einsum("pd,d->p", corpus.vectors, question), where=corpus.embedded)
        return similarity

    def passage_vectors(self, texts: Sequence[str], urgency: Urgency) -> Vectors:
        """Texts of like length share a batch, which saves padding."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        batcher, run = self._batcher, self._passage_vectors
        if urgency == Urgency.background:
            batcher, run = self._background, self._background_vectors
        jobs = [
            batcher.submit(run, batch, self.embedder.batch_size, urgency)
            for batch in self._batches([texts[at] for at in order])
        ]
        return np.concatenate([job.result() for job in jobs])[np.argsort(order)]

    def complete_later(self, corpus: Corpus) -> None:
        """The latest go first, and the oldest are dropped from a queue that is full."""
        may_be_stored = not corpus.is_stored and corpus.chars.sum() <= _MAX_BACKGROUND_CHARS
        if may_be_stored if corpus.is_kept else not corpus.embedded.all():
            with self._changed:
                self._waiting[ref(corpus)] = None
                self._waiting.move_to_end(ref(corpus))
                if len(self._waiting) > _MAX_WAITING:
                    self._waiting.popitem(last=False)
                self._changed.notify()

    def complete(self, corpus: Corpus, urgency: Urgency) -> None:
        """Goes on from where an earlier attempt stopped, since passages are stored in order."""
        if corpus.is_stored:
            return
        key = self._key(corpus)
        done = self.store.count(key) if corpus.is_kept else 0
        while done < len(corpus.texts) and not corpus.forgotten:
            part = np.arange(done, min(done + _PASSAGES_PER_WRITE, len(corpus.texts)))
            vectors, done = self._embed(corpus, part, urgency), done + len(part)
            if corpus.is_kept:
                self.store.put(key, int(part[0]), vectors)
                if self.store.count(key) < done and not corpus.forgotten:
                    self.store.forget(corpus.tenant, corpus.digest)
                    raise Unavailable("Qdrant lost vectors while they were being stored")
        if corpus.is_kept and corpus.forgotten:
            self.store.forget(corpus.tenant, corpus.digest)
        elif corpus.is_kept:
            with corpus.lock:
                corpus.is_stored, corpus.sketch = True, None
                if len(corpus.texts) > _HELD_PASSAGES or not corpus.embedded.all():
                    corpus.vectors, corpus.embedded = None, np.zeros_like(corpus.embedded)

    def forget(self, tenant: str, digest: str) -> None:
        with self._changed:
            for corpus in self._corpora:
                if corpus.tenant == tenant and digest in (corpus.digest, WHOLE_TENANT):
                    corpus.forgotten = True
        self._known.discard_where(tenant, lambda _hash, _vector: True)

    def _embed_best(
        self, corpus: Corpus, question: Vectors, by_words: Floats, deadline: float | None
    ) -> None:
        self._take_known(corpus, np.flatnonzero(~corpus.embedded))
        rank = np.where(by_words > 0, _BY_WORDS * ranks(by_words), np.inf)
        if self.lexicon and deadline is not None and corpus.chars.sum() <= _MAX_SKETCHED_CHARS:
            sketch = corpus.sketch = corpus.sketch or Sketch(self.lexicon, corpus.texts)
            rank = np.minimum(rank, _BY_WORDS / (_BY_WORDS - 1) * ranks(sketch.nearness(question)))
        order = np.argsort(rank, kind="stable")
        waiting, s_per_char = order[~corpus.embedded[order]], 0.0
        while len(waiting) and not corpus.forgotten:
            started, chars = time.monotonic(), np.cumsum(corpus.chars[waiting])
            affordable = (
                math.inf if deadline is None else (deadline - started) / (s_per_char or _FIRST_S_PER_CHAR)
            )
            if chars[0] > affordable:
                break
            room = min(affordable, 2 * _BATCH_CHARS * self.embedder.batch_size)
            count = max(int(np.searchsorted(chars, room, "right")), 1)
            self._embed(corpus, waiting[:count], Urgency.awaited)
            s_per_char = (time.monotonic() - started) / max(chars[count - 1], 1)
            waiting = waiting[count:]

    @stage("embed")
    def _embed(self, corpus: Corpus, positions: Ids, urgency: Urgency) -> Vectors:
        vectors = self._take_known(corpus, positions)
        if len(new := positions[~corpus.embedded[positions]]):
            made = self.passage_vectors([corpus.texts[at] for at in new], urgency)
            vectors[new] = made
            with corpus.lock:
                corpus.embedded[new] = corpus.vectors is vectors
            for at, vector in zip(new, made, strict=True) if not corpus.forgotten else ():
                self._known.put(corpus.tenant, hash(corpus.texts[at]), vector.copy(), vector.nbytes + 300)
        return vectors[positions]

    def _take_known(self, corpus: Corpus, positions: Ids) -> Vectors:
        """Equal text is embedded once, in whichever of a tenant's results it stands. Returns all vectors."""
        places = {hash(corpus.texts[at]): at for at in positions.tolist()}
        known = self._known.get_many(corpus.tenant, places)
        with corpus.lock:
            if corpus.vectors is None:
                corpus.vectors = np.zeros((len(corpus.texts), self.embedder.dimensions), np.float32)
            for text_hash, vector in known.items():
                corpus.vectors[places[text_hash]], corpus.embedded[places[text_hash]] = vector, True
            return corpus.vectors

    def _search_stored(self, corpus: Corpus, question: Vectors, deadline: float | None) -> Floats | None:
        """None if Qdrant lacks some of the vectors."""
        search = self.searchers.submit(self.store.search, self._key(corpus), question, HITS)
        similarity = np.full(len(corpus.texts), np.nan)
        try:
            hits = search.result(None if deadline is None else max(deadline - time.monotonic(), 0.0))
        except TimeoutError:
            search.cancel()
            return similarity
        similarity[[hit.position for hit in hits]] = [hit.similarity for hit in hits]
        return similarity if len(hits) == min(HITS, len(corpus.texts)) else None

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        """Short texts fill a batch's characters, since a call of the model has a cost of its own."""
        batch, chars = list[str](), 0
        for text in texts:
            if batch and chars + bulk(text) > _BATCH_CHARS * self.embedder.batch_size:
                yield batch
                batch, chars = [], 0
            batch.append(text)
            chars += bulk(text) + 10
        yield batch

    def _complete_waiting(self) -> None:
        has_failed = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                corpus = self._waiting.popitem()[0]()
            try:
                if corpus:
                    self.complete(corpus, Urgency.background)
                    has_failed = False
            except CancelledError:
                return
            except Exception as error:  # A later search of the corpus tries again.
                if not has_failed:
                    log.warning("Vectors could not be stored: %s", error)
                has_failed = True
            del corpus

    def _key(self, corpus: Corpus) -> Key:
        return Key(corpus.tenant, corpus.digest, self.embedder.name, self.embedder.dimensions, corpus.cut)
