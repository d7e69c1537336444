"""Taking a memory out of use, along with the stored prompts that quote it and the replies that it led to."""

import sqlalchemy as sa

from agentmem_segment_store import notes
from agentmem_segment_store.memory import rows
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import memories, memory_quotes, nodes, request_details, request_heads


def outdate(trail: Trail, old: Stored, by: str) -> None:
    """For a memory that is about to be changed or superseded. Replies that saw it become history."""
    for reply in _unquote(trail, old):
        if not reply.memory.superseded_by:
            _unquote(trail, reply)
            reply.memory.superseded_by = by
            trail.rewrite(reply.memory, "superseded")


def remove(trail: Trail, doomed: list[Stored], action: str) -> None:
    connection, own = trail.connection, {"tenant": trail.actor.tenant}
    replies = [reply for each in doomed for reply in _replies(trail, each)]
    for each in [*doomed, *replies]:
        if not connection.execute(memories.delete().filter_by(**own, id=each.memory.id)).rowcount:
            continue
        trail.record(each.memory, action)
        _unquote(trail, each)
        quoting = sa.select(memory_quotes.c.conversation_id).filter_by(**own, memory_id=each.memory.id)
        logged = request_details.delete().filter_by(**own)
        if each.memory.pinned_for:  # Any request's head may hold it.
            connection.execute(request_heads.delete().filter_by(**own))
        connection.execute(logged.where(request_details.c.conversation_id.in_(quoting)))
        connection.execute(memory_quotes.delete().filter_by(**own, memory_id=each.memory.id))


def _unquote(trail: Trail, old: Stored) -> list[Stored]:
    tenant = trail.actor.tenant
    trail.connection.execute(
        nodes.delete().filter_by(tenant=tenant).where(nodes.c.id.in_(_quoting(trail, old)))
    )
    notes.note(trail.database, trail.connection, tenant, [old.revision])
    return _replies(trail, old)


def _replies(trail: Trail, old: Stored) -> list[Stored]:
    return rows.select(trail.connection, trail.actor.tenant, memories.c.node_id.in_(_quoting(trail, old)))


def _quoting(trail: Trail, old: Stored) -> sa.Select[bytes]:
    return sa.select(memory_quotes.c.node_id).filter_by(tenant=trail.actor.tenant, memory_id=old.memory.id)
