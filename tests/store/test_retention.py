"""What retention removes, and what it must leave."""

import random

import sqlalchemy as sa

from agentmem_kv.internal.v1.segment_store_pb2 import Node, Source
from agentmem_kv.times import now_ms
from agentmem_segment_store import dag, originals, schema
from agentmem_segment_store.retention import Retention, stored_bytes
from tests.samples import lookup, orders_json, reference
from tests.store.conftest import change, rows
from tests.waiting import until

DAY_MS = 86_400_000


def conversation(database, name, days_idle, *shared):
    """It quotes an original of 100 kB of its own, also from a record that is found by content."""
    own = originals.put(database, "a", [random.Random(name).randbytes(100_000)]).digest
    quoted = [Source(digest=each) for each in (own, *shared)]
    dag.put(
        database,
        "a",
        [Node(id=name, conversation_id=name, sources=quoted), Node(id=b"record " + name, sources=quoted[:1])],
    )
    then_ms = now_ms() - int(days_idle * DAY_MS)
    change(database, schema.conversations.update().filter_by(id=name).values(used_ms=then_ms))
    change(database, schema.originals.update().filter_by(digest=own).values(created_ms=then_ms))
    return own


def sweep(database, settings, **limits):
    Retention(database, settings.model_copy(update=limits)).sweep()
    return {
        each for (each,) in rows(database, sa.select(schema.nodes.c.id)) if not each.startswith(b"record")
    }


def stored(database):
    return {each for (each,) in rows(database, sa.select(schema.originals.c.digest))}


def test_nothing_expires_by_default(database, settings):
    own = conversation(database, b"old", 9000)
    assert (sweep(database, settings), stored(database)) == ({b"old"}, {own})


def test_age_removes_idle_conversations_but_nothing_that_a_kept_one_reaches(database, settings):
    shared, part = conversation(database, b"old", 40), conversation(database, b"older", 50)
    segment = originals.put(database, "a", [b"segment"], [part]).digest
    conversation(database, b"oldest", 60)
    read_again, own = (
        conversation(database, b"read again", 70),
        conversation(database, b"new", 1, shared, segment),
    )
    unwritten = originals.put(database, "a", [b"its node is about to be written"]).digest
    Retention(database, settings).touch("a", b"read again")
    assert sweep(database, settings, retention_days=30) == {b"new", b"read again"}
    assert stored(database) == {shared, part, segment, read_again, own, unwritten}


def test_size_removes_the_least_recently_used_and_never_one_in_use(database, settings):
    for name, days in ((b"c", 3), (b"a", 5), (b"b", 4), (b"in use", 0.01)):
        conversation(database, name, days)
    assert sweep(database, settings, retention_mb=0.25) == {b"c", b"in use"}
    assert 200_000 < stored_bytes(database) <= 250_000
    assert sweep(database, settings, retention_mb=0.01) == {b"in use"}


def test_a_removed_original_is_stored_again_when_it_is_resent(start, settings):
    agent = start(
        retention_mb=0.0001, retention_grace_s=2, **settings.model_dump(mode="json", exclude_unset=True)
    )
    texts = [orders_json(seed=seed) for seed in (1, 2)]

    def statuses():
        agent.chat(lookup(texts[1], "A conversation that goes on"))
        return [agent.stack.client.request("GET", f"/v1/refs/{reference(each)[6:]}").status for each in texts]

    agent.chat(lookup(texts[0]))
    view = agent.seen
    until(lambda: statuses() == [404, 200])
    agent.chat(lookup(texts[0]))
    assert (agent.seen, statuses()) == (view, [200, 200])
