"""All that the store does for teamwork."""

from agentmem_kv.features import Operation
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.teamwork_pb2 import Changes, ChangesQuery
from agentmem_segment_store.database import Database
from agentmem_segment_store.teamwork import claiming, leasing, planning, signalling


def _changes(database: Database, actor: Actor, request: ChangesQuery) -> Changes:
    database.listen()
    return database.announcements.wait(request)


OPERATIONS: list[Operation[Database]] = [
    *(planning.create, planning.listing, planning.get, planning.update, planning.delete),
    *(planning.put_routine, planning.list_routines, planning.delete_routine, planning.run_routine),
    *(claiming.claim, claiming.renew, claiming.release, claiming.complete, claiming.pass_webhook),
    *(leasing.take, leasing.renew, leasing.release, leasing.listing),
    *(signalling.send, signalling.read, signalling.get, signalling.delete, signalling.feed),
    _changes,
]
