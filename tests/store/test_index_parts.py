"""The search index that retrievers keep in the store."""

import sqlalchemy as sa
import zstandard

from agentmem_segment_store.schema import memories, memory_index_parts
from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import prose
from tests.store.conftest import change, rows
from tests.waiting import until


def test_a_restart_reads_the_stored_index_which_keeps_nothing_that_was_deleted(start, settings, database):
    def parts():
        return [zstandard.decompress(row.content) for row in rows(database, sa.select(memory_index_parts))]

    ada = Member(start(api_keys=KEYS, **settings.model_dump(mode="json", exclude_unset=True)), "ada", "large")
    many = [
        {"scope": ada.scope, "text": f"Item{at} {prose(1, at)[:80]}", "tags": [f"t{at % 3}"]}
        for at in range(1200)
    ]
    ada.call("POST", "/import", {"memories": [*many, {"scope": ada.scope, "text": "Zanzibar QuokkaPark"}]})
    assert [b"zanzibar" in part for part in parts()] == [True]
    ada.call("DELETE", f"/{ada.search('zanzibar')[0]['id']}")
    assert parts() == []
    ada.agent.stack.restart()
    ada.save("A later kite")
    questions = [("item7 kite", {}), ("magnet window", {"tags": ["t1"]}), ("zanzibar", {})]
    expected = [ada.search(query, **more) for query, more in questions]
    until(parts)
    assert not any(word in parts()[0].lower() for word in (b"zanzibar", b"quokka"))

    change(database, memory_index_parts.update().values(content=b"damaged"))
    ada.agent.stack.restart()
    assert [ada.search(query, **more) for query, more in questions] == expected
    until(lambda: rows(database, sa.select(memory_index_parts.c.content)) != [(b"damaged",)])
    # Only the index has the text now.
    change(database, memories.update().values(body=b""))
    ada.agent.stack.restart()
    assert [ada.search(query, **more) for query, more in questions] == expected
