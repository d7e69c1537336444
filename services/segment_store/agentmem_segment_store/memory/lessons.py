"""Consolidation's state. A lesson is the unread memories of one session, owner and visibility.

One gateway at a time holds a scope. A lesson's outcome is one transaction, so a kill costs one call.
"""

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv import rights
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.text import decode
from agentmem_kv.times import now_ms
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import results, rows, withdrawal
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.memory.rows import Stored, Trail
from agentmem_segment_store.schema import (
    consolidations,
    memories,
    memory_events,
    memory_scopes,
    memory_sources,
)

_DAY_MS = 86_400_000
_SCANNED = 300
_LISTED_SCOPES = 1000
# A model sees only the start of a result, so that counts for less.
_RESULT_BYTES = 100
_SENT_BYTES = 3_000_000
_UNREAD = memories.c.tries.in_(range(rows.MOST_TRIES))


def backlog(database: Database, actor: pb.Actor, request: pb.ListBacklogRequest) -> pb.ListBacklogResponse:
    keys, oldest = memories.c["tenant", "scope_id"], sa.func.min(memories.c.seq).label("oldest")
    counted = sa.select(*keys, sa.func.count().label("pending"), oldest).where(_UNREAD).group_by(*keys)
    if request.tenant:
        counted = counted.filter_by(tenant=request.tenant, scope_id=names.hashed(request.scope))
    found = counted.subquery()
    named = sa.select(found, memory_scopes.c.name).join(
        memory_scopes, (memory_scopes.c.tenant == found.c.tenant) & (memory_scopes.c.id == found.c.scope_id)
    )
    with database.read() as connection:
        return pb.ListBacklogResponse(
            scopes=[
                pb.Backlog(
                    tenant=row.tenant,
                    scope=decode(row.name),
                    pending=row.pending,
                    lag_ms=max(0, now_ms() - row.oldest // 1000),
                )
                for row in connection.execute(named.order_by(found.c.oldest).limit(_LISTED_SCOPES))
            ]
        )


def hold(database: Database, actor: pb.Actor, request: pb.HoldScopeRequest) -> pb.HoldScopeResponse:
    wanted, key = request.hold, _key(request.hold)
    with changing(database, _actor(wanted), alone=request.rebuild, durable=False) as trail:
        database.insert(trail.connection, consolidations, [key])
        is_free = (consolidations.c.holder == wanted.holder) | (consolidations.c.held_until_ms < now_ms())
        taken = consolidations.update().filter_by(**key).where(is_free)
        until_ms = request.for_ms and now_ms() + request.for_ms
        held = bool(
            trail.connection.execute(taken.values(holder=wanted.holder, held_until_ms=until_ms)).rowcount
        )
        if held and request.rebuild:
            _start_again(trail, key["scope_id"])
    return pb.HoldScopeResponse(held=held)


def _start_again(trail: Trail, scope_id: object) -> None:
    tenant, in_scope = trail.actor.tenant, memories.c.scope_id == scope_id
    is_derived = memories.c.id.in_(sa.select(memory_sources.c.memory_id).filter_by(tenant=tenant))
    withdrawal.remove(trail, rows.select(trail.connection, tenant, in_scope, is_derived), "erased")
    trail.connection.execute(memories.update().filter_by(tenant=tenant).where(in_scope).values(tries=0))


def next_lesson(database: Database, actor: pb.Actor, request: pb.NextLessonRequest) -> pb.NextLessonResponse:
    tenant = request.hold.tenant
    unread = sa.select(*rows.COLUMNS, memories.c.tries).filter_by(**_key(request.hold)).where(_UNREAD)
    unread = unread.order_by(memories.c.tries, memories.c.seq).limit(_SCANNED)
    spent = sa.select(sa.func.sum(consolidations.c.spent_tokens)).filter_by(
        tenant=tenant, day=now_ms() // _DAY_MS
    )
    while True:
        with database.read() as connection:
            found = [(row.id, rows.unpacked(row)) for row in connection.execute(unread)]
            spent_tokens = int(connection.scalar(spent) or 0)
        # Such rows come from an older store, or from a rebuild.
        if not (others := [id_ for id_, stored in found if not (stored and rows.is_source(stored.memory))]):
            break
        with database.write(tenant, keys=["memories"]) as connection:
            rows.set_tries(connection, tenant, others, rows.LEARNED)
    sessions = defaultdict[tuple[str, str, str], list[Stored]](list)
    for id_, stored in found:
        if stored and id_ not in request.without_ids:
            sessions[stored.memory.session, stored.memory.owner, stored.memory.visibility].append(stored)
    for session in sessions.values():
        is_idle = (
            not request.idle_ms or max(stored.seq for stored in session) // 1000 <= now_ms() - request.idle_ms
        )
        if (lesson := _fitting(session, request.max_bytes)) and (is_idle or len(lesson) < len(session)):
            with database.read() as connection:
                repeated = results.repeated_in(connection, tenant, lesson[0])
            return pb.NextLessonResponse(sources=lesson, repeated=repeated, spent_tokens=spent_tokens)
    return pb.NextLessonResponse(spent_tokens=spent_tokens)


def _fitting(session: Sequence[Stored], max_bytes: int) -> list[Memory]:
    lesson, shown_bytes, sent_bytes = list[Memory](), 0, 0
    for memory in sorted((stored.memory for stored in session), key=lambda memory: memory.time_ms):
        shown_bytes += _RESULT_BYTES if names.is_tool_result(memory) else len(memory.text)
        sent_bytes += len(memory.text)
        if lesson and (shown_bytes > max_bytes or sent_bytes > _SENT_BYTES):
            break
        lesson.append(memory)
    return lesson


def put_learned(database: Database, actor: pb.Actor, request: pb.PutLearnedRequest) -> pb.PutLearnedResponse:
    tenant, today, ids = request.hold.tenant, now_ms() // _DAY_MS, list(request.sources)
    with changing(database, _actor(request.hold)) as trail:
        connection, columns = trail.connection, consolidations.c
        spent = sa.case((columns.day == today, columns.spent_tokens), else_=0) + request.spent_tokens
        paid = consolidations.update().filter_by(**_key(request.hold)).values(day=today, spent_tokens=spent)
        holder = connection.scalar(paid.returning(columns.holder))
        unread = rows.select(connection, tenant, memories.c.id.in_(ids), _UNREAD)
        versions = {stored.memory.id: stored.memory.version for stored in unread}
        if holder != request.hold.holder or versions != dict(request.sources):
            return pb.PutLearnedResponse()
        rows.set_tries(connection, tenant, ids, memories.c.tries + 1 if request.failed else rows.LEARNED)
        new = [memory for memory in _untaken(trail, request.derived) if _inherit(trail, memory)]
        trail.insert([trail.new_row(memory, "derived") for memory in new])
    with database.read() as connection:
        stored_now = rows.by_ids(connection, tenant, [memory.id for memory in new])
    return pb.PutLearnedResponse(memories=[stored.memory for stored in stored_now], accepted=True)


def _untaken(trail: Trail, derived: Sequence[Memory]) -> list[Memory]:
    """What a person has deleted is not derived again."""
    tenant, by_id = trail.actor.tenant, {memory.id: memory for memory in derived}
    deleted = sa.select(memory_events.c.memory_id).filter_by(tenant=tenant, action="deleted")
    taken = {*trail.connection.scalars(deleted.where(memory_events.c.memory_id.in_(by_id)))}
    taken |= {stored.memory.id for stored in rows.by_ids(trail.connection, tenant, by_id)}
    return [memory for id_, memory in by_id.items() if id_ not in taken]


def _inherit(trail: Trail, memory: Memory) -> bool:
    """Gives it its sources' strictest visibility and earliest expiry. False if it cannot stand on them."""
    sources = [
        stored.memory for stored in rows.by_ids(trail.connection, trail.actor.tenant, memory.derived_from)
    ]
    # Without keys, a tool's output has no owner to keep it for.
    private_to = {
        one.owner
        for one in sources
        if one.visibility == names.PRIVATE or (one.owner and rights.is_personal(one))
    }
    memory.visibility = names.PRIVATE if private_to else names.SHARED
    if expiries := [source.expires_at_ms for source in sources if source.HasField("expires_at_ms")]:
        memory.expires_at_ms = min(expiries)
    return bool(sources) and len(sources) == len(memory.derived_from) and private_to <= {memory.owner}


def _key(hold: pb.Hold) -> dict[str, object]:
    return {"tenant": hold.tenant, "scope_id": names.hashed(hold.scope)}


def _actor(hold: pb.Hold) -> pb.Actor:
    return pb.Actor(tenant=hold.tenant, owner="consolidation", admin=True)
