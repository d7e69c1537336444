"""Stored keys. A key is only ever added or revoked."""

import sqlalchemy as sa

from agentmem_kv.errors import NotFound
from agentmem_kv.features import Operation
from agentmem_kv.internal.v1.access_pb2 import Keyring, KeyringQuery, StoredKey
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.protobuf_json import plain
from agentmem_kv.v1.access_pb2 import RevokeKeyRequest
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import access_keys


def put(database: Database, actor: Actor, request: StoredKey) -> Keyring:
    row = plain(request) | {"digest": request.digest, "owner": request.owner.encode()}
    with database.write(actor.tenant, durable=True) as connection:
        database.insert(connection, access_keys, [row])
    return Keyring(keys=[request])


def revoke(database: Database, actor: Actor, request: RevokeKeyRequest) -> Keyring:
    """It also works on a full disk."""
    own = {"tenant": actor.tenant, "id": request.id}

    def transaction() -> Keyring:
        with database.write(actor.tenant, durable=True) as connection:
            if not connection.execute(access_keys.update().filter_by(**own).values(revoked=True)).rowcount:
                raise NotFound(f"There is no key {request.id}")
            return Keyring(keys=_read(connection, access_keys.select().filter_by(**own)))

    return database.with_room(transaction)


def keyring(database: Database, actor: Actor, request: KeyringQuery) -> Keyring:
    counts = sa.select(sa.func.count(), sa.func.count().filter(access_keys.c.revoked)).select_from(
        access_keys
    )
    with database.read() as connection:
        stamp = str(connection.execute(counts).one())
        return Keyring(
            stamp=stamp, keys=[] if stamp == request.stamp else _read(connection, access_keys.select())
        )


def _read(connection: sa.Connection, query: sa.Executable) -> list[StoredKey]:
    rows = connection.execute(query).mappings()
    return [StoredKey(**{**row, "owner": row["owner"].decode()}) for row in rows]


OPERATIONS: list[Operation[Database]] = [put, revoke, keyring]
