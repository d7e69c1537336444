"""What a caller can delete. Each is one transaction, which also works on a full disk."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import sqlalchemy as sa

from agentmem_kv import erasures, rights
from agentmem_kv.errors import DiskFull, NotFound
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import scope_digest
from agentmem_kv.v1.memory_pb2 import DeleteMemoryRequest, DeleteMemoryResponse
from agentmem_segment_store import erasure, notes, originals, schema
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.memory import copies, episodes, rows, withdrawal
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.memory.keys import check_pin
from agentmem_segment_store.memory.rows import Stored, Trail

T = TypeVar("T")
# A tenant that is too large for one transaction loses these first, so many rows at a time.
_STEPS = {
    **dict.fromkeys((schema.nodes, schema.request_details, schema.request_heads, schema.memories), 50),
    **dict.fromkeys((schema.responses, schema.response_items), 50),
    **dict.fromkeys(
        (schema.requests, schema.memory_events, schema.memory_quotes, schema.memory_sources), 500
    ),
    **dict.fromkeys((schema.original_chunks, schema.asset_files, schema.asset_indexes), 1),
}


def delete_original(database: Database, tenant: str, prefix: str) -> list[str]:
    """Returns the digests that went: its own, and those of the folded segments that held its text."""
    with database.read() as connection:
        replies, showing = episodes.quoting(connection, tenant, originals.resolve(connection, tenant, prefix))

    def delete(trail: Trail) -> list[str]:
        erased = erasure.erase_originals(trail, [originals.resolve(trail.connection, tenant, prefix)])
        erasure.erase_memories(trail, rows.by_ids(trail.connection, tenant, replies), showing)
        return erased

    return _deleting(database, Actor(tenant=tenant), delete)


def delete_memory(database: Database, actor: Actor, request: DeleteMemoryRequest) -> DeleteMemoryResponse:
    def delete(trail: Trail) -> None:
        check_pin(actor, (stored := rows.visible(trail.connection, actor, request.id)).memory)
        rights.check_change(actor, stored.memory.owner, f"the memory {request.id}")
        erasure.erase_memories(trail, [stored])

    _deleting(database, actor, delete)
    return DeleteMemoryResponse()


def delete_conversation(database: Database, tenant: str, id_start: bytes) -> list[str]:
    """Returns the digests of the originals that went with it. Its episodes may have outlived its nodes."""
    conversations = schema.conversations
    named = conversations.c.id.between(id_start, id_start.ljust(32, b"\xff"))
    with database.read() as connection:
        stored_id = connection.scalar(sa.select(conversations.c.id).filter_by(tenant=tenant).where(named))
        found = episodes.of_conversations(connection, tenant, {(stored_id or id_start).hex()})
    if not (stored_id or found):
        raise NotFound(f"There is no conversation {id_start.hex()}")
    conversation_id, captured = stored_id or id_start, [stored.memory.id for stored in found]

    def delete(trail: Trail) -> list[str]:
        held = sa.select(schema.memories.c.digest).filter_by(tenant=tenant)
        digests = [
            digest
            for some in batches(captured)
            for digest in trail.connection.scalars(held.where(schema.memories.c.id.in_(some)))
            if digest
        ]
        for episode in rows.by_ids(trail.connection, tenant, captured):
            _give_up(trail, episode)
        notes.note(database, trail.connection, tenant, [erasures.MESSAGES])
        erased, _ = erasure.erase_conversation(trail, conversation_id, erasure.ANY_AGE)
        return erased + erasure.erase_unreached(trail, digests, erasure.ANY_AGE)[0]

    return _deleting(database, Actor(tenant=tenant), delete)


def _give_up(trail: Trail, episode: Stored) -> None:
    """If another conversation has the same message, the episode passes to that one."""
    source = episode.memory.source
    if others := [
        place for place in copies.of(trail, episode.memory) if place[0].hex() != source.conversation
    ]:
        withdrawal.retire(trail, episode)
        source.conversation, source.node, source.request_id = others[0][0].hex(), others[0][1].hex(), ""
        trail.rewrite(episode.memory, "captured")
    else:
        withdrawal.remove(trail, [episode], "erased")


def delete_tenant(database: Database, tenant: str) -> None:
    def delete(trail: Trail) -> None:
        connection = trail.connection
        digests = connection.scalars(sa.select(schema.originals.c.digest).filter_by(tenant=tenant)).all()
        scopes = connection.scalars(sa.select(schema.memory_scopes.c.id).filter_by(tenant=tenant)).all()
        for table in reversed(schema.metadata.sorted_tables):
            if table not in (schema.erasures, schema.access_keys):
                connection.execute(table.delete().filter_by(tenant=tenant))
        notes.note(
            database, connection, tenant, [erasures.WHOLE_TENANT, *digests, *map(scope_digest, scopes)]
        )

    try:
        _deleting(database, Actor(tenant=tenant), delete)
    except DiskFull:
        for table, count in _STEPS.items():
            while database.with_room(partial(_delete_some, database, tenant, table, count)):
                pass
        _deleting(database, Actor(tenant=tenant), delete)


def _delete_some(database: Database, tenant: str, table: sa.Table, count: int) -> int:
    some = sa.select(*table.primary_key).filter_by(tenant=tenant).limit(count)
    with database.write(tenant, alone=True) as connection:
        return connection.execute(table.delete().where(sa.tuple_(*table.primary_key).in_(some))).rowcount


def _deleting(database: Database, actor: Actor, delete: Callable[[Trail], T]) -> T:
    def transaction() -> T:
        with changing(database, actor) as trail:
            return delete(trail)

    outcome = database.with_room(transaction)
    database.with_room(database.scrub)
    return outcome
