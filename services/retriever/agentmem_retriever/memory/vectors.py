"""The dense stream: memories' vectors, made in the background and kept with those of originals."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np

from agentmem_kv import memories
from agentmem_kv.text import valid
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_retriever.memory.routine import SENTENCE_END
from agentmem_retriever.memory.rows import Role, units_of
from agentmem_retriever.memory.scope import Scope, hash_of
from agentmem_retriever.memory.scopes import Scopes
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
_BATCH_MEMORIES, _LOOKED_AT = 32, 256
_HITS = 200
_SHORTEST_CHARS = 15


class MemoryVectors:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes, self._background = scopes, ThreadPoolExecutor(1)
        self._queued = set[tuple[str, str]]()
        # The scopes whose vectors have been looked for, and have not been missed since.
        self._checked = set[tuple[str, str]]()

    @stage("dense")
    def search(self, dense: Dense, tenant: str, name: str, question: Vectors) -> list[Hit]:
        """If it finds nothing, the vectors may have been lost."""
        if not (hits := dense.store.search(_key(dense, tenant, name, ""), question, _HITS)):
            self._checked.discard((tenant, name))
        return hits

    def embed_later(self, dense: Dense, scope: Scope) -> None:
        """Call it while the scope is held."""
        has_new = scope.database.execute("SELECT 1 FROM unembedded").fetchone()
        if scope.point.epoch and (has_new or (scope.tenant, scope.name) not in self._checked):
            self._queue(dense, scope.tenant, scope.name)

    def embed_now(self, dense: Dense, tenant: str, name: str) -> None:
        while self._embed_some(dense, tenant, name, Urgency.awaited):
            pass

    def close(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)

    def _queue(self, dense: Dense, tenant: str, name: str) -> None:
        def embed() -> None:
            self._queued.discard((tenant, name))
            try:
                with suppress(CancelledError):
                    if self._embed_some(dense, tenant, name, Urgency.background):
                        self._queue(dense, tenant, name)  # Other scopes get their turn.
            except Exception as error:  # The next write or search tries again.
                log.warning("Memories could not be embedded: %s", error)

        if (tenant, name) not in self._queued:
            self._queued.add((tenant, name))
            with suppress(RuntimeError):  # The retriever is stopping.
                self._background.submit(embed)

    def _embed_some(self, dense: Dense, tenant: str, name: str, urgency: Urgency) -> bool:
        """Returns whether there was any. What another replica has stored is kept."""
        use, key = partial(self._scopes.use, tenant, name), partial(_key, dense, tenant, name)
        if (tenant, name) not in self._checked:
            if not dense.store.count(key("")):
                use(_note_loss)
            self._checked.add((tenant, name))
        if (passages := self._scopes.use(tenant, name, partial(_next_passages, dense.embedder.name))) is None:
            return False
        missing = [each for each, own in passages.items() if own and not dense.store.has_member(key(each))]
        texts, done = [text for revision in missing for text in passages[revision]], dict[str, list[str]]()
        vectors = dense.passage_vectors(texts, urgency) if texts else np.zeros(0, np.float32)
        try:
            for revision in missing:
                own, vectors = np.split(vectors, [len(passages[revision])])
                dense.store.put(key(revision), hash_of(revision) * _MAX_PASSAGES, own)
            done = passages
        finally:
            # The erasure of what was changed or deleted meanwhile may have come before its vectors.
            for revision in self._scopes.use(tenant, name, partial(_note_embedded, done, missing)):
                dense.store.forget(tenant, revision)
        return True


def _next_passages(model: str, scope: Scope) -> dict[str, list[str]] | None:
    """By revision, for the latest memories that may lack vectors. None if there is no such memory."""
    execute = scope.database.execute
    if execute("UPDATE state SET model = ?1 WHERE model != ?1", [model]).rowcount:
        _embed_all_again(scope)
    passages = dict[str, list[str]]()
    waiting = execute("SELECT row FROM unembedded ORDER BY row DESC LIMIT ?", [_LOOKED_AT]).fetchall()
    for (row,) in waiting:
        if not (limit := _PASSAGES[Role(scope.rows["role"][row])]):
            execute("DELETE FROM unembedded WHERE row = ?", [row])
        elif len(passages) < _BATCH_MEMORIES:
            revision = scope.read(row)
            passages[revision.name] = _passages(revision.memory, limit)
    return passages if waiting else None


def _note_embedded(done: Mapping[str, list[str]], written: Sequence[str], scope: Scope) -> list[str]:
    """Returns those of the `written` revisions that the scope no longer has."""
    if any(done.values()):
        scope.database.execute("UPDATE state SET has_vectors = 1 WHERE NOT has_vectors")
    rows = [[row] for revision in done for row in scope.rows_with(hash_of(revision))]
    scope.database.executemany("DELETE FROM unembedded WHERE row = ?", rows)
    return [revision for revision in written if not scope.rows_with(hash_of(revision))]


def similarities(scope: Scope, hits: Sequence[Hit]) -> tuple[Floats, dict[int, list[tuple[int, float]]]]:
    """Each row's best cosine. For each row that is near, the numbers of its passages, with their cosines."""
    nearest, passages = np.zeros(len(scope.alive)), dict[int, list[tuple[int, float]]]()
    for hit in hits:
        revision_hash, number = divmod(hit.position, _MAX_PASSAGES)
        for row in scope.rows_with(revision_hash):
            nearest[row] = max(nearest[row], hit.similarity)
            passages.setdefault(row, []).append((number, hit.similarity))
    return nearest, passages


def _note_loss(scope: Scope) -> None:
    """For a scope of which Qdrant has no vector. If it should have some, they were lost."""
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
