"""A memory's row, and the trail that every change to one leaves."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import zstandard
from google.protobuf.message import DecodeError

from agentmem_kv import memories as names
from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.text import encode
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import memories, memory_events, memory_scopes, now_ms

COLUMNS = memories.c["id", "seq", "body"]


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


def visible(connection: sa.Connection, actor: Actor, memory_id: str) -> Stored:
    row = connection.execute(sa.select(*COLUMNS).filter_by(tenant=actor.tenant, id=memory_id)).first()
    if row and (stored := unpacked(row)) is None:
        raise Corrupt(f"The memory {memory_id} is damaged")
    if not (row and stored and (actor.admin or names.is_visible(stored.memory, actor.owner))):
        raise NotFound(f"There is no memory {memory_id}")
    return stored


def key_id(memory: Memory) -> bytes | None:
    """A private memory competes only with its owner's other private ones."""
    if not memory.key or memory.superseded_by:
        return None
    if memory.visibility == names.PRIVATE:
        return names.hashed(memory.scope, memory.key, memory.owner)
    return names.hashed(memory.scope, memory.key)


class Trail:
    """One transaction's changes. No other may change the tenant's memories meanwhile."""

    def __init__(self, database: Database, connection: sa.Connection, actor: Actor) -> None:
        self.database, self.connection, self.actor = database, connection, actor
        self._scopes: dict[str, dict[str, Any]] = {}
        self._events: list[dict[str, Any]] = []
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
            | {"private_to": encode(memory.owner) if memory.visibility == names.PRIVATE else None}
        )
        return shared | {
            "id": memory.id,
            "time_ms": memory.time_ms,
            "key_id": key_id(memory),
            "pinned": bool(memory.pinned_for and not memory.superseded_by),
            "body": self._compressor.compress(memory.SerializeToString()),
        }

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


@contextmanager
def changing(
    database: Database, actor: Actor, *, alone: bool = True, durable: bool = True
) -> Iterator[Trail]:
    """One transaction. `alone` also keeps out a node that would quote what is being withdrawn."""
    with database.write(actor.tenant, durable=durable, alone=alone, keys=["memories"]) as connection:
        yield (trail := Trail(database, connection, actor))
        trail.close()


def after_merge(connection: sa.Connection) -> None:
    """Another store's rows may have landed anywhere in a trail."""
    own = (memory_events.c.tenant == memory_scopes.c.tenant, memory_events.c.scope_id == memory_scopes.c.id)
    last = sa.select(sa.func.coalesce(sa.func.max(memory_events.c.seq), 0)).where(*own).scalar_subquery()
    connection.execute(memory_scopes.update().values(epoch=secrets.token_hex(8), seq=last))
