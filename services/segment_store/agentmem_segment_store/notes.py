"""The notes that deletions leave for an hour, from which gateways and retrievers learn to drop their copies.

A note stays for as long as no retriever has confirmed that the vectors are gone.
"""

from collections.abc import Iterable
from contextlib import suppress

import sqlalchemy as sa

from agentmem_kv.erasures import MESSAGES, WHOLE_TENANT
from agentmem_kv.errors import DiskFull
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.times import now_ms
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import erasures

_NOTED_MS = 3_600_000
_LISTED = 200


def note(database: Database, connection: sa.Connection, tenant: str, digests: Iterable[str]) -> None:
    erased_ms = now_ms()
    rows = [
        {
            "tenant": tenant,
            "digest": each,
            "erased_ms": erased_ms,
            "vectors_gone": each in (WHOLE_TENANT, MESSAGES),
        }
        for each in digests
    ]
    database.insert(connection, erasures, rows, replace=True)


def listing(database: Database, request: pb.ListErasuresRequest) -> pb.ListErasuresResponse:
    """Also takes a retriever's confirmations."""
    for tenant in {each.tenant for each in request.vectors_gone}:
        with suppress(DiskFull), database.write(tenant) as connection:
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
        response.disk_is_full = database.is_full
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
