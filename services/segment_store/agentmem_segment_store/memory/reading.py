"""Listing memories and their trail."""

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv import rights
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.text import decode, encode
from agentmem_kv.v1 import memory_pb2 as api
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.memory import rows
from agentmem_segment_store.schema import memories, memory_events, memory_scopes, team_scopes

# Below gRPC's default limit, even with one more memory of the largest size.
_PAGE_BYTES = 2_000_000
_SCANNED = 200
_SCOPES = 1000


def get(database: Database, actor: pb.Actor, request: api.GetMemoryRequest) -> api.Memory:
    with database.read() as connection:
        return rows.visible(connection, actor, request.id).memory


def page(database: Database, actor: pb.Actor, request: api.ListMemoriesRequest) -> api.ListMemoriesResponse:
    wanted, order = request.filter, memories.c["time_ms", "id"]
    listed = sa.select(*rows.COLUMNS, memories.c.time_ms).filter_by(
        tenant=actor.tenant, scope_id=names.hashed(request.scope)
    )
    listed = listed.order_by(*(each.desc() for each in order)).limit(_SCANNED)
    if wanted.HasField("since_ms"):
        listed = listed.where(memories.c.time_ms >= wanted.since_ms)
    if wanted.HasField("until_ms"):
        listed = listed.where(memories.c.time_ms <= wanted.until_ms)
    if wanted.HasField("as_of_ms"):
        listed = listed.where(memories.c.time_ms <= wanted.as_of_ms)
    if wanted.kinds and "episode" not in wanted.kinds:  # This spares unpacking the episodes.
        listed = listed.where(sa.or_(memories.c.worth > 1, memories.c.worth.is_(None)))
    time_ms, _, memory_id = request.after.partition(".")
    after, found, size_bytes = (int(time_ms), memory_id) if time_ms else None, api.ListMemoriesResponse(), 0
    with database.read() as connection:
        while scanned := connection.execute(
            listed.where(sa.tuple_(*order) < after) if after else listed
        ).all():
            for stored in filter(None, map(rows.unpacked, scanned)):
                memory = stored.memory
                if not _is_wanted(memory, actor, request) or (
                    wanted.HasField("as_of_ms")
                    and memory.superseded_by
                    and rows.held_until(connection, actor.tenant, memory) <= wanted.as_of_ms
                ):
                    continue
                if len(found.memories) == request.limit or size_bytes > _PAGE_BYTES:
                    found.next = f"{found.memories[-1].time_ms}.{found.memories[-1].id}"
                    return found
                found.memories.append(stored.memory)
                size_bytes += stored.memory.ByteSize()
            after = scanned[-1].time_ms, scanned[-1].id
    return found


def _is_wanted(memory: api.Memory, actor: pb.Actor, request: api.ListMemoriesRequest) -> bool:
    wanted = request.filter
    return (
        (wanted.all_owners or rights.is_visible(memory, actor.owner))
        and (request.history or wanted.HasField("as_of_ms") or not memory.superseded_by)
        and not names.has_expired(memory)
        and (not wanted.kinds or memory.kind in wanted.kinds)
        and wanted.session in ("", memory.session)
        and {*wanted.tags} <= {*memory.tags}
    )


def events(
    database: Database, actor: pb.Actor, request: api.ListMemoryEventsRequest
) -> api.ListMemoryEventsResponse:
    trail = sa.select(memory_events).filter_by(tenant=actor.tenant, scope_id=names.hashed(request.scope))
    trail = trail.where(memory_events.c.action.not_in(("withheld", "revised")))
    if request.id:
        trail = trail.filter_by(memory_id=request.id)
    if not actor.admin:
        private_to = memory_events.c.private_to
        trail = trail.where(sa.or_(private_to.is_(None), private_to == encode(actor.owner)))
    if request.after:
        trail = trail.where(memory_events.c.seq > int(request.after))
    with database.read() as connection:
        found = connection.execute(trail.order_by(memory_events.c.seq).limit(request.limit + 1)).all()
    return api.ListMemoryEventsResponse(
        events=[
            api.MemoryEvent(
                memory_id=each.memory_id,
                action=each.action,
                actor=decode(each.actor),
                time_ms=each.time_ms,
                version=each.version,
            )
            for each in found[: request.limit]
        ],
        next=str(found[-2].seq) if len(found) > request.limit else "",
    )


def in_trail(database: Database, actor: pb.Actor, request: pb.FindInTrailRequest) -> pb.FindInTrailResponse:
    met, found = sa.select(memory_events.c.memory_id).filter_by(tenant=actor.tenant), set[str]()
    with database.read() as connection:
        for some in batches(list(request.ids)):
            found.update(connection.scalars(met.where(memory_events.c.memory_id.in_(some))))
    return pb.FindInTrailResponse(ids=found)


def uses(database: Database, tenant: str, ids: list[str]) -> pb.UseMemoriesResponse:
    used = sa.select(*memories.c["id", "uses", "used_ms"]).filter_by(tenant=tenant)
    with database.read() as connection:
        found = connection.execute(used.where(memories.c.id.in_(ids), memories.c.uses > 0)).all()
    return pb.UseMemoriesResponse(
        uses={each.id: pb.Use(times=each.uses, last_ms=each.used_ms) for each in found}
    )


def pins(database: Database, actor: pb.Actor, request: pb.ListPinsRequest) -> pb.ListPinsResponse:
    pinned, found = sa.select(memories.c.tenant, *rows.COLUMNS).filter_by(pinned=True), pb.ListPinsResponse()
    with database.read() as connection:
        for row in connection.execute(pinned.order_by(*memories.c["time_ms", "id"])):
            if (stored := rows.unpacked(row)) and not names.has_expired(stored.memory):
                found.tenants[row.tenant].memories.append(stored.memory)
    return found


def scopes(database: Database, actor: pb.Actor, request: pb.ListScopesRequest) -> pb.ListScopesResponse:
    tenant = actor.tenant
    latest = sa.select(memory_scopes.c.name).filter_by(tenant=tenant).order_by(memory_scopes.c.seq.desc())
    with database.read() as connection:
        teams = sa.select(team_scopes.c.name).filter_by(tenant=tenant)
        found = (name for query in (latest, teams) for name in connection.scalars(query.limit(_SCOPES)))
        return pb.ListScopesResponse(scopes=map(decode, dict.fromkeys(found)))
