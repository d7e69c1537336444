"""Taking a memory out of use, along with the stored prompts that quote it."""

from collections.abc import Sequence
from itertools import zip_longest

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store import notes
from agentmem_segment_store.memory import rows
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import (
    memories,
    memory_quotes,
    memory_repeats,
    memory_sources,
    nodes,
    request_details,
    request_heads,
)


def retire(trail: Trail, old: Stored) -> None:
    """Tells retrievers to drop what they hold of a revision that another is about to follow."""
    notes.note(trail.database, trail.connection, trail.actor.tenant, [old.revision])


def unquote(trail: Trail, old: Stored) -> None:
    own = {"tenant": trail.actor.tenant}
    quoting = sa.select(memory_quotes.c.node_id).filter_by(**own, memory_id=old.memory.id)
    trail.connection.execute(nodes.delete().filter_by(**own).where(nodes.c.id.in_(quoting)))
    retire(trail, old)


def remove(trail: Trail, doomed: Sequence[Stored], action: str) -> None:
    """What was derived from them goes too, unless they are episodes that are only evicted."""
    _remove(trail, doomed, action)
    close_gaps(trail, [one.memory for one in doomed])
    is_kept = action == "evicted"
    remove_derived(trail, [one.memory.id for one in doomed if not (is_kept and one.memory.kind == "episode")])


def close_gaps(trail: Trail, gone: Sequence[Memory]) -> None:
    """What one of these superseded by its key now gives way to the key's next memory, or holds again."""
    for chain_id, scope in {(rows.chain_id(one), one.scope) for one in gone if one.key}:
        # Rows of the first release have no chain.
        unchained = memories.c.chain_id.is_(None) & (memories.c.worth.is_(None) | (memories.c.worth > 1))
        own = memories.c.scope_id == names.hashed(scope), (memories.c.chain_id == chain_id) | unchained
        found = rows.select(trail.connection, trail.actor.tenant, *own)
        chain = [one for one in found if rows.chain_id(one.memory) == chain_id]
        chain.sort(key=lambda one: (not one.memory.superseded_by, one.memory.time_ms, one.seq))
        ids = {"", *(one.memory.id for one in chain)}
        for stored, later in zip_longest(chain, chain[1:]):
            if stored.memory.superseded_by not in ids:
                retire(trail, stored)
                stored.memory.superseded_by = later.memory.id if later else ""
                stored.memory.ClearField("valid_to_ms")
                if later:
                    stored.memory.valid_to_ms = later.memory.time_ms
                trail.rewrite(stored.memory, "revised")


def remove_derived(trail: Trail, source_ids: Sequence[str]) -> None:
    """A summary may hold the words of any of its sources. So it goes with one, and is made again."""
    while derived := rows.derived_from(trail.connection, trail.actor.tenant, source_ids):
        read_again = [
            id_ for one in derived if one.memory.kind == "summary" for id_ in one.memory.derived_from
        ]
        rows.set_tries(trail.connection, trail.actor.tenant, read_again, 0)
        trail.scopes_with_new_facts.update(
            one.memory.scope for one in derived if one.memory.kind == "profile"
        )
        _remove(trail, derived, "erased")
        source_ids = [one.memory.id for one in derived]


def _remove(trail: Trail, doomed: Sequence[Stored], action: str) -> None:
    connection, own = trail.connection, {"tenant": trail.actor.tenant}
    for each in doomed:
        if not connection.execute(memories.delete().filter_by(**own, id=each.memory.id)).rowcount:
            continue  # It went with its source.
        connection.execute(memory_sources.delete().filter_by(**own, memory_id=each.memory.id))
        if names.is_tool_result(each.memory):
            connection.execute(memory_repeats.delete().filter_by(**own, memory_id=each.memory.id))
        trail.note_fact(each.memory)
        trail.record(each.memory, action)
        unquote(trail, each)
        quoting = sa.select(memory_quotes.c.conversation_id).filter_by(**own, memory_id=each.memory.id)
        connection.execute(
            request_details.delete().filter_by(**own).where(request_details.c.conversation_id.in_(quoting))
        )
        connection.execute(memory_quotes.delete().filter_by(**own, memory_id=each.memory.id))
        if each.memory.pinned_for:  # Any request's head may hold it.
            connection.execute(request_heads.delete().filter_by(**own))
