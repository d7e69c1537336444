"""Where else an episode's message is stored. Equal messages share one episode, whose source names only one.

A copy is a row of `memory_quotes`, under an id of its own, so that it is not taken for a quotation.
"""

import re
from collections.abc import Iterable

import sqlalchemy as sa

from agentmem_kv.memories import derived_id
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memory_events, memory_quotes

_ID = re.compile(r"[0-9a-f]{64}")
# A conversation's id, and a node's.
Place = tuple[bytes, bytes]


def source_of(memory: Memory) -> list[Place]:
    ids = memory.source.conversation, memory.source.node
    return [(bytes.fromhex(ids[0]), bytes.fromhex(ids[1]))] if all(map(_ID.fullmatch, ids)) else []


def was_captured(trail: Trail, memory: Memory) -> bool:
    """An imported memory has a source too, but whoever imported it chose that."""
    origins = sa.select(memory_events.c.action).filter_by(tenant=trail.actor.tenant, memory_id=memory.id)
    origins = origins.where(memory_events.c.action.in_(("captured", "imported")))
    latest: str | None = trail.connection.scalar(origins.order_by(memory_events.c.seq.desc()).limit(1))
    return latest == "captured"


def note(trail: Trail, episodes: Iterable[Memory]) -> None:
    rows = [
        _key(trail, episode) | {"conversation_id": conversation_id, "node_id": node_id}
        for episode in episodes
        for conversation_id, node_id in source_of(episode)
    ]
    trail.database.insert(trail.connection, memory_quotes, rows)


def of(trail: Trail, episode: Memory) -> list[Place]:
    found = sa.select(*memory_quotes.c["conversation_id", "node_id"]).filter_by(**_key(trail, episode))
    return [(row.conversation_id, row.node_id) for row in trail.connection.execute(found)]


def _key(trail: Trail, episode: Memory) -> dict[str, str | bytes]:
    return {"tenant": trail.actor.tenant, "memory_id": derived_id("copy", episode.id)}
