"""Of the memories with one key, the latest stands. Only an admin's can supersede a pinned one."""

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.errors import Forbidden, InvalidRequest
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.memory.changes import finish
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memories


def settle_merged(database: Database, connection: sa.Connection) -> None:
    """After two stores are merged, each may have brought a memory with the same key, or of the same chain."""
    keys = memories.c["tenant", "key_id"]
    contested = (
        sa.select(*keys).where(memories.c.key_id.is_not(None)).group_by(*keys).having(sa.func.count() > 1)
    )
    for tenant, key_id in connection.execute(contested).all():
        trail = Trail(database, connection, pb.Actor(tenant=tenant, admin=True))
        rivals = rows.select(connection, tenant, memories.c.key_id == key_id)
        if rivals:
            supersede(trail, max(rivals, key=lambda each: (each.memory.time_ms, each.seq)).memory)
        trail.close()
    chains = memories.c["tenant", "chain_id"]
    of_facts = memories.c.chain_id.is_not(None), memories.c.key_id.is_(None), memories.c.worth == rows.KEPT
    shared = sa.select(*chains).where(*of_facts).group_by(*chains).having(sa.func.count() > 1)
    for tenant, chain_id in connection.execute(shared).all():
        trail = Trail(database, connection, pb.Actor(tenant=tenant, admin=True))
        trail.unsettled_chains.add(chain_id)
        finish(trail)


def _rivals(trail: Trail, memory: Memory) -> list[rows.Stored]:
    same_key = memories.c.key_id == rows.key_id(memory)
    return rows.select(trail.connection, trail.actor.tenant, same_key, memories.c.id != memory.id)


def take_over_pin(trail: Trail, memory: Memory) -> None:
    for old in (each.memory for each in _rivals(trail, memory)):
        if old.pinned_for and not memory.pinned_for and old.time_ms <= memory.time_ms:
            check_pin(trail.actor, old)
            if memory.kind == "episode" or len(memory.text) > names.PINNED_BYTES:
                raise InvalidRequest(
                    f"'key' is that of the pinned memory {old.id}, which only a fact or a procedure of up to"
                    f" {names.PINNED_BYTES:,} bytes can supersede",
                    param="key",
                )
            memory.pinned_for.extend(old.pinned_for)


def supersede(trail: Trail, memory: Memory) -> None:
    """Of those with its key, the latest by `time_ms` stands."""
    for rival in _rivals(trail, memory):
        if rival.memory.time_ms > memory.time_ms:
            memory.superseded_by, memory.valid_to_ms = rival.memory.id, rival.memory.time_ms
            _fit_into_history(trail, memory)
            continue
        check_pin(trail.actor, rival.memory)
        withdrawal.unquote(trail, rival)
        rival.memory.superseded_by, rival.memory.valid_to_ms = memory.id, memory.time_ms
        trail.rewrite(rival.memory, "superseded")


def _fit_into_history(trail: Trail, late: Memory) -> None:
    """It held until the next memory of its key, and the one before it held only until it came."""
    others = sa.select(*rows.COLUMNS, memories.c.time_ms).filter_by(
        tenant=trail.actor.tenant, chain_id=rows.chain_id(late)
    )
    others, time_ms = others.where(memories.c.id != late.id).limit(1), memories.c.time_ms
    if after := trail.connection.execute(others.where(time_ms > late.time_ms).order_by(time_ms)).first():
        late.valid_to_ms = after.time_ms
    before = trail.connection.execute(others.where(time_ms <= late.time_ms).order_by(time_ms.desc())).first()
    if before and (stored := rows.unpacked(before)):
        withdrawal.retire(trail, stored)
        stored.memory.valid_to_ms = late.time_ms
        trail.rewrite(stored.memory, "revised")


def check_pin(actor: pb.Actor, memory: Memory) -> None:
    if memory.pinned_for and not actor.admin:
        raise Forbidden(f"The memory {memory.id} is pinned, so only an admin key can change or supersede it")
