"""One contract for both homes of the vectors.

The server's code runs against the Qdrant at QDRANT_URL, or without that against the client's local mode.
"""

import hashlib
import os
import socket
import sqlite3
import uuid
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from qdrant_client import QdrantClient

from agentmem_kv.errors import Unavailable
from agentmem_retriever.vectors import server
from agentmem_retriever.vectors import store as store_module
from agentmem_retriever.vectors.embedded import EmbeddedVectors
from agentmem_retriever.vectors.server import ServerVectors, connect
from agentmem_retriever.vectors.store import Key, MemberKey
from tests.samples import lookup, orders_json
from tests.waiting import until

pytestmark = pytest.mark.filterwarnings(
    "ignore:Payload indexes have no effect", "ignore:Api key is used with an insecure"
)

KEY = Key("acme", "d" * 64, "model", 4, "cut")
AXES = np.eye(4, dtype=np.float32)


@pytest.fixture(params=["embedded", "server"])
def open_store(request, tmp_path, monkeypatch):
    if request.param == "embedded":
        yield lambda: closing(EmbeddedVectors(tmp_path))
    elif not (url := os.environ.get("QDRANT_URL")):
        yield lambda: closing(ServerVectors(QdrantClient(path=str(tmp_path))))
    else:
        # Collections of its own keep the test away from whatever else the server holds.
        prefix, key = f"agentmem_test_{uuid.uuid4().hex}_", os.environ.get("QDRANT_API_KEY", "")
        for module in (server, store_module):
            monkeypatch.setattr(module, "COLLECTION_PREFIX", prefix)
        yield lambda: closing(connect(url, key))
        with closing(QdrantClient(url, api_key=key or None, check_compatibility=False)) as client:
            for each in client.get_collections().collections:
                if each.name.startswith(prefix):
                    client.delete_collection(each.name)


def test_search_gives_the_nearest_first_also_after_reopening(open_store):
    with open_store() as store:
        store.put(KEY, 0, AXES[:2])
        store.put(KEY, 1, AXES[1:])
    with open_store() as store:
        hits = store.search(KEY, np.array([0, 3, 0, 4], np.float32), 2)
        assert [(hit.position, round(hit.similarity, 3)) for hit in hits] == [(3, 0.8), (1, 0.6)]
        assert store.count(KEY) == 4


@pytest.mark.parametrize("field", ["tenant", "digest", "model", "cut"])
def test_each_part_of_the_key_keeps_vectors_apart(open_store, field):
    with open_store() as store:
        store.put(KEY, 0, AXES)
        other = replace(KEY, **{field: "other"})
        assert (store.count(other), store.search(other, AXES[0], 9)) == (0, [])


def test_a_group_is_searched_as_one_and_forgotten_singly_or_whole(open_store):
    first, second, third = (MemberKey("acme", name, "model", 4, "group") for name in "abc")
    with open_store() as store:
        for at, key in enumerate([first, second, third]):
            store.put(key, at << 50, AXES[at : at + 1])
        store.forget("acme", "c")
        assert [hit.position for hit in store.search(first, AXES[1], 9)] == [1 << 50, 0]
        assert [store.has_member(each) for each in (second, third)] == [True, False]
        store.forget("acme", "group")
        assert store.count(first) == 0


def test_a_deletion_reaches_vectors_that_were_out_of_reach_at_the_time(start, tmp_path):
    text = orders_json(seed=51)
    key = replace(KEY, tenant="default", digest=hashlib.sha256(text.encode()).hexdigest())
    agent = start(data_dir=str(tmp_path))
    agent.chat(lookup(text))

    def unconfirmed():
        with closing(sqlite3.connect(tmp_path / "store.sqlite")) as connection:
            return connection.execute("SELECT count(*) FROM erasures WHERE NOT vectors_gone").fetchone()[0]

    with closing(EmbeddedVectors(tmp_path / "vectors")) as store:  # It locks the retriever out.
        store.put(key, 0, AXES)
        assert agent.stack.client.request("DELETE", f"/v1/refs/{key.digest}").status == 204
        assert (store.count(key), unconfirmed()) == (4, 1)
    until(lambda: not unconfirmed())
    agent.stack.stop()
    with closing(EmbeddedVectors(tmp_path / "vectors")) as store:
        assert store.count(key) == 0


def test_forgetting_covers_every_model_and_no_other_tenant(open_store):
    keys = [KEY, replace(KEY, model="other"), replace(KEY, cut="other"), replace(KEY, tenant="other")]
    with open_store() as store:
        for key in keys:
            store.put(key, 0, AXES)
    with open_store() as store:
        store.forget(KEY.tenant, KEY.digest)
        assert [store.count(key) for key in keys] == [0, 0, 0, 4]


def test_a_damaged_embedded_index_starts_empty(tmp_path):
    with closing(EmbeddedVectors(tmp_path)) as store:
        store.put(KEY, 0, AXES)
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    with closing(EmbeddedVectors(tmp_path)) as store:
        store.put(KEY, 0, AXES[:1])
        assert store.count(KEY) == 1


def test_a_folder_in_use_and_a_server_that_is_down_are_unavailable(tmp_path):
    with closing(EmbeddedVectors(tmp_path)) as first, closing(EmbeddedVectors(tmp_path)) as second:
        first.count(KEY)
        with pytest.raises(Unavailable, match="Another retriever"):
            second.count(KEY)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with (
            closing(connect(f"http://127.0.0.1:{unused.getsockname()[1]}", "")) as store,
            pytest.raises(Unavailable),
        ):
            store.count(KEY)


@pytest.mark.parametrize("url", ["https://vectors.example", "http://vectors.example:7000"])
def test_the_server_s_url_is_taken_as_it_is(url):
    client = server.connect(url, "")._client
    assert client._client.rest_uri == url
    client.close()
