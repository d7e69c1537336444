"""Bringing a retriever's index of a scope up to date, from the parts that retrievers have stored if it can.

A part holds its memories' text, so it is deleted with the first of them that changes.
"""

import sqlalchemy as sa
from google.protobuf.empty_pb2 import Empty

from agentmem_kv import memories as names
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_segment_store.database import Database, Row
from agentmem_segment_store.memory import rows
from agentmem_segment_store.schema import memories, memory_events, memory_scopes
from agentmem_segment_store.schema import memory_index_parts as parts

_FOLLOWED = 10_000
_FOLLOWED_BYTES = 8 << 20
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
_NEXT_PART = (
    sa.select(parts)
    .filter_by(**_OWN, format=sa.bindparam("format"))
    .where(parts.c.first_seq > _AFTER, parts.c.last_seq <= _THROUGH)
    .order_by(parts.c.first_seq)
    .limit(1)
)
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
            return pb.FollowScopeResponse()
        after = request.after if scope.epoch == request.epoch else 0
        changes = pb.FollowScopeResponse(epoch=scope.epoch, through=scope.seq)
        if after == scope.seq:
            return changes
        own["after"] = after
        if part := connection.execute(
            _NEXT_PART, own | {"through": scope.seq, "format": request.index_format}
        ).first():
            changes.through = part.first_seq - 1
        _add_rows(changes, connection, own)
        if part and not changes.current and changes.through == part.first_seq - 1:
            changes.index_part, changes.through = part.content, part.last_seq
        changes.more = changes.through < scope.seq
        if after:
            changes.gone_ids.extend(connection.scalars(_ENDED, own | {"through": changes.through}))
    return changes


def _add_rows(changes: pb.FollowScopeResponse, connection: sa.Connection, own: Row) -> None:
    size_bytes = 0
    with connection.execute(_CHANGED, own | {"through": changes.through}) as found:
        for count, row in enumerate(found, 1):
            if stored := rows.unpacked(row):
                changes.current.add(name=stored.revision, memory=stored.memory)
                size_bytes += len(stored.memory.text)
            if count == _FOLLOWED or size_bytes > _FOLLOWED_BYTES:
                changes.through = row.seq
                break
    for revision in changes.current:
        if revision.memory.superseded_by:
            revision.memory.valid_to_ms = rows.held_until(connection, own["tenant"], revision.memory)


def put_part(database: Database, actor: pb.Actor, request: pb.PutIndexPartRequest) -> Empty:
    """A memory that changes leaves its range for good. So if the count agrees, none has changed."""
    own = {"tenant": request.tenant, "scope_id": names.hashed(request.scope)}
    held = sa.select(sa.func.count()).select_from(memories).filter_by(**own)
    with database.write(request.tenant, keys=["memories"]) as connection:
        scope = connection.execute(_SCOPE, {"tenant": request.tenant, "id": own["scope_id"]}).first()
        count = connection.scalar(held.where(memories.c.seq.between(request.first_seq, request.last_seq)))
        if scope and scope.epoch == request.epoch and count == request.memories:
            overlapping = parts.c.first_seq <= request.last_seq, parts.c.last_seq >= request.first_seq
            connection.execute(parts.delete().filter_by(**own).where(*overlapping))
            fields = {name: getattr(request, name) for name in ("first_seq", "last_seq", "format", "content")}
            database.insert(connection, parts, [own | fields])
    return Empty()
