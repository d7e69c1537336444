"""Profiles: the latest facts that hold, about each owner and about all else. No model writes them."""

from collections import defaultdict

import sqlalchemy as sa

from agentmem_kv import memories as names
from agentmem_kv.v1.memory_pb2 import Memory
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.memory.rows import Trail
from agentmem_segment_store.schema import memories

_SCANNED = 400
_FACTS = 12
_FACT_BYTES = 200


def rebuild(trail: Trail, scope: str) -> None:
    connection, tenant = trail.connection, trail.actor.tenant
    latest = (
        sa.select(*rows.COLUMNS)
        .filter_by(tenant=tenant, scope_id=names.hashed(scope), worth=rows.KEPT)
        .where(memories.c.chain_id.is_not(None))
        .order_by(memories.c.time_ms.desc())
    )
    # By the owner whom they are about or who alone may read them, or under None.
    chosen = defaultdict[str | None, list[Memory]](list)
    for stored in filter(None, map(rows.unpacked, connection.execute(latest.limit(_SCANNED)))):
        fact = stored.memory
        if names.is_statement(fact) and not fact.conflicts_with and len(fact.text) <= _FACT_BYTES:
            is_own = names.is_about_user(fact) or fact.visibility == names.PRIVATE
            chosen[fact.owner if is_own else None].append(fact)
    for owner, facts in chosen.items():
        profile = _profile(scope, owner, facts[:_FACTS])
        old = rows.by_ids(connection, tenant, [profile.id])
        if not old or old[0].memory != profile:
            withdrawal.remove(trail, old, "erased")
            trail.insert([trail.new_row(profile, "derived")])


def _profile(scope: str, owner: str | None, facts: list[Memory]) -> Memory:
    is_private = any(fact.visibility == names.PRIVATE for fact in facts)
    expiries = [fact.expires_at_ms for fact in facts if fact.HasField("expires_at_ms")]
    return Memory(
        id=names.derived_id("profile", scope, *([] if owner is None else [owner])),
        scope=scope,
        kind="profile",
        text=b"\n".join(b"- " + fact.text for fact in facts),
        subject="" if owner is None else names.USER,
        owner=owner or "",
        visibility=names.PRIVATE if is_private else names.SHARED,
        time_ms=facts[0].time_ms,
        version=1,
        derived_from=[fact.id for fact in facts],
        expires_at_ms=min(expiries, default=None),
    )
