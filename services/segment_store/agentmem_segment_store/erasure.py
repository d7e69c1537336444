"""Deleting originals and tenants, with all that quotes them."""

from collections.abc import Sequence

import sqlalchemy as sa

from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.memories import scope_digest
from agentmem_segment_store import notes, schema
from agentmem_segment_store import originals as original_store
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.memory import rows, withdrawal
from agentmem_segment_store.schema import (
    erasures,
    memories,
    memory_scopes,
    nodes,
    originals,
    parts,
    request_details,
    sources,
)

_WHOLE_TENANT = ""


def delete_original(database: Database, tenant: str, prefix: str) -> list[str]:
    """Returns the digests that went: its own, and those of the folded segments that held its text."""
    with database.write(tenant, durable=True, alone=True) as connection:
        digests = erase(database, connection, tenant, [original_store.resolve(connection, tenant, prefix)])
    database.scrub()
    return digests


def erase(database: Database, connection: sa.Connection, tenant: str, digests: Sequence[str]) -> list[str]:
    doomed, found = dict.fromkeys(digests), digests
    while found:
        holders = sa.select(parts.c.digest).filter_by(tenant=tenant)
        above = {
            each
            for some in batches(found)
            for each in connection.scalars(holders.where(parts.c.part.in_(some)))
        }
        doomed |= dict.fromkeys(found := sorted(above - doomed.keys()))
    trail = rows.Trail(database, connection, Actor(tenant=tenant))
    for some in batches(list(doomed)):
        withdrawal.remove(trail, rows.select(connection, tenant, memories.c.digest.in_(some)), "erased")
        quoting = sa.select(sources.c.node_id).where(sources.c.tenant == tenant, sources.c.digest.in_(some))
        quoted = sa.and_(nodes.c.tenant == tenant, nodes.c.id.in_(quoting))
        logged = request_details.c.conversation_id.in_(sa.select(nodes.c.conversation_id).where(quoted))
        connection.execute(request_details.delete().filter_by(tenant=tenant).where(logged))
        connection.execute(nodes.delete().where(quoted))
        connection.execute(originals.delete().filter_by(tenant=tenant).where(originals.c.digest.in_(some)))
    trail.close()
    notes.note(database, connection, tenant, doomed)
    return list(doomed)


def delete_tenant(database: Database, tenant: str) -> None:
    with database.write(tenant, durable=True, alone=True) as connection:
        digests = connection.scalars(sa.select(originals.c.digest).filter_by(tenant=tenant)).all()
        scopes = connection.scalars(sa.select(memory_scopes.c.id).filter_by(tenant=tenant)).all()
        for table in reversed(schema.metadata.sorted_tables):
            if table is not erasures:
                connection.execute(table.delete().filter_by(tenant=tenant))
        notes.note(database, connection, tenant, [_WHOLE_TENANT, *digests, *map(scope_digest, scopes)])
    database.scrub()
