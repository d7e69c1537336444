"""Changing who reads captured episodes."""

from collections.abc import Sequence

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.session_pb2 import MakeCapturesPrivateRequest, MakeCapturesPrivateResponse
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.memory.rows import Trail


def make_private(
    database: Database, actor: Actor, request: MakeCapturesPrivateRequest
) -> MakeCapturesPrivateResponse:
    listed = sa.select(*rows.COLUMNS).filter_by(tenant=actor.tenant, key_id=None)
    if request.scope:
        listed = listed.filter_by(scope_id=names.hashed(request.scope))
    with database.read() as connection:
        ids = [
            memory.id
            for memory in (one.memory for one in map(rows.unpacked, connection.execute(listed)) if one)
            if (memory.kind, memory.visibility) == ("episode", names.SHARED)
            and memory.source.node
            and (request.all_owners or memory.owner == actor.owner)
        ]
    for some in batches(ids):
        with changing(database, actor) as trail:
            set_visibility(trail, some, names.PRIVATE)
    return MakeCapturesPrivateResponse(changed=len(ids))


def set_visibility(trail: Trail, ids: Sequence[str], visibility: str) -> None:
    """What was derived from them goes, and is made again with their new visibility."""
    found = rows.by_ids(trail.connection, trail.actor.tenant, ids)
    changed = [stored for stored in found if stored.memory.visibility != visibility]
    for stored in changed:
        (withdrawal.unquote if visibility == names.PRIVATE else withdrawal.retire)(trail, stored)
        stored.memory.visibility = visibility
        trail.rewrite(stored.memory, "updated")
    withdrawal.remove_derived(trail, ids := [stored.memory.id for stored in changed])
    rows.set_tries(trail.connection, trail.actor.tenant, ids, 0)
