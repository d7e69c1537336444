"""Bringing a retriever's index of a scope up to date."""

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_segment_store.database import Database, Row
from agentmem_segment_store.memory import rows
from agentmem_segment_store.schema import memories, memory_events, memory_scopes

_FOLLOWED = 5000
_FOLLOWED_BYTES = 4 << 20
_ENDINGS = ("deleted", "erased", "expired", "evicted")
# These are built once, because every search runs some of them.
_SCOPE = sa.select(memory_scopes.c.epoch, memory_scopes.c.seq).filter_by(
    tenant=sa.bindparam("tenant"), id=sa.bindparam("id")
)
_OWN = {
    "tenant": sa.bindparam("tenant", type_=sa.String),
    "scope_id": sa.bindparam("id", type_=sa.LargeBinary),
}
_AFTER, _THROUGH = (sa.bindparam(name, type_=sa.BigInteger) for name in ("after", "through"))
_EVENT = sa.select(*memory_events.c["memory_id", "time_ms"]).filter_by(**_OWN, seq=_THROUGH)
_CHANGED = (
    sa.select(*rows.COLUMNS)
    .filter_by(**_OWN)
    .where(memories.c.seq > _AFTER, memories.c.seq <= _THROUGH)
    .order_by(memories.c.seq)
    .limit(_FOLLOWED)
)
_ENDED = (
    sa.select(memory_events.c.memory_id)
    .filter_by(**_OWN)
    .where(
        memory_events.c.seq > _AFTER, memory_events.c.seq <= _THROUGH, memory_events.c.action.in_(_ENDINGS)
    )
)


def follow(database: Database, actor: pb.Actor, request: pb.FollowScopeRequest) -> pb.FollowScopeResponse:
    own: Row = {"tenant": request.tenant, "id": names.hashed(request.scope)}
    with database.read() as connection:
        if (scope := connection.execute(_SCOPE, own).first()) is None:
            return pb.FollowScopeResponse(is_anew=True)
        after = request.after
        is_anew = after.epoch != scope.epoch or after.mark != _mark(connection, own, after.seq)
        if after.seq == scope.seq and not is_anew:
            return pb.FollowScopeResponse(through=after)
        changes = pb.FollowScopeResponse(
            is_anew=is_anew, through=pb.TrailPoint(epoch=scope.epoch, seq=scope.seq)
        )
        own["after"] = 0 if is_anew else after.seq
        _add_rows(changes, connection, own)
        changes.more, changes.through.mark = (
            changes.through.seq < scope.seq,
            _mark(connection, own, changes.through.seq),
        )
        if not is_anew:
            changes.gone_ids.extend(connection.scalars(_ENDED, own | {"through": changes.through.seq}))
    return changes


def trails(database: Database, actor: pb.Actor, request: pb.ListTrailsRequest) -> pb.ListTrailsResponse:
    listed = sa.select(*memory_scopes.c["id", "epoch", "seq"]).filter_by(tenant=actor.tenant)
    with database.read() as connection:
        ends = {
            row.id.hex(): pb.TrailPoint(epoch=row.epoch, seq=row.seq) for row in connection.execute(listed)
        }
    return pb.ListTrailsResponse(ends=ends)


def _mark(connection: sa.Connection, own: Row, seq: int) -> bytes:
    return names.hashed(*map(str, connection.execute(_EVENT, own | {"through": seq}).first() or ()))


def _add_rows(changes: pb.FollowScopeResponse, connection: sa.Connection, own: Row) -> None:
    size_bytes = 0
    with connection.execute(_CHANGED, own | {"through": changes.through.seq}) as found:
        for count, row in enumerate(found, 1):
            if stored := rows.unpacked(row):
                changes.current.add(name=stored.revision, memory=stored.memory)
                size_bytes += len(stored.memory.text)
            if count == _FOLLOWED or size_bytes > _FOLLOWED_BYTES:
                changes.through.seq = row.seq
                break
    for revision in changes.current:
        if revision.memory.superseded_by:
            revision.memory.valid_to_ms = rows.held_until(connection, own["tenant"], revision.memory)
