"""All that the store does for memories."""

from agentmem_kv.features import Operation
from agentmem_kv.internal.v1 import memory_store_pb2 as pb
from agentmem_kv.v1 import memory_pb2 as api
from agentmem_segment_store import deletion
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import following, forgetting, lessons, reading, sharing, writing


def _evict(
    database: Database, actor: pb.Actor, request: api.EvictMemoriesRequest
) -> api.EvictMemoriesResponse:
    outcome = forgetting.evict(database, actor, request)
    database.scrub()
    return outcome


def _use(database: Database, actor: pb.Actor, request: pb.UseMemoriesRequest) -> pb.UseMemoriesResponse:
    if not request.count:
        return reading.uses(database, actor.tenant, list(request.ids))
    writing.count_uses(database, actor.tenant, list(request.ids))
    return pb.UseMemoriesResponse()


OPERATIONS: list[Operation[Database]] = [
    *(writing.put, writing.replace, deletion.delete_memory, sharing.make_private, _evict, _use),
    *(reading.get, reading.page, reading.events, reading.in_trail, reading.pins, reading.scopes),
    *(following.follow, following.trails),
    *(lessons.backlog, lessons.hold, lessons.next_lesson, lessons.put_learned),
]
