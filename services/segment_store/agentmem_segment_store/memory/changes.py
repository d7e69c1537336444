"""One transaction on a tenant's memories. It ends by bringing what depends on the changes up to date."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import facts, profiles
from agentmem_segment_store.memory.rows import Trail


@contextmanager
def changing(
    database: Database, actor: Actor, *, alone: bool = True, durable: bool = True
) -> Iterator[Trail]:
    """`alone` also keeps out a node that would quote what is being withdrawn."""
    with database.write(actor.tenant, durable=durable, alone=alone, keys=["memories"]) as connection:
        yield (trail := Trail(database, connection, actor))
        finish(trail)


def finish(trail: Trail) -> None:
    for scope in facts.settle(trail):
        profiles.rebuild(trail, scope)
    trail.close()
