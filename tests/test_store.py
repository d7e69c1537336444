"""The segment store, on a real database file."""

import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agentmem_kv.errors import Corrupt, NotFound, StartupError
from agentmem_kv.internal.v1.segment_store_pb2 import Node, Source
from agentmem_segment_store import dag, originals, schema
from agentmem_segment_store.database import open_database
from tests.samples import lookup, orders_json

DATA = orders_json().encode()


@pytest.fixture
def database(tmp_path):
    with closing(open_database(tmp_path)) as opened:
        yield opened


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "store.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_the_migrations_give_the_declared_schema_in_wal_mode(database, tmp_path):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    assert sql(tmp_path, "PRAGMA journal_mode") == [("wal",)]


def test_an_original_is_compressed_and_kept_once_per_tenant(database, tmp_path):
    stored = originals.put(database, "a", [DATA[:100], DATA[100:]])
    assert originals.put(database, "a", [DATA]) == stored
    assert b"".join(originals.get(database, "a", stored.prefix)) == DATA
    assert sql(tmp_path, "SELECT sum(length(data)) FROM original_chunks")[0][0] < len(DATA) / 4
    with pytest.raises(NotFound):
        list(originals.get(database, "b", stored.prefix))


def test_a_damaged_original_is_not_served_and_is_repaired_when_sent_again(database, tmp_path):
    stored = originals.put(database, "a", [DATA[:100], DATA[100:]])
    sql(tmp_path, "DELETE FROM original_chunks WHERE position = 0")
    with pytest.raises(Corrupt):
        next(originals.get(database, "a", stored.prefix))
    originals.put(database, "a", [DATA])
    assert b"".join(originals.get(database, "a", stored.prefix)) == DATA


def test_the_first_writer_wins_unless_a_node_is_replaced(database):
    dag.put(database, "a", [Node(id=b"n", rendering=b"first")])
    assert dag.put(database, "a", [Node(id=b"n", rendering=b"second")])[0].rendering == b"first"
    dag.put(database, "a", [Node(id=b"n", rendering=b"third", replace=True)])
    changed, missing = dag.get(database, "a", {b"n": b"", b"other": b""})
    assert ([node.rendering for node in changed], missing) == ([b"third"], [b"other"])


def test_a_node_cannot_outlive_or_precede_the_original_that_it_quotes(database):
    stored = originals.put(database, "a", [DATA])
    node = Node(id=b"n", rendering=b"view", sources=[Source(digest=stored.digest)])
    dag.put(database, "a", [node])
    originals.delete(database, "a", stored.prefix)
    assert dag.get(database, "a", {b"n": b""}) == ([], [b"n"])
    with pytest.raises(NotFound):
        dag.put(database, "a", [node])


def test_a_store_from_a_newer_release_is_refused(database, tmp_path):
    sql(tmp_path, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StartupError, match="newer release"):
        open_database(tmp_path)


def test_a_result_s_provenance_is_recorded(start):
    agent = start()
    agent.chat(lookup(orders_json()))
    query = """SELECT tool, call_id, created_ms > 0, conversation_id IN (SELECT id FROM nodes)
               FROM sources JOIN nodes ON id = node_id WHERE parent_id != x''"""
    assert sql(agent.stack.data_dir, query) == [(b"list_orders", b"call00001", 1, 1)]
