"""Replies of the Responses protocol, with the client's own items. Only its owner reaches one."""

import hashlib
from typing import Any

import sqlalchemy as sa
import zstandard

from agentmem_kv.errors import Corrupt, NotFound
from agentmem_kv.features import Operation
from agentmem_kv.internal.v1 import responses_pb2 as pb
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.times import now_ms
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import conversations, response_items, responses

_DIGEST_BYTES = 16


def put(database: Database, actor: Actor, request: pb.StoredResponse) -> pb.StoredResponse:
    place = {"tenant": actor.tenant, "conversation_id": request.conversation_id}
    digests = [_digest(item.json) for item in request.items]
    row = {
        "id": request.id,
        "owner": actor.owner.encode(),
        "digests": b"".join(digests),
        "input_count": request.input_count,
        "data": zstandard.compress(request.body),
    }
    with database.write(actor.tenant, keys=[request.conversation_id[:1].hex()]) as connection:
        held = set(connection.scalars(sa.select(response_items.c.digest).filter_by(**place)))
        new = [
            place | {"digest": digest, "name": _name(actor, item.id), "data": zstandard.compress(item.json)}
            for digest, item in dict(zip(digests, request.items, strict=True)).items()
            if digest not in held
        ]
        database.insert(connection, response_items, new)
        database.insert(connection, responses, [place | row])
        used = {"tenant": actor.tenant, "id": request.conversation_id, "used_ms": now_ms()}
        database.insert(connection, conversations, [used], replace=True)
    return pb.StoredResponse()


def get(database: Database, actor: Actor, request: pb.ResponseQuery) -> pb.StoredResponse:
    with database.snapshot() as connection:
        row = _owned(connection, actor, request.id)
        return _unpacked(connection, row)


def is_sound(item: sa.Row[Any]) -> bool:
    try:
        return bool(_digest(zstandard.decompress(item.data)) == item.digest)
    except zstandard.ZstdError:
        return False


def _unpacked(connection: sa.Connection, row: sa.Row[Any]) -> pb.StoredResponse:
    items = sa.select(response_items.c.digest, response_items.c.data)
    items = items.filter_by(tenant=row.tenant, conversation_id=row.conversation_id)
    digests = _split(row.digests)
    try:
        texts = {
            _digest(text := zstandard.decompress(item.data)): text
            for some in batches(digests)
            for item in connection.execute(items.where(response_items.c.digest.in_(some)))
        }
        return pb.StoredResponse(
            id=row.id,
            conversation_id=row.conversation_id,
            body=zstandard.decompress(row.data),
            items=[pb.StoredItem(json=texts[digest]) for digest in digests],
            input_count=row.input_count,
        )
    except (KeyError, zstandard.ZstdError) as error:
        raise Corrupt(f"The response {row.id} is damaged") from error


def find_items(database: Database, actor: Actor, request: pb.ItemQuery) -> pb.StoredResponse:
    ids, found = {_name(actor, id_): id_ for id_ in request.ids if id_}, pb.StoredResponse()
    items = sa.select(response_items.c.name, response_items.c.data).filter_by(tenant=actor.tenant)
    with database.read() as connection:
        for some in batches([*ids]):
            for name, data in connection.execute(items.where(response_items.c.name.in_(some))):
                found.items.add(id=ids[name], json=zstandard.decompress(data))
    return found


def delete(database: Database, actor: Actor, request: pb.ResponseDeletion) -> pb.StoredResponse:
    """Its items go too, but for those that another response has."""

    def transaction() -> None:
        with database.write(actor.tenant, durable=True, alone=True) as connection:
            row = _owned(connection, actor, request.id)
            place = {"tenant": actor.tenant, "conversation_id": row.conversation_id}
            connection.execute(responses.delete().filter_by(tenant=actor.tenant, id=request.id))
            doomed = set(_split(row.digests))
            for others in connection.scalars(sa.select(responses.c.digests).filter_by(**place)):
                doomed.difference_update(_split(others))
            for some in batches([*doomed]):
                connection.execute(
                    response_items.delete().filter_by(**place).where(response_items.c.digest.in_(some))
                )

    database.with_room(transaction)
    database.with_room(database.scrub)
    return pb.StoredResponse()


def _owned(connection: sa.Connection, actor: Actor, id_: str) -> sa.Row[Any]:
    own = responses.select().filter_by(tenant=actor.tenant, id=id_, owner=actor.owner.encode())
    if (row := connection.execute(own).first()) is None:
        raise NotFound(f"There is no response {id_}")
    return row


def _digest(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()[:_DIGEST_BYTES]


def _name(actor: Actor, item_id: bytes) -> bytes:
    return _digest(_digest(actor.owner.encode()) + item_id)


def _split(digests: bytes) -> list[bytes]:
    return [digests[at : at + _DIGEST_BYTES] for at in range(0, len(digests), _DIGEST_BYTES)]


OPERATIONS: list[Operation[Database]] = [put, get, find_items, delete]
