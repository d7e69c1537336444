"""The pages that a model has written about a wiki."""

import sqlalchemy as sa
from google.protobuf.empty_pb2 import Empty

from agentmem_kv.internal.v1.assets_pb2 import OverviewQuery, Topics
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.times import now_ms
from agentmem_segment_store.assets import rows
from agentmem_segment_store.assets.writing import changing
from agentmem_segment_store.database import Database
from agentmem_segment_store.schema import assets


def read(database: Database, actor: Actor, request: OverviewQuery) -> Topics:
    key = {"tenant": actor.tenant, "id": request.edition.asset_id}
    if request.hold_ms:
        with changing(database, actor, durable=False) as connection:
            free = assets.update().filter_by(**key).where(assets.c.held_until_ms < now_ms())
            if not connection.execute(free.values(held_until_ms=now_ms() + request.hold_ms)).rowcount:
                return Topics()
    with database.read() as connection:
        topics = Topics.FromString(connection.scalar(sa.select(assets.c.overviews).filter_by(**key)) or b"")
        topics.edition.CopyFrom(request.edition)
        if topics.topics:
            row = rows.by_id(connection, actor.tenant, request.edition.asset_id)
            digests = {
                file.path: file.sha256
                for file in rows.manifest_of(connection, row, request.edition.version).files
            }
            for topic in topics.topics:
                topic.changed[:] = sorted(
                    path for path in topic.sources if digests.get(path) != topic.sources[path]
                )
    return topics


def write(database: Database, actor: Actor, request: Topics) -> Empty:
    """It also ends the writer's hold."""
    values = {"overviews": request.SerializeToString(), "held_until_ms": 0, "stamp": rows.new_stamp()}
    values["overviews_version"] = request.edition.version if request.is_done else 0
    with changing(database, actor) as connection:
        connection.execute(
            assets.update().filter_by(tenant=actor.tenant, id=request.edition.asset_id).values(values)
        )
    return Empty()
