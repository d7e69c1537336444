"""Answering a search: bring the scope up to date, run the streams that the profile has, and fuse them."""

import logging
import time
from concurrent.futures import Future
from functools import partial

import numpy as np

from agentmem_kv import times
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.memory_store_pb2 import UseMemoriesRequest, UseMemoriesResponse
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest, FindMemoriesResponse
from agentmem_kv.settings import DEADLINE_MS, Settings
from agentmem_kv.text import decode, encode
from agentmem_kv.tokens import TokenCounter
from agentmem_retriever.memory import quoting, ranking, vectors
from agentmem_retriever.memory.hits import Hit
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.memory.scopes import Scopes
from agentmem_retriever.originals.store import Store
from agentmem_retriever.ranking.profiles import MODEL_WAIT_S, short_question
from agentmem_retriever.semantic.stages import Stages
from agentmem_retriever.vectors.store import Hit as Near

log = logging.getLogger(__name__)

# Recency can lift a memory from this many times as far down.
_RECENCY_REACH = 4
# The share of `deadline_ms` for which a search waits for the dense stream.
_DENSE_SHARE = 0.25


class Finder:
    def __init__(self, store: Store, settings: Settings, stages: Stages) -> None:
        self._store, self._settings, self._stages = store, settings, stages
        self._scopes = Scopes(store, settings)
        self._vectors = vectors.MemoryVectors(self._scopes)
        self._is_thorough = settings.profile == "thorough"

    def find(self, request: FindMemoriesRequest, counter: TokenCounter | None) -> FindMemoriesResponse:
        """With a counter, the answer is text. Without a query, it only updates the index."""
        search, actor, response = request.search, request.actor, FindMemoriesResponse()
        sought = ranking.Sought(
            decode(search.query),
            search.streams or self._settings.memory_streams,
            search.limit * (_RECENCY_REACH if search.recency else 1),
            request.unasked,
            search.per_session,
            always_hops="graph" in search.streams,
            in_turns=counter is not None,
        )
        is_dense = "dense" in sought.streams and bool(sought.question) and not request.ids
        deadline = time.monotonic() + _DENSE_SHARE * (self._settings.deadline_ms or DEADLINE_MS) / 1000
        searching = self._start_dense(request, sought.question) if is_dense else None

        def work(scope: Scope) -> list[Hit]:
            if "dense" in sought.streams and (dense := self._stages.dense):
                self._vectors.embed_later(dense, scope)
            if not sought.question:
                return []
            allowed, shown = scope.allowed(actor.owner, search), np.zeros_like(scope.alive)
            shown[scope.rows_of(request.without_ids)] = True
            if request.ids:
                return ranking.named(scope, request.ids, allowed & ~shown)
            near = partial(_near, searching, deadline, response)
            return ranking.rank(scope, sought, allowed, shown, near)

        try:
            hits = self._scopes.use(actor.tenant, search.scope, work)
        finally:
            if searching:
                searching.cancel()
        if is_dense and not self._stages.dense and (self._stages.failed or "dense" in search.streams):
            response.degraded.append("models")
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
        self._scopes.forget(tenant)

    def close(self) -> None:
        self._vectors.close()
        self._scopes.close()

    def _start_dense(self, request: FindMemoriesRequest, question: str) -> Future[list[Near]] | None:
        """`thorough` waits for all vectors. `auto` searches those that are there, beside the others."""
        tenant, name, question = request.actor.tenant, request.search.scope, short_question(question)
        if self._is_thorough:
            self._stages.settled.wait(MODEL_WAIT_S)
        if not (dense := self._stages.dense) or not dense.embedder.can_read(question):
            return None

        def search() -> list[Near]:
            vector = dense.ask(question).result()[0]
            if self._is_thorough:
                self._vectors.search(dense, tenant, name, vector)  # This notices a loss.
                self._vectors.embed_now(dense, tenant, name)
            return self._vectors.search(dense, tenant, name, vector)

        searching = dense.searchers.submit(search)
        if self._is_thorough:
            searching.exception()
        return searching


def _near(
    searching: Future[list[Near]] | None, deadline: float, response: FindMemoriesResponse
) -> list[Near]:
    try:
        return searching.result(max(deadline - time.monotonic(), 0.0)) if searching else []
    except TimeoutError:
        return []
    except Exception as error:
        log.warning("Dense search failed: %s", error)
        response.degraded[:] = ["qdrant" if isinstance(error, Unavailable) else "models"]
        return []
