"""A memory's row, and the trail that every change to one leaves."""

import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import zstandard
from google.protobuf.message import DecodeError

from agentmem_kv import memories as names
from agentmem_kv import rights
from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.text import encode
from agentmem_kv.times import now_ms
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.database import Database, Row, batches
from agentmem_segment_store.schema import (
    memories,
    memory_events,
    memory_scopes,
    memory_sources,
)

COLUMNS = memories.c["id", "seq", "body"]
# Values of `tries`: consolidation gives up after so many, and sets the second when it is done.
MOST_TRIES, LEARNED = 3, 9
# Values of `worth`, above any episode's. The last is never evicted.
_HISTORY, _SUMMARY, KEPT = 2.0, 4.0, 100.0
_USUAL_IMPORTANCE, _OUTDATED_LOSS = 0.5, 0.25


@dataclass(frozen=True)
class Stored:
    memory: Memory
    seq: int

    @property
    def revision(self) -> str:
        return names.revision(self.memory.id, self.seq)


def unpacked(row: Any) -> Stored | None:
    """None if it is damaged."""
    try:
        return Stored(Memory.FromString(zstandard.decompress(row.body)), row.seq)
    except (zstandard.ZstdError, MemoryError, DecodeError):
        return None


def select(connection: sa.Connection, tenant: str, *conditions: sa.ColumnElement[bool]) -> list[Stored]:
    rows = connection.execute(sa.select(*COLUMNS).filter_by(tenant=tenant).where(*conditions))
    return list(filter(None, map(unpacked, rows)))


def by_ids(connection: sa.Connection, tenant: str, ids: Collection[str]) -> list[Stored]:
    return [
        one for some in batches(sorted(ids)) for one in select(connection, tenant, memories.c.id.in_(some))
    ]


def derived_from(connection: sa.Connection, tenant: str, source_ids: Sequence[str]) -> list[Stored]:
    resting = sa.select(memory_sources.c.memory_id).filter_by(tenant=tenant)
    ids = {
        memory_id
        for some in batches(source_ids)
        for memory_id in connection.scalars(resting.where(memory_sources.c.source_id.in_(some)))
    }
    return by_ids(connection, tenant, ids)


def held_until(connection: sa.Connection, tenant: str, superseded: Memory) -> int:
    """An older release did not write that down."""
    if superseded.HasField("valid_to_ms"):
        return superseded.valid_to_ms
    later = sa.select(memories.c.time_ms).filter_by(tenant=tenant, id=superseded.superseded_by)
    time_ms: int | None = connection.scalar(later)
    return superseded.time_ms if time_ms is None else time_ms


def set_tries(connection: sa.Connection, tenant: str, ids: Sequence[str], tries: object) -> None:
    for some in batches(ids):
        connection.execute(
            memories.update().filter_by(tenant=tenant).where(memories.c.id.in_(some)).values(tries=tries)
        )


def is_source(memory: Memory) -> bool:
    """Whether consolidation reads it. What has a key or a subject is superseded as it is."""
    is_managed = memory.key or memory.subject or memory.pinned_for or memory.HasField("trigger")
    return memory.kind in ("episode", "fact") and not (is_managed or memory.derived_from)


def worth(memory: Memory) -> float:
    importance = memory.importance if memory.HasField("importance") else _USUAL_IMPORTANCE
    if memory.superseded_by:
        return _HISTORY + importance
    if memory.kind == "episode" and not memory.HasField("trigger"):
        return importance - _OUTDATED_LOSS * bool(memory.outdated_by)
    return _SUMMARY + importance if memory.kind == "summary" else KEPT


def visible(connection: sa.Connection, actor: Actor, memory_id: str) -> Stored:
    row = connection.execute(sa.select(*COLUMNS).filter_by(tenant=actor.tenant, id=memory_id)).first()
    if row and (stored := unpacked(row)) is None:
        raise Corrupt(f"The memory {memory_id} is damaged")
    if not (
        row
        and stored
        and not names.has_expired(stored.memory)
        and (actor.admin or rights.is_visible(stored.memory, actor.owner))
    ):
        raise NotFound(f"There is no memory {memory_id}")
    return stored


def key_id(memory: Memory) -> bytes | None:
    return chain_id(memory) if memory.key and not memory.superseded_by else None


def chain_id(memory: Memory) -> bytes | None:
    """A private memory competes only with its owner's other private ones."""
    private_to = [memory.owner] * (memory.visibility == names.PRIVATE)
    if memory.key:
        return names.hashed(memory.scope, memory.key, *private_to)
    if not names.is_statement(memory):
        return None
    about = names.plainly(memory.subject), memory.owner * names.is_about_user(memory)
    return names.hashed("fact", memory.scope, *about, names.plain_relation(memory.relation), *private_to)


class Trail:
    """One transaction's changes. No other may change the tenant's memories meanwhile."""

    def __init__(self, database: Database, connection: sa.Connection, actor: Actor) -> None:
        self.database, self.connection, self.actor = database, connection, actor
        self._scopes: dict[str, dict[str, Any]] = {}
        self._events: list[dict[str, Any]] = []
        self._sources: list[Row] = []
        # What `facts.settle` must look at before the transaction ends.
        self.unsettled_chains, self.unsettled_sources = set[bytes](), set[str]()
        self.scopes_with_new_facts = set[str]()
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)

    def record(self, memory: Memory, action: str) -> dict[str, Any]:
        """Returns the memory's columns after this change."""
        scope = self._scope(memory.scope)
        # By the clock, so that the trails of two stores can be merged.
        scope["seq"] = max(scope["seq"] + 1, time.time_ns() // 1000)
        shared = {"tenant": self.actor.tenant, "scope_id": scope["id"], "seq": scope["seq"]}
        self._events.append(
            shared
            | {"memory_id": memory.id, "action": action, "actor": encode(self.actor.owner)}
            | {"time_ms": now_ms(), "version": memory.version}
            | {"private_to": encode(memory.owner) if rights.is_personal(memory) else None}
        )
        return (
            shared
            | {
                "id": memory.id,
                "time_ms": memory.time_ms,
                "key_id": key_id(memory),
                "pinned": bool(
                    (memory.pinned_for or memory.HasField("trigger")) and not memory.superseded_by
                ),
                "expires_ms": memory.expires_at_ms if memory.HasField("expires_at_ms") else None,
                "worth": worth(memory),
                "body": self._compressor.compress(memory.SerializeToString()),
            }
            | ({} if names.is_tool_result(memory) else {"chain_id": chain_id(memory)})
        )

    def new_row(self, memory: Memory, action: str) -> Row:
        self.note_fact(memory)
        own = {"tenant": self.actor.tenant, "memory_id": memory.id}
        self._sources += [own | {"source_id": source_id} for source_id in memory.derived_from]
        defaults = {"chain_id": None, "digest": None, "tries": 0 if is_source(memory) else LEARNED}
        return defaults | self.record(memory, action)

    def insert(self, new_rows: Sequence[Row]) -> None:
        self.database.insert(self.connection, memories, new_rows)
        self.database.insert(self.connection, memory_sources, self._sources)
        self._sources = []

    def note_fact(self, memory: Memory) -> None:
        """For a memory that comes, changes or goes."""
        if names.is_statement(memory) and (chain := chain_id(memory)):
            self.unsettled_chains.add(chain)
            self.unsettled_sources.update(memory.derived_from)
            self.scopes_with_new_facts.add(memory.scope)

    def rewrite(self, memory: Memory, action: str) -> None:
        row = memories.update().filter_by(tenant=self.actor.tenant, id=memory.id)
        self.connection.execute(row.values(self.record(memory, action)))

    def close(self) -> None:
        self.database.insert(self.connection, memory_events, self._events)
        self.database.insert(self.connection, memory_scopes, list(self._scopes.values()), replace=True)

    def _scope(self, name: str) -> dict[str, Any]:
        if name not in self._scopes:
            key = {"tenant": self.actor.tenant, "id": names.hashed(name)}
            row = self.connection.execute(sa.select(memory_scopes).filter_by(**key)).mappings().first()
            new = key | {"name": encode(name), "epoch": secrets.token_hex(8), "seq": 0}
            self._scopes[name] = dict(row) if row else new
        return self._scopes[name]


def after_merge(connection: sa.Connection) -> None:
    """Another store's rows may have landed anywhere in a trail."""
    own = (memory_events.c.tenant == memory_scopes.c.tenant, memory_events.c.scope_id == memory_scopes.c.id)
    last = sa.select(sa.func.coalesce(sa.func.max(memory_events.c.seq), 0)).where(*own).scalar_subquery()
    connection.execute(memory_scopes.update().values(epoch=secrets.token_hex(8), seq=last))
