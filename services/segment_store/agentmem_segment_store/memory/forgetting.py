"""Deleting memories that have expired, and evicting those that a scope's cap has no room for."""

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.text import decode
from agentmem_kv.times import now_ms
from agentmem_kv.v1.memory_pb2 import EvictMemoriesRequest, EvictMemoriesResponse
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.schema import memories, memory_scopes

_PER_STEP = 200
_LISTED_IDS = 1000
# Each of a memory's first uses counts like this much importance.
_USE_WORTH, _COUNTED_USES = 0.1, 4


def sweep(database: Database, cap: int | None) -> None:
    expired = memories.c.expires_ms <= now_ms()
    with database.read() as connection:
        tenants = connection.scalars(sa.select(memories.c.tenant).where(expired).distinct()).all()
    for tenant in tenants:
        while True:
            with changing(database, _actor(tenant)) as trail:
                due = sa.select(*rows.COLUMNS).filter_by(tenant=tenant).where(expired).limit(_PER_STEP)
                doomed = list(filter(None, map(rows.unpacked, trail.connection.execute(due))))
                withdrawal.remove(trail, doomed, "expired")
            if not doomed:
                break
    over = _scopes_over(database, cap) if cap else []
    for tenant, scope in over:
        evict(database, _actor(tenant), EvictMemoriesRequest(scope=scope, cap=cap or 0))
    if tenants or over:
        database.scrub()


def evict(database: Database, actor: Actor, wanted: EvictMemoriesRequest) -> EvictMemoriesResponse:
    """What was derived from an evicted episode stays."""
    own = {"tenant": actor.tenant, "scope_id": names.hashed(wanted.scope)}
    _weigh_older_rows(database, actor.tenant, own["scope_id"])
    uses = sa.case((memories.c.uses > _COUNTED_USES, _COUNTED_USES), else_=memories.c.uses)
    least_first = (
        sa.select(memories.c.id)
        .filter_by(**own)
        .where(memories.c.worth < rows.KEPT)
        .order_by(memories.c.worth + _USE_WORTH * uses, memories.c.time_ms, memories.c.id)
    )
    with database.read() as connection:
        held = connection.scalar(sa.select(sa.func.count()).select_from(memories).filter_by(**own)) or 0
        ids = connection.scalars(least_first.limit(max(0, held - wanted.cap))).all()
    for start in range(0, 0 if wanted.dry_run else len(ids), _PER_STEP):
        with changing(database, actor) as trail:
            doomed = rows.by_ids(trail.connection, actor.tenant, ids[start : start + _PER_STEP])
            withdrawal.remove(trail, [one for one in doomed if rows.worth(one.memory) < rows.KEPT], "evicted")
    return EvictMemoriesResponse(evicted=len(ids), kept=held - len(ids), ids=ids[:_LISTED_IDS])


def _weigh_older_rows(database: Database, tenant: str, scope_id: object) -> None:
    unweighed = (
        sa.select(*rows.COLUMNS).filter_by(tenant=tenant, scope_id=scope_id, worth=None).limit(_PER_STEP)
    )
    weighed = memories.update().filter_by(tenant=tenant, id=sa.bindparam("own_id"))
    while True:
        with database.write(tenant, keys=["memories"]) as connection:
            if not (found := [(row.id, rows.unpacked(row)) for row in connection.execute(unweighed)]):
                return
            worths = [
                {"own_id": id_, "worth": rows.worth(one.memory) if one else rows.KEPT} for id_, one in found
            ]
            connection.execute(weighed, worths)


def _scopes_over(database: Database, cap: int) -> list[tuple[str, str]]:
    own = (memories.c.tenant == memory_scopes.c.tenant) & (memories.c.scope_id == memory_scopes.c.id)
    held = sa.select(sa.func.count()).where(own).scalar_subquery()
    with database.read() as connection:
        over = connection.execute(sa.select(*memory_scopes.c["tenant", "name"]).where(held > cap))
        return [(row.tenant, decode(row.name)) for row in over]


def _actor(tenant: str) -> Actor:
    return Actor(tenant=tenant, owner="retention", admin=True)
