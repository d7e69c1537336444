"""A write's work must not grow with all that its tenant has stored."""

from contextlib import closing

import sqlalchemy as sa

from agentmem_kv.internal.v1.memory_store_pb2 import Actor, PutMemoriesRequest
from agentmem_segment_store.memory import writing
from agentmem_segment_store.opening import migrate
from agentmem_segment_store.sqlite import Sqlite


def test_capturing_episodes_reads_no_index_whole(tmp_path):
    request, asked = PutMemoriesRequest(actor=Actor(tenant="acme"), action="captured"), []
    for number in range(5):
        request.memories.add(id=f"{number:024x}", scope="team", text=b"user: Hello", kind="episode")

    def note(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("SELECT"):
            asked.append((statement, parameters))

    with closing(Sqlite(tmp_path / "store.sqlite")) as database:
        migrate(database)
        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        try:
            assert writing.put(database, request.actor, request).written == 5
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note)
        with database.read() as connection:
            plans = [
                row[-1]
                for query, values in asked
                for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}", values)
            ]
    assert any("memories" in plan for plan in plans)
    assert [plan for plan in plans if plan.startswith("SCAN memor") or plan.endswith("(tenant=?)")] == []
