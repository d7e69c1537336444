"""What the store does, whichever the database."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agentmem_kv.errors import Corrupt, NotFound, StartupError
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1.segment_store_pb2 import Node, Source
from agentmem_segment_store import dag, deletion, notes, originals, schema
from agentmem_segment_store.opening import open_store
from agentmem_segment_store.request_log import RequestLog
from agentmem_segment_store.verification import verify
from tests.samples import lookup, orders_json
from tests.store.conftest import change, rows

DATA = orders_json().encode() + b"\0\xed\xa0\xbc"


def read(database, tenant, prefix):
    return b"".join(originals.get(database, tenant, prefix))


def test_the_migrations_give_the_declared_schema(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_replicas_that_start_together_migrate_once(settings):
    script = (
        "import sys; from agentmem_segment_store.opening import Settings, open_store; print(flush=True)\n"
        "with open_store(Settings.model_validate_json(input())): pass"
    )
    replicas = [
        subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1, text=True) for _ in range(4)
    ]
    for each in replicas:
        each.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.communicate(settings.model_dump_json()), replicas))
    assert [each.returncode for each in replicas] == [0] * 4


def test_an_original_is_compressed_and_kept_once_per_tenant(database):
    stored = originals.put(database, "a", [DATA[:100], DATA[100:]])
    assert originals.put(database, "a", [DATA]) == stored
    assert read(database, "a", stored.prefix) == DATA
    assert (
        sum(len(data) for (data,) in rows(database, sa.select(schema.original_chunks.c.data))) < len(DATA) / 4
    )
    with pytest.raises(NotFound):
        read(database, "b", stored.prefix)


def test_damage_is_found_is_not_served_and_is_repaired_when_sent_again(database):
    stored, node = originals.put(database, "a", [DATA[:100], DATA[100:]]), Node(id=b"n", rendering=b"view")
    dag.put(database, "a", [node])
    change(database, schema.original_chunks.delete().filter_by(position=0))
    change(database, schema.nodes.update().values(rendering=b"noise"))
    assert [each.split()[0] for each in verify(database).problems] == [f"mem://{stored.prefix}", "Node"]
    with pytest.raises(Corrupt):
        next(originals.get(database, "a", stored.prefix))
    assert dag.get(database, "a", {b"n": b""}) == ([], [b"n"])
    originals.put(database, "a", [DATA])
    dag.put(database, "a", [node])
    assert (read(database, "a", stored.prefix), verify(database).problems) == (DATA, [])


def test_the_first_writer_wins_unless_a_node_is_replaced(database):
    def put(rendering, **how):
        dag.put(database, "a", [Node(id=b"n", rendering=rendering, **how)])
        (node,), missing = dag.get(database, "a", {b"n": b"", b"other": b""})
        assert missing == [b"other"]
        return node

    first = put(b"first")
    assert put(b"second").rendering == b"first"
    assert put(b"third", replaces_version=first.version).rendering == b"third"
    assert put(b"fourth", replaces_version=first.version).rendering == b"third"
    assert put(b"fifth", replace=True).rendering == b"fifth"


def test_racing_writers_agree(database):
    def race(writer):
        stored = originals.put(database, "a", [DATA])
        ids = [b"%d" % at for at in range(20)][:: 1 if writer % 2 else -1]
        nodes = [
            Node(
                id=each,
                conversation_id=b"%d" % (writer % 3),
                rendering=b"%d" % writer,
                sources=[Source(digest=stored.digest)],
            )
            for each in ids
        ]
        return stored, frozenset((each.id, each.version) for each in dag.put(database, "a", nodes))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(24)))) == 1


def test_nothing_outlives_or_precedes_the_original_that_it_quotes(database):
    stored, kept = (originals.put(database, tenant, [DATA]) for tenant in "ab")
    segment = originals.put(database, "a", [b"segment"], [stored.digest])
    nodes = [
        Node(id=each.digest.encode(), rendering=b"view", sources=[Source(digest=each.digest)])
        for each in (stored, segment)
    ]
    dag.put(database, "a", nodes)
    assert deletion.delete_original(database, "a", stored.prefix) == [stored.digest, segment.digest]
    assert dag.get(database, "a", {each.id: b"" for each in nodes})[0] == []
    with pytest.raises(NotFound):
        dag.put(database, "a", nodes[:1])
    with pytest.raises(NotFound):
        originals.put(database, "a", [b"segment"], [stored.digest])
    assert read(database, "b", kept.prefix) == DATA


def test_an_erasure_is_listed_until_its_vectors_are_gone(database):
    deletion.delete_original(database, "a", originals.put(database, "a", [DATA]).prefix)
    listed = notes.listing(database, pb.ListErasuresRequest(since_ms=1, with_vectors=True))
    assert len(listed.recent) == len(listed.with_vectors) == 1
    again = pb.ListErasuresRequest(
        since_ms=listed.time_ms + 1, with_vectors=True, vectors_gone=listed.with_vectors
    )
    listed = notes.listing(database, again)
    assert (len(listed.recent), len(listed.with_vectors)) == (0, 0)


def test_the_log_sums_traffic_and_keeps_text_for_the_latest_only(database):
    dag.put(
        database,
        "a",
        [Node(id=b"%d" % at, parent_id=b"%d" % (at - 1), conversation_id=b"0") for at in range(4)],
    )
    log = RequestLog(database)
    entries = [
        pb.LoggedRequest(
            tenant="a",
            id=str(at),
            started_ms=1000 * at,
            duration_ms=at,
            status=502 if at == 2 else 200,
            labels=b"label",
            tokens_before=10,
            detail_json="{}",
            conversation_id=b"0",
            tip_id=b"2",
        )
        for at in range(5)
    ]
    for _ in range(2):
        log.put(pb.PutRequestsRequest(requests=entries, kept_details=2))
        assert log.get("a", "4").request.detail_json == "{}"
    listed = log.list(pb.ListRequestsRequest(tenant="a", limit=2))
    assert [(each.id, each.labels) for each in listed.requests] == [("4", b"label"), ("3", b"label")]
    for wanted, ids in [
        ({"since_ms": 1000, "until_ms": 3000, "below_id": "3"}, "21"),
        ({"min_status": 500, "max_status": 599}, "2"),
        ({"run_start": b"0", "id_start": "1"}, "1"),
        ({"run_start": b"1"}, ""),
        ({"key_name": b"\0"}, ""),
    ]:
        listed = log.list(pb.ListRequestsRequest(tenant="a", limit=9, **wanted))
        assert [each.id for each in listed.requests] == list(ids)
    listed = log.sum(pb.SumRequestsRequest(tenant="a", since_ms=1000, step_ms=3000))
    assert [
        (each.part, each.tokens_before, each.mean_ms, each.HasField("cached_tokens"))
        for each in listed.series
    ] == [
        (0, 20, 2, False),
        (1, 10, 4, False),
    ]
    found = log.get("a", "3")
    assert ([each.id for each in found.path], [each.id for each in found.others]) == (
        [b"0", b"1", b"2"],
        [b"3"],
    )
    RequestLog(database).put(pb.PutRequestsRequest(requests=entries[4:], kept_details=2))
    assert log.get("a", "2").request.detail_json == ""


def test_a_store_from_a_newer_release_is_refused_untouched(settings):
    with open_store(settings) as database:
        change(database, sa.text("UPDATE alembic_version SET version_num = '9999'"))
    before = {each: each.read_bytes() for each in settings.data_dir.glob("*") if not settings.database_url}
    with pytest.raises(StartupError, match="newer release"), open_store(settings):
        pass
    assert all(each.read_bytes() == content for each, content in before.items())


def test_a_result_s_provenance_is_recorded(start, settings, database):
    start(**settings.model_dump(mode="json", exclude_unset=True)).chat(lookup(orders_json()))
    chained = (
        sa.select(schema.sources.c["tool", "call_id"])
        .join(schema.nodes)
        .where(schema.nodes.c.parent_id != b"")
    )
    assert rows(database, chained) == [(b"list_orders", b"call00001")]
