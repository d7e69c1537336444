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


def page(database: Database, actor: pb.Actor, query: api.ListMemoriesRequest) -> api.ListMemoriesResponse:
    wanted, order = query.filter, memories.c["time_ms", "id"]
    listed = sa.select(*rows.COLUMNS, memories.c.time_ms).filter_by(
        tenant=actor.tenant, scope_id=names.hashed(query.scope)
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
    time_ms, _, memory_id = query.after.partition(".")
    after, found, size_bytes = (int(time_ms), memory_id) if time_ms else None, api.ListMemoriesResponse(), 0
    with database.read() as connection:
        while scanned := connection.execute(
            listed.where(sa.tuple_(*order) < after) if after else listed
        ).all():
            for stored in filter(None, map(rows.unpacked, scanned)):
                memory = stored.memory
                if not _is_wanted(memory, actor, query) or (
                    wanted.HasField("as_of_ms")
                    and memory.superseded_by
                    and rows.held_until(connection, actor.tenant, memory) <= wanted.as_of_ms
                ):
                    continue
                if len(found.memories) == query.limit or size_bytes > _PAGE_BYTES:
                    found.next = f"{found.memories[-1].time_ms}.{found.memories[-1].id}"
                    return found
                found.memories.append(stored.memory)
                size_bytes += stored.memory.ByteSize()
            after = scanned[-1].time_ms, scanned[-1].id
    return found


def _is_wanted(memory: api.Memory, actor: pb.Actor, query: api.ListMemoriesRequest) -> bool:
    wanted = query.filter
    return (
        (wanted.all_owners or rights.is_visible(memory, actor.owner))
        and (query.history or wanted.HasField("as_of_ms") or not memory.superseded_by)
        and not names.has_expired(memory)
        and (not wanted.kinds or memory.kind in wanted.kinds)
        and wanted.session in ("", memory.session)
        and {*wanted.tags} <= {*memory.tags}
    )


def events(
    database: Database, actor: pb.Actor, query: api.ListMemoryEventsRequest
) -> api.ListMemoryEventsResponse:
    trail = sa.select(memory_events).filter_by(tenant=actor.tenant, scope_id=names.hashed(query.scope))
    trail = trail.where(memory_events.c.action.not_in(("withheld", "revised")))
    if query.id:
        trail = trail.filter_by(memory_id=query.id)
    if not actor.admin:
        private_to = memory_events.c.private_to
        trail = trail.where(sa.or_(private_to.is_(None), private_to == encode(actor.owner)))
    if query.after:
        trail = trail.where(memory_events.c.seq > int(query.after))
    with database.read() as connection:
        found = connection.execute(trail.order_by(memory_events.c.seq).limit(query.limit + 1)).all()
    return api.ListMemoryEventsResponse(
        events=[
            api.MemoryEvent(
                memory_id=each.memory_id,
                action=each.action,
                actor=decode(each.actor),
                time_ms=each.time_ms,
                version=each.version,
            )
            for each in found[: query.limit]
        ],
        next=str(found[-2].seq) if len(found) > query.limit else "",
    )


def in_trail(database: Database, tenant: str, ids: list[str]) -> set[str]:
    met = sa.select(memory_events.c.memory_id).filter_by(tenant=tenant)
    with database.read() as connection:
        return {
            each
            for some in batches(ids)
            for each in connection.scalars(met.where(memory_events.c.memory_id.in_(some)))
        }


def uses(database: Database, tenant: str, ids: list[str]) -> pb.UseMemoriesResponse:
    used = sa.select(*memories.c["id", "uses", "used_ms"]).filter_by(tenant=tenant)
    with database.read() as connection:
        found = connection.execute(used.where(memories.c.id.in_(ids), memories.c.uses > 0)).all()
    return pb.UseMemoriesResponse(
        uses={each.id: pb.Use(times=each.uses, last_ms=each.used_ms) for each in found}
    )


def pins(database: Database) -> pb.ListPinsResponse:
    pinned, found = sa.select(memories.c.tenant, *rows.COLUMNS).filter_by(pinned=True), pb.ListPinsResponse()
    with database.read() as connection:
        for row in connection.execute(pinned.order_by(*memories.c["time_ms", "id"])):
            if (stored := rows.unpacked(row)) and not names.has_expired(stored.memory):
                found.tenants[row.tenant].memories.append(stored.memory)
    return found


def scopes(database: Database, tenant: str) -> list[str]:
    latest = sa.select(memory_scopes.c.name).filter_by(tenant=tenant).order_by(memory_scopes.c.seq.desc())
    with database.read() as connection:
        teams = sa.select(team_scopes.c.name).filter_by(tenant=tenant)
        found = (name for query in (latest, teams) for name in connection.scalars(query.limit(_SCOPES)))
        return [*map(decode, dict.fromkeys(found))]
