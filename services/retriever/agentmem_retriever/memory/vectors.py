"""The dense stream: memories' vectors, made in the background and kept with those of originals."""

import hashlib
import logging
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from agentmem_kv import memories
from agentmem_kv.text import valid
from agentmem_retriever.memory.entry import Entry, units_of
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.search.cues import ASSISTANTS
from agentmem_retriever.semantic.batcher import Urgency
from agentmem_retriever.semantic.dense import Dense
from agentmem_retriever.telemetry import stage
from agentmem_retriever.vectors.store import MemberKey

log = logging.getLogger(__name__)

# A vector's position holds a hash of its memory's revision, and below that its own number.
_MAX_PASSAGES = 32
_BATCH_MEMORIES = 32
_HITS = 200


@dataclass(frozen=True)
class Near:
    entry: Entry
    unit: int
    similarity: float


@dataclass
class _State:
    lock: threading.Lock = field(default_factory=threading.Lock)
    # By the hash in their positions: the memories that have vectors, and each vector's unit.
    embedded: dict[int, tuple[Entry, list[int]]] = field(default_factory=dict)
    queued: bool = False


class MemoryVectors:
    def __init__(self) -> None:
        self._states: WeakKeyDictionary[Scope, _State] = WeakKeyDictionary()
        self._background = ThreadPoolExecutor(1)

    def embed_later(self, dense: Dense, scope: Scope, urgency: Urgency) -> None:
        def embed() -> None:
            state.queued = False
            try:
                with suppress(CancelledError):
                    if self._embed_some(dense, scope, urgency):
                        self.embed_later(dense, scope, urgency)  # Other scopes get their turn.
            except Exception as error:  # The next write or search tries again.
                log.warning("Memories could not be embedded: %s", error)

        if scope.unembedded and not (state := self._states.setdefault(scope, _State())).queued:
            state.queued = True
            self._background.submit(embed)

    def embed_now(self, dense: Dense, scope: Scope) -> None:
        while self._embed_some(dense, scope, Urgency.awaited):
            pass

    @stage("dense")
    def search(self, dense: Dense, scope: Scope, question: str) -> list[Near]:
        if not (state := self._states.get(scope)) or not state.embedded:
            return []
        hits = dense.store.search(_key(dense, scope, ""), dense.question_vector(question), _HITS)
        found = [(state.embedded.get(each.position // _MAX_PASSAGES), each) for each in hits]
        if not hits:  # The index has been lost.
            with state.lock:
                scope.unembedded.extend(entry for entry, _ in state.embedded.values())
                state.embedded.clear()
        return [
            Near(known[0], known[1][number], hit.similarity)
            for known, hit in found
            # Another release may have cut it into more passages.
            if known and (number := hit.position % _MAX_PASSAGES) < len(known[1])
        ]

    def close(self) -> None:
        self._background.shutdown(wait=False, cancel_futures=True)

    def _embed_some(self, dense: Dense, scope: Scope, urgency: Urgency) -> bool:
        """Whether there was any. What an earlier process or another replica has stored is kept."""
        with (state := self._states.setdefault(scope, _State())).lock:
            waiting = scope.unembedded
            batch = [waiting.popleft() for _ in range(min(len(waiting), _BATCH_MEMORIES))]
            try:
                passages = {each: found for each in batch if each.body and (found := _passages(each))}
                keys = {each: _key(dense, scope, each.revision) for each in passages}
                missing = [each for each in passages if not dense.store.has_member(keys[each])]
                if texts := [text for each in missing for text in passages[each].values()]:
                    vectors = dense.passage_vectors(texts, urgency)
                for each in missing:
                    own, vectors = vectors[: len(passages[each])], vectors[len(passages[each]) :]
                    dense.store.put(keys[each], _hash(each) * _MAX_PASSAGES, own)
                    if not each.body:  # It was deleted meanwhile.
                        dense.store.forget(scope.tenant, each.revision)
            except BaseException:
                waiting.extendleft(batch)
                raise
            state.embedded |= {_hash(each): (each, list(found)) for each, found in passages.items()}
            return bool(batch)


def _passages(entry: Entry) -> dict[int, str]:
    """By unit. An assistant's side of a transcript is most of its text and the least of its news."""
    units = list(enumerate(units_of(entry.read())))
    chosen = [(at, each) for at, each in units if each.speaker not in ASSISTANTS] or units[:1]
    return {at: valid(each.text) for at, each in chosen[:_MAX_PASSAGES] if each.text}


def _hash(entry: Entry) -> int:
    """Small enough for a position to stay exact in JSON."""
    return int.from_bytes(hashlib.sha256(entry.revision.encode()).digest()[:6])


def _key(dense: Dense, scope: Scope, revision: str) -> MemberKey:
    group = memories.scope_digest(memories.hashed(scope.name))
    return MemberKey(scope.tenant, revision, dense.embedder.name, dense.embedder.dimensions, group)
