"""Deleting originals and tenants, with all that quotes them.

Each deletion leaves a note for an hour, from which gateways and retrievers learn to drop their copies.
A note stays for as long as no retriever has confirmed that the vectors are gone.
"""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_segment_store import originals as original_store
from agentmem_segment_store import schema
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import erasures, nodes, now_ms, originals, parts, request_details, sources

_WHOLE_TENANT = ""
_NOTED_MS = 3_600_000
_LISTED = 200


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
    for some in batches(list(doomed)):
        quoting = sa.select(sources.c.node_id).where(sources.c.tenant == tenant, sources.c.digest.in_(some))
        quoted = sa.and_(nodes.c.tenant == tenant, nodes.c.id.in_(quoting))
        logged = request_details.c.conversation_id.in_(sa.select(nodes.c.conversation_id).where(quoted))
        connection.execute(request_details.delete().filter_by(tenant=tenant).where(logged))
        connection.execute(nodes.delete().where(quoted))
        connection.execute(originals.delete().filter_by(tenant=tenant).where(originals.c.digest.in_(some)))
    _note(database, connection, tenant, doomed)
    return list(doomed)


def delete_tenant(database: Database, tenant: str) -> None:
    with database.write(tenant, durable=True, alone=True) as connection:
        digests = connection.scalars(sa.select(originals.c.digest).filter_by(tenant=tenant)).all()
        for table in reversed(schema.metadata.sorted_tables):
            if table is not erasures:
                connection.execute(table.delete().filter_by(tenant=tenant))
        _note(database, connection, tenant, [_WHOLE_TENANT, *digests])
    database.scrub()


def _note(database: Database, connection: sa.Connection, tenant: str, digests: Iterable[str]) -> None:
    erased_ms = now_ms()
    rows = [
        {"tenant": tenant, "digest": each, "erased_ms": erased_ms, "vectors_gone": not each}
        for each in digests
    ]
    database.insert(connection, erasures, rows, replace=True)


def listing(database: Database, request: pb.ListErasuresRequest) -> pb.ListErasuresResponse:
    """Also takes a retriever's confirmations."""
    for tenant in {each.tenant for each in request.vectors_gone}:
        with database.write(tenant) as connection:
            for each in request.vectors_gone:
                if each.tenant == tenant:
                    noted = erasures.update().filter_by(
                        tenant=tenant, digest=each.digest, erased_ms=each.erased_ms
                    )
                    connection.execute(noted.values(vectors_gone=True))
    notes, time_ms = sa.select(erasures.c.tenant, erasures.c.digest, erasures.c.erased_ms), now_ms()
    with database.read() as connection:
        recent = connection.execute(
            notes.where(erasures.c.erased_ms >= (request.since_ms or time_ms))
        ).mappings()
        response = pb.ListErasuresResponse(time_ms=time_ms, recent=[pb.Erasure(**row) for row in recent])
        if request.with_vectors:
            pending = connection.execute(notes.filter_by(vectors_gone=False).limit(_LISTED)).mappings()
            response.with_vectors.extend(pb.Erasure(**row) for row in pending)
    return response


def drop_old_notes(database: Database) -> None:
    old = sa.and_(erasures.c.vectors_gone, erasures.c.erased_ms < now_ms() - _NOTED_MS)
    with database.read() as connection:
        tenants = connection.scalars(sa.select(erasures.c.tenant).where(old).distinct()).all()
    for tenant in tenants:
        with database.write(tenant) as connection:
            connection.execute(erasures.delete().filter_by(tenant=tenant).where(old))
