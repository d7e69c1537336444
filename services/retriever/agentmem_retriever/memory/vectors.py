"""The dense stream: memories' vectors, made in the background and kept with those of originals."""

import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from agentmem_kv import memories
from agentmem_kv.text import valid
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory.routine import SENTENCE_END
from agentmem_retriever.memory.rows import Role, units_of
from agentmem_retriever.memory.scope import Scope, hash_of
from agentmem_retriever.search.cues import ASSISTANTS
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.semantic.batcher import Urgency
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.semantic.passages import is_prose
from agentmem_retriever.telemetry import stage
from agentmem_retriever.vectors.store import Hit, MemberKey, Vectors

log = logging.getLogger(__name__)

# A vector's position holds a hash of its memory's revision, and below that its own number.
_MAX_PASSAGES = 1 << 5
# By role. Most of a scope is files and remarks between calls, which their words find well enough.
_PASSAGES = {
    Role.none: _MAX_PASSAGES,
    Role.prompt: 8,
    Role.answer: 4,
    Role.result: 1,
    Role.remark: 0,
    Role.file: 0,
}
_BATCH_MEMORIES = 32
_HITS = 200
_SHORTEST_CHARS = 15


class MemoryVectors:
    def __init__(self) -> None:
        self._background = ThreadPoolExecutor(1)
        self._queued = set[Scope]()

    def embed_later(self, dense: Dense, scope: Scope) -> None:
        def embed() -> None:
            self._queued.discard(scope)
            try:
                with suppress(CancelledError):
                    if self._embed_some(dense, scope, Urgency.background):
                        self.embed_later(dense, scope)  # Other scopes get their turn.
            except Exception as error:  # The next write or search tries again.
                log.warning("Memories could not be embedded: %s", error)

        if scope not in self._queued:
            self._queued.add(scope)
            with suppress(RuntimeError):  # The retriever is stopping.
                self._background.submit(embed)

    def embed_now(self, dense: Dense, scope: Scope) -> None:
        while self._embed_some(dense, scope, Urgency.awaited):
            pass

    def close(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)

    def _embed_some(self, dense: Dense, scope: Scope, urgency: Urgency) -> bool:
        """The latest first. Returns whether there was any. What another replica has stored is kept."""
        execute = scope.database.execute
        with scope.held():
            if execute("UPDATE state SET model = ?1 WHERE model != ?1", [dense.embedder.name]).rowcount:
                _embed_all_again(scope)
            rows = [
                row
                for (row,) in execute(
                    "SELECT row FROM unembedded ORDER BY row DESC LIMIT ?", [_BATCH_MEMORIES]
                )
            ]
            limits = {row: _PASSAGES[Role(scope.rows["role"][row])] for row in rows}
            execute(
                "DELETE FROM unembedded WHERE row IN"
                f" ({','.join(str(row) for row in rows if not limits[row])})"
            )
            batch = {row: scope.read(row) for row in rows if limits[row]}
        passages = {each.name: _passages(each.memory, limits[row]) for row, each in batch.items()}
        missing = [
            name
            for name, own in passages.items()
            if own and not dense.store.has_member(_key(dense, scope.tenant, scope.name, name))
        ]
        if missing:
            vectors = dense.passage_vectors([text for name in missing for text in passages[name]], urgency)
            for name in missing:
                own, vectors = vectors[: len(passages[name])], vectors[len(passages[name]) :]
                dense.store.put(
                    _key(dense, scope.tenant, scope.name, name), hash_of(name) * _MAX_PASSAGES, own
                )
        with scope.held():
            if any(passages.values()):
                execute("UPDATE state SET has_vectors = 1 WHERE NOT has_vectors")
            query = "SELECT row FROM memories WHERE hash = ?"
            current = {name: execute(query, [hash_of(name)]).fetchone() for name in passages}
            scope.database.executemany("DELETE FROM unembedded WHERE row = ?", filter(None, current.values()))
        for name in missing:
            if not current[name]:  # It was changed or deleted meanwhile.
                dense.store.forget(scope.tenant, name)
        return bool(rows)


@stage("dense")
def search(dense: Dense, tenant: str, scope: str, question: Vectors) -> list[Hit]:
    return dense.store.search(_key(dense, tenant, scope, ""), question, _HITS)


def similarities(scope: Scope, hits: Sequence[Hit]) -> tuple[Floats, dict[int, list[tuple[int, float]]]]:
    """Each row's best cosine. For each row that is near, the numbers of its passages, with their cosines."""
    nearest, passages = np.zeros(len(scope.alive)), dict[int, list[tuple[int, float]]]()
    for hit in hits:
        revision_hash, number = divmod(hit.position, _MAX_PASSAGES)
        for (row,) in scope.database.execute("SELECT row FROM memories WHERE hash = ?", [revision_hash]):
            nearest[row] = max(nearest[row], hit.similarity)
            passages.setdefault(row, []).append((number, hit.similarity))
    return nearest, passages


def note_loss(scope: Scope) -> None:
    """For a search that found no vector at all. If the scope should have some, Qdrant has lost them."""
    if scope.database.execute("UPDATE state SET has_vectors = 0 WHERE has_vectors").rowcount:
        _embed_all_again(scope)


def embedded_units(memory: Memory) -> list[tuple[int, str]]:
    """Each passage, with its unit.

    An assistant's side of a transcript is most of its text and the least of its news, and is left out.
    A user often tells something in passing, so each statement there is also a passage by itself.
    """
    units = [(at, unit) for at, unit in enumerate(units_of(memory)) if unit.text]
    chosen = [(at, unit) for at, unit in units if unit.speaker not in ASSISTANTS] or units
    passages = [(at, unit.text) for at, unit in chosen]
    for at, unit in chosen if len(chosen) < len(units) else ():
        if len(sentences := SENTENCE_END.split(unit.text.strip())) > 1:
            passages += (
                (at, each) for each in sentences if len(each) > _SHORTEST_CHARS and not each.endswith("?")
            )
    return passages


def _passages(memory: Memory, limit: int) -> list[str]:
    texts = [valid(text) for _, text in embedded_units(memory)[:limit]]
    if memories.is_tool_result(memory):
        return [text for text in texts if is_prose(text.partition("): ")[2])]
    return [text.removeprefix("user: ").removeprefix("assistant: ") for text in texts]


def _embed_all_again(scope: Scope) -> None:
    scope.database.execute("REPLACE INTO unembedded SELECT row FROM memories")


def _key(dense: Dense, tenant: str, scope: str, revision: str) -> MemberKey:
    group = memories.scope_digest(memories.hashed(scope))
    return MemberKey(tenant, revision, dense.embedder.name, dense.embedder.dimensions, group)
