"""The steps of a deletion, within its transaction. Each takes along all that quotes what it erases."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from agentmem_kv import erasures
from agentmem_kv.references import folded_segments, has_hidden_rounds
from agentmem_segment_store import dag, notes, request_log
from agentmem_segment_store.database import batches
from agentmem_segment_store.memory import copies, rows, withdrawal
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import (
    conversations,
    memories,
    memory_quotes,
    nodes,
    original_chunks,
    originals,
    parts,
    request_details,
    response_items,
    responses,
    sources,
)

ANY_AGE = 1 << 62
# These hold copies of a conversation's text, so they lose that conversation when any of its text is deleted.
_COPIES = (request_details, responses, response_items)
# What counts as the size of a conversation, beside its originals.
CONVERSATION_DATA = (nodes.c.rendering, responses.c.data, responses.c.digests, response_items.c.data)


def erase_originals(trail: Trail, digests: Sequence[str]) -> list[str]:
    """Returns the digests that went: these, and those of the folds that held their text."""
    connection, tenant = trail.connection, trail.actor.tenant
    doomed, found = dict.fromkeys(digests), digests
    while found:
        holders = sa.select(parts.c.digest).filter_by(tenant=tenant)
        above = {
            digest
            for some in batches(found)
            for digest in connection.scalars(holders.where(parts.c.part.in_(some)))
        }
        doomed |= dict.fromkeys(found := sorted(above - doomed.keys()))
    beside = set[str]()
    for some in batches(list(doomed)):
        withdrawal.remove(trail, rows.select(connection, tenant, memories.c.digest.in_(some)), "erased")
        own = sources.alias()
        quoting = sa.select(own.c.node_id).where(own.c.tenant == tenant, own.c.digest.in_(some))
        quoted = sa.and_(nodes.c.tenant == tenant, nodes.c.id.in_(quoting))
        for table in _COPIES:
            is_copy = table.c.conversation_id.in_(sa.select(nodes.c.conversation_id).where(quoted))
            connection.execute(table.delete().filter_by(tenant=tenant).where(is_copy))
        beside.update(connection.scalars(sa.select(sources.c.digest).join(nodes).where(quoted)))
        connection.execute(nodes.delete().where(quoted))
        connection.execute(originals.delete().filter_by(tenant=tenant).where(originals.c.digest.in_(some)))
    notes.note(trail.database, connection, tenant, doomed)
    # A fold that has gone may have been all that reached its other segments.
    return [*doomed, *erase_unreached(trail, sorted(beside.difference(doomed)), ANY_AGE)[0]]


def erase_memories(trail: Trail, doomed: Sequence[Stored], within: Collection[str] | None = None) -> None:
    """An episode goes with the message that it was captured from, and is not captured again.

    `within` names the only conversations that may lose that message.
    """
    withdrawal.remove(trail, doomed, "deleted")
    captured = defaultdict[bytes, set[bytes]](set)
    for memory in (stored.memory for stored in doomed if copies.was_captured(trail, stored.memory)):
        for conversation_id, node_id in (*copies.source_of(memory), *copies.of(trail, memory)):
            if within is None or conversation_id.hex() in within:
                captured[conversation_id].add(node_id)
    for conversation_id, ids in captured.items():
        _erase_messages(trail, conversation_id, ids)


def _erase_messages(trail: Trail, conversation_id: bytes, ids: Collection[bytes]) -> None:
    """A reply's hidden rounds may quote the message before it, and a fold any message. So those go too."""
    connection, own = trail.connection, {"tenant": trail.actor.tenant, "conversation_id": conversation_id}
    digests, doomed, segments = _quoted_by(trail, conversation_id), [], list[str]()
    for row in connection.execute(sa.select(nodes).filter_by(**own)).all():
        rendering = dag.unpacked(row.rendering, row.version) or b"{}"
        folded = folded_segments(rendering)
        if row.id in ids or (row.parent_id in ids and has_hidden_rounds(rendering)) or folded is not None:
            doomed.append(row.id)
            segments += folded or ()
    for some in batches(doomed):
        connection.execute(nodes.delete().filter_by(**own).where(nodes.c.id.in_(some)))
    for table in _COPIES:
        connection.execute(table.delete().filter_by(**own))
    erase_originals(trail, segments)
    erase_unreached(trail, digests, ANY_AGE)
    notes.note(trail.database, connection, trail.actor.tenant, [erasures.MESSAGES])


def erase_conversation(trail: Trail, conversation_id: bytes, older_than_ms: int) -> tuple[list[str], int]:
    """Returns the digests of the originals that went with it, and the bytes that were freed."""
    connection, tenant = trail.connection, trail.actor.tenant
    own, digests = {"tenant": tenant, "conversation_id": conversation_id}, _quoted_by(trail, conversation_id)
    own_bytes = sum(connection.scalar(size_of(column).filter_by(**own)) or 0 for column in CONVERSATION_DATA)
    connection.execute(conversations.delete().filter_by(tenant=tenant, id=conversation_id))
    for table in (nodes, memory_quotes, *_COPIES):
        connection.execute(table.delete().filter_by(**own))
    request_log.drop_unused_heads(connection, tenant)
    erased, freed = erase_unreached(trail, digests, older_than_ms)
    return erased, own_bytes + freed


def erase_unreached(trail: Trail, digests: Sequence[str], older_than_ms: int) -> tuple[list[str], int]:
    """Of these originals, it erases those that nothing reaches. It returns what `erase_conversation` does."""
    connection, tenant, erased, freed = trail.connection, trail.actor.tenant, list[str](), 0
    candidates = sa.select(originals.c.digest).filter_by(tenant=tenant).where(is_unreached(older_than_ms))
    for some in batches(digests):
        # Once a segment has gone, its parts may be unreached too.
        while doomed := connection.scalars(candidates.where(originals.c.digest.in_(some))).all():
            chunks = size_of(original_chunks.c.data).filter_by(tenant=tenant)
            freed += connection.scalar(chunks.where(original_chunks.c.digest.in_(doomed))) or 0
            quoting = (
                sa.select(sources.c.node_id).filter_by(tenant=tenant).where(sources.c.digest.in_(doomed))
            )
            records = size_of(nodes.c.rendering).filter_by(tenant=tenant).where(nodes.c.id.in_(quoting))
            freed += connection.scalar(records) or 0
            erased += erase_originals(trail, doomed)
    return erased, freed


def _quoted_by(trail: Trail, conversation_id: bytes) -> Sequence[str]:
    own = nodes.c.tenant == trail.actor.tenant, nodes.c.conversation_id == conversation_id
    return trail.connection.scalars(sa.select(sources.c.digest).join(nodes).where(*own).distinct()).all()


def is_unreached(older_than_ms: int) -> sa.ColumnElement[bool]:
    """No conversation, segment or memory reaches it. A record that is found by content keeps nothing."""
    quoted = (
        sa.select(sources.c.digest)
        .join(nodes)
        .where(sources.c.tenant == originals.c.tenant, sources.c.digest == originals.c.digest)
        .where(nodes.c.conversation_id != b"")
    )
    held = sa.select(parts.c.part).where(
        parts.c.tenant == originals.c.tenant, parts.c.part == originals.c.digest
    )
    remembered = sa.select(memories.c.id).where(
        memories.c.tenant == originals.c.tenant, memories.c.digest == originals.c.digest
    )
    return sa.and_(
        originals.c.created_ms < older_than_ms, *(~reach.exists() for reach in (quoted, held, remembered))
    )


def size_of(column: sa.Column[bytes]) -> sa.Select[int]:
    return sa.select(sa.cast(sa.func.sum(sa.func.length(column)), sa.BigInteger)).select_from(column.table)
