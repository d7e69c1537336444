"""Saving, reading, changing and moving memories."""

import grpc
import pytest

from agentmem_kv.v1 import gateway_pb2_grpc
from agentmem_kv.v1 import memory_pb2 as pb

ODD = "NUL \0, half an emoji \ud83c, 名前; DROP TABLE memories; --"


def test_a_memory_comes_back_as_it_was_saved(ada):
    ada = ada.beside(scope=f"{ada.scope}/équipe 名 \0%'")
    saved = ada.save(ODD, session="s1", time="2024-05-01T12:00:00+02:00", kind="fact", tags=["a", "b"])
    assert ada.call("GET", f"/{saved['id']}") == saved
    wanted = {
        "text": ODD,
        "scope": ada.scope,
        "session": "s1",
        "time": "2024-05-01T10:00:00Z",
        "owner": "ada",
    }
    assert saved.items() >= (wanted | {"visibility": "shared", "version": 1, "tags": ["a", "b"]}).items()
    (hit,) = ada.search("名前 emoji")
    assert hit.pop("score") > 0
    assert hit == saved


@pytest.mark.parametrize(
    ("path", "change", "field"),
    [
        ("", {"scope": None}, "scope"),
        ("", {"scope": "\ud83c"}, "scope"),
        ("", {"scope": "x" * 513}, "scope"),
        ("", {"text": " "}, "text"),
        ("", {"text": 7}, "text"),
        ("", {"text": "x" * 1_000_001}, "text"),
        ("", {"text": "<private>All of it</private>"}, "text"),
        ("", {"time": "yesterday"}, "time"),
        ("", {"time": 1e30}, "time"),
        ("", {"time": "0001-01-01T00:00:00+05:00"}, "time"),
        ("", {"kind": "rumour"}, "kind"),
        ("", {"tags": [1]}, "tags"),
        ("", {"visibility": "secret"}, "visibility"),
        ("", {"colour": "red"}, "colour"),
        ("/search", {"query": ""}, "query"),
        ("/search", {"limit": 0}, "limit"),
        ("/search", {"limit": 101}, "limit"),
        ("/search", {"limit": True}, "limit"),
        ("/search", {"since": []}, "since"),
        ("/search", {"streams": ["magic"]}, "streams"),
    ],
)
def test_bad_input_names_its_field(ada, path, change, field):
    response = ada.request("POST", path, {"scope": ada.scope, "query" if path else "text": "Hi"} | change)
    assert (response.status, response.json()["error"]["param"]) == (400, field)
    assert ada.listed() == []


def test_a_list_goes_by_time_in_pages(ada):
    for day in (3, 1, 2, 2, 4):
        ada.save(f"Day {day}", time=f"2024-05-0{day}T08:00", tags=["even"] * (day % 2 == 0))
    pages, after = [], {}
    while after is not None:
        page = ada.call("GET", scope=ada.scope, limit=2, **after)
        pages.append([each["text"][-1] for each in page["memories"]])
        after = page["next"] and {"after": page["next"]}
    assert pages == [["4", "3"], ["2", "2"], ["1"]]
    assert ada.listed(since="2024-05-02", until="2024-05-03") == ["Day 3", "Day 2", "Day 2"]
    assert ada.listed(tags="even", since=1714694400) == ["Day 4"]
    assert ada.request("GET", scope=ada.scope, after="x").json()["error"]["param"] == "after"


def test_an_update_is_a_new_version_and_can_be_conditional(ada, bob, root):
    path = "/" + ada.save("The port is 8080", tags=["ops"])["id"]
    assert ada.found("port") == ["The port is 8080"]
    changed = root.call("PATCH", path, {"text": "The socket is 9090", "version": 1})
    assert (changed["version"], changed["tags"], changed["owner"]) == (2, ["ops"], "ada")
    assert (ada.found("port"), ada.found("socket")) == ([], ["The socket is 9090"])
    assert ada.request("PATCH", path, {"tags": [], "version": 1}).status == 409
    assert bob.request("PATCH", path, {"visibility": "private"}).status == 403
    assert ada.call("PATCH", path, {"tags": []})["tags"] == []
    ada.call("DELETE", path)
    assert (ada.found("socket"), ada.request("GET", path).status) == ([], 404)
    assert ada.trail() == [("created", "ada"), ("updated", "ops"), ("updated", "ada"), ("deleted", "ada")]


def test_a_key_supersedes_by_time_and_the_older_stays_as_history(ada, bob):
    first = ada.save("The region is Oslo", key="region", time="2024-01-01")
    second = bob.save("The region is Lima", key="region", time="2024-03-01")
    late = ada.save("The region is Rome", key="region", time="2024-02-01")
    bob.save("The region is mine", key="region", visibility="private")
    assert ada.found("region") == ada.listed() == ["The region is Lima"]
    assert late["superseded_by"] == ada.call("GET", f"/{first['id']}")["superseded_by"] == second["id"]
    assert len(ada.listed(history="true")) == 3
    assert ada.trail(id=first["id"]) == [("created", "ada"), ("superseded", "bob")]


def test_a_private_memory_is_its_owner_s_and_nothing_crosses_scopes_or_tenants(ada, bob, root):
    path = "/" + ada.save("My diary", visibility="private")["id"]
    for other in (bob, ada.beside("eve"), ada.beside(scope="elsewhere")):
        assert other.found("diary") == other.listed() == other.trail() == []
        assert other.call("GET", "/export", scope=other.scope) == {"memories": []}
    for other in (bob, ada.beside("eve")):
        assert {other.request(each, path, {"tags": []}).status for each in ("GET", "PATCH", "DELETE")} == {
            404
        }
    assert (root.found("diary"), root.found("diary", all_owners=True)) == ([], ["My diary"])
    assert bob.request("POST", "", {"scope": bob.scope, "text": "Forged", "owner": "ada"}).status == 403
    root.save("A hint", owner="bob", visibility="private")
    assert (ada.found("hint"), bob.found("hint")) == ([], ["A hint"])
    assert bob.request("GET", scope=bob.scope, all_owners="true").status == 403


def test_an_export_imports_whole_elsewhere_and_only_once(ada, root):
    ada.save(ODD, key="k", time=1)
    ada.save("Newer", key="k", visibility="shared", tags=["t"])
    ada.save("Mine", visibility="private")
    ada.call(
        "POST", "/import", {"memories": [{"scope": ada.scope, "text": f"Note {at}"} for at in range(1100)]}
    )
    exported, eve = root.call("GET", "/export", scope=root.scope), ada.beside("eve")
    assert eve.call("POST", "/import", exported) == {"imported": 1103, "skipped": 0}
    assert eve.call("POST", "/import", exported) == {"imported": 0, "skipped": 1103}
    assert eve.call("GET", "/export", scope=eve.scope) == exported
    copy = ada.beside(scope=f"{ada.scope} copy")
    copy.call(
        "POST", "/import", {"memories": [each | {"scope": copy.scope} for each in exported["memories"]]}
    )
    assert copy.found("newer") == ["Newer"]


def test_a_failed_import_changes_nothing(ada, root):
    root.save("Deploy on Fridays", key="rule", pinned_for=["nobody"], time=1)
    good = {"scope": ada.scope, "text": "Fine"}
    refused = ada.request("POST", "/import", {"memories": [good, good | {"time": "soon"}]})
    assert (refused.status, refused.json()["error"]["param"]) == (400, "memories[1].time")
    # Only the store can tell that this one is refused.
    assert (
        ada.request("POST", "/import", {"memories": [good | {"key": "a"}, good | {"key": "rule"}]}).status
        == 403
    )
    assert (ada.listed(history="true"), ada.trail()) == (["Deploy on Fridays"], [("created", "ops")])


def test_grpc_has_the_same_operations(ada):
    with grpc.insecure_channel(f"127.0.0.1:{ada.agent.stack.grpc_port}") as channel:
        stub, key = gateway_pb2_grpc.GatewayServiceStub(channel), {"metadata": tuple(ada.headers.items())}
        new = pb.Memory(scope=ada.scope, text=b"Kites fly", version=9)
        saved = stub.CreateMemory(pb.CreateMemoryRequest(memory=new), **key).memory
        assert (saved.owner, saved.version, ada.found("kite")) == ("ada", 1, ["Kites fly"])
        change = pb.UpdateMemoryRequest(memory=pb.Memory(id=saved.id, tags=["toy"]), fields=["tags"])
        changed = stub.UpdateMemory(change, **key).memory
        assert changed == stub.GetMemory(pb.GetMemoryRequest(id=saved.id), **key).memory
        search = pb.SearchMemoriesRequest(
            scope=ada.scope, query=b"kite", filter=pb.MemoryFilter(tags=["toy"])
        )
        assert [each.memory for each in stub.SearchMemories(search, **key).results] == [changed]
        (page,) = stub.ExportMemories(pb.ExportMemoriesRequest(scope=ada.scope), **key)
        stub.DeleteMemory(pb.DeleteMemoryRequest(id=saved.id), **key)
        assert stub.ImportMemories(pb.ImportMemoriesRequest(memories=page.memories), **key).imported == 1
        assert list(stub.ListMemories(pb.ListMemoriesRequest(scope=ada.scope), **key).memories) == [changed]
        events = stub.ListMemoryEvents(pb.ListMemoryEventsRequest(scope=ada.scope), **key).events
        assert [each.action for each in events] == ["created", "updated", "deleted", "imported"]
        with pytest.raises(grpc.RpcError, match="'text' must be UTF-8"):
            stub.CreateMemory(pb.CreateMemoryRequest(memory=pb.Memory(scope="s", text=b"\xff")), **key)
