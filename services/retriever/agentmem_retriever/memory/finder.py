"""Answering a search: bring the scope up to date, run the streams that the profile has, and fuse them."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from agentmem_kv import memories, times
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.memory_store_pb2 import UseMemoriesRequest, UseMemoriesResponse
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse
from agentmem_kv.lru import FairLru
from agentmem_kv.settings import DEADLINE_MS, Settings
from agentmem_kv.text import decode, encode
from agentmem_kv.tokens import TokenCounter
from agentmem_retriever.memory import parts, quoting, ranking
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.memory.vectors import MemoryVectors, Near
from agentmem_retriever.originals.store import Store
from agentmem_retriever.ranking.profiles import MODEL_WAIT_S, short_question
from agentmem_retriever.semantic.batcher import Urgency
from agentmem_retriever.semantic.stages import Stages

log = logging.getLogger(__name__)

# No scope counts as more of the cache, so that a search of a small one does not evict a very large one.
_LARGEST_SHARE = 0.75
# Recency can lift a memory from this many times as far down.
_RECENCY_REACH = 4


class Finder:
    def __init__(self, store: Store, settings: Settings, stages: Stages) -> None:
        self._store, self._settings, self._stages = store, settings, stages
        self._scopes: FairLru[str, Scope] = FairLru(settings.memory_index_mb << 20)
        self._lock, self._vectors = threading.Lock(), MemoryVectors()
        self._storing = ThreadPoolExecutor(1)

    def find(self, request: FindMemoriesRequest, counter: TokenCounter | None) -> FindMemoriesResponse:
        """With a counter, the answer is text."""
        search, actor, response = request.search, request.actor, FindMemoriesResponse()
        scope, question = self._current(actor.tenant, search.scope), decode(search.query)
        streams = search.streams or self._settings.memory_streams
        if "dense" in streams and (dense := self._stages.dense):
            # Under `thorough` a search waits for this work, so it must not give way to searches.
            waited_for = self._settings.profile == "thorough"
            self._vectors.embed_later(dense, scope, Urgency.awaited if waited_for else Urgency.background)
        with scope.lock:
            unstored = parts.unstored(scope)
        if not question:
            parts.store_parts(self._store, scope, unstored)
            return response
        if unstored:
            self._storing.submit(parts.store_parts, self._store, scope, unstored)
        near = self._near(scope, question, response) if "dense" in streams and not request.ids else []
        if "dense" in search.streams and not self._stages.dense and "models" not in response.degraded:
            response.degraded.append("models")
        sought = ranking.Sought(
            question,
            streams,
            search.limit * (_RECENCY_REACH if search.recency else 1),
            request.unasked,
            search.per_session,
            always_hops="graph" in search.streams,
        )
        with scope.lock:
            allowed = scope.allowed(actor.owner, search, request.without_ids)
            hits = (
                ranking.named(scope, request.ids, allowed)
                if request.ids
                else ranking.rank(scope, sought, allowed, near)
            )
        if search.recency and hits:
            asked = UseMemoriesRequest(ids=[each.memory.id for each in hits])
            uses = self._store.perform(actor.tenant, asked, UseMemoriesResponse).uses
            hits = ranking.with_recency(hits, uses, times.now_ms())[: search.limit]
        if counter:
            text, hits = quoting.quote(hits, request.style.budget_tokens, counter)
            response.text = encode(text)
            response.quoted.extend(each.revision for each in hits)
        else:
            for each in hits:
                response.hits.add(memory=each.memory, score=round(each.score, 6))
        if hits and (counter or search.recency):
            self._store.count_uses(actor.tenant, [each.memory.id for each in hits])
        return response

    def forget(self, tenant: str, digest: str) -> None:
        """Drops the text of a withdrawn revision, or with no digest all of the tenant's."""
        if not digest:
            self._scopes.discard_where(tenant, lambda _name, _scope: True)
        for scope in self._scopes.held(tenant).values():
            entry = scope.by_id.get(memories.id_of(digest))
            if entry and entry.revision == digest:
                with scope.lock:
                    if scope.by_id.get(memories.id_of(digest)) is entry:
                        scope.drop(memories.id_of(digest))

    def close(self) -> None:
        self._vectors.close()
        self._storing.shutdown(cancel_futures=True)

    def _current(self, tenant: str, name: str) -> Scope:
        """The store is asked every time, so that no search misses a write or finds what has been deleted."""
        with self._lock:
            if (scope := self._scopes.get(tenant, name)) is None:
                self._scopes.put(tenant, name, scope := Scope(tenant, name), 1)
        with scope.lock:
            parts.catch_up(self._store, scope)
        largest_bytes = int(_LARGEST_SHARE * (self._settings.memory_index_mb << 20))
        self._scopes.put(tenant, name, scope, min(scope.size_bytes, largest_bytes))
        return scope

    def _near(self, scope: Scope, question: str, response: FindMemoriesResponse) -> list[Near]:
        """`thorough` waits for all vectors. `auto` searches those that are there, within its deadline."""
        thorough, question = self._settings.profile == "thorough", short_question(question)
        if thorough:
            self._stages.settled.wait(MODEL_WAIT_S)
        if not (dense := self._stages.dense) or not dense.embedder.can_read(question):
            response.degraded.extend(["models"] * self._stages.failed)
            return []
        try:
            if thorough:
                self._vectors.embed_now(dense, scope)
            search = dense.searchers.submit(self._vectors.search, dense, scope, question)
            return search.result(None if thorough else (self._settings.deadline_ms or DEADLINE_MS) / 2000)
        except TimeoutError:
            search.cancel()
        except Exception as error:
            log.warning("Dense search failed: %s", error)
            response.degraded.append("qdrant" if isinstance(error, Unavailable) else "models")
        return []
