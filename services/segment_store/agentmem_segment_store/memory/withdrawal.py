"""Taking a memory out of use, along with the stored prompts that quote it."""

from collections.abc import Sequence

import sqlalchemy as sa

from agentmem_segment_store import notes
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import memories, memory_quotes, nodes, request_details, request_heads


def retire(trail: Trail, old: Stored) -> None:
    """Tells retrievers to drop the vectors of a revision that another is about to follow."""
    notes.note(trail.database, trail.connection, trail.actor.tenant, [old.revision])


def unquote(trail: Trail, old: Stored) -> None:
    own = {"tenant": trail.actor.tenant}
    quoting = sa.select(memory_quotes.c.node_id).filter_by(**own, memory_id=old.memory.id)
    trail.connection.execute(nodes.delete().filter_by(**own).where(nodes.c.id.in_(quoting)))
    retire(trail, old)


def remove(trail: Trail, doomed: Sequence[Stored], action: str) -> None:
    connection, own = trail.connection, {"tenant": trail.actor.tenant}
    for each in doomed:
        connection.execute(memories.delete().filter_by(**own, id=each.memory.id))
        trail.record(each.memory, action)
        unquote(trail, each)
        quoting = sa.select(memory_quotes.c.conversation_id).filter_by(**own, memory_id=each.memory.id)
        connection.execute(
            request_details.delete().filter_by(**own).where(request_details.c.conversation_id.in_(quoting))
        )
        connection.execute(memory_quotes.delete().filter_by(**own, memory_id=each.memory.id))
        if each.memory.pinned_for:  # Any request's head may hold it.
            connection.execute(request_heads.delete().filter_by(**own))
