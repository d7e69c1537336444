"""Uploads, versions, and who may see or change an asset."""

import base64
import hashlib
import os
import signal
import sqlite3
from contextlib import closing

import grpc
import pytest

from agentmem_kv import assets
from agentmem_kv.v1 import asset_pb2, asset_pb2_grpc
from tests.gateway.assets.conftest import CODE, WIKI, skill
from tests.samples import calls, recall, says, user
from tests.waiting import until

CHANGED = CODE | {"app/bill.py": "from app import tax\ndef bill(): tax.vat(2)\n"}


def callers(member):
    return [symbol["name"] for symbol in member.get("assets/app/callers", symbol="vat")["symbols"]]


def test_a_sync_makes_a_version_and_a_rollback_serves_the_old_one(ada):
    first = ada.add("code", "app", CODE, revision="r1")
    assert {name: first[name] for name in ("name", "kind", "version", "status", "owner", "visibility")} == {
        "name": "app",
        "kind": "code",
        "version": 1,
        "status": "ready",
        "owner": "ada",
        "visibility": "shared",
    }
    assert ada.upload("code", "app", CODE, revision="r1").json()["unchanged"]
    assert ada.add("code", "app", CHANGED, revision="r2")["version"] == 2
    assert callers(ada) == ["app.bill.bill", "app.cart.total"]
    assert ada.call("PATCH", "assets/app", {"version": 1})["revision"] == "r1"
    found = ada.get("assets/app/callers", symbol="vat")
    assert (found["revision"], found["version"]) == ("r1", 1)
    assert [(one["name"], one["path"], one["line"], one["exact"]) for one in found["symbols"]] == [
        ("app.cart.total", "app/cart.py", 4, True)
    ]
    assert [one["version"] for one in ada.get("assets/app/versions")["versions"]] == [2, 1]
    assert ada.request("PATCH", "assets/app", {"version": 7}).status == 404


def test_only_content_that_the_asset_lacks_is_asked_for(ada):
    ada.add("code", "app", CODE)
    digests = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in CHANGED.items()}
    listed = [{"path": path, "sha256": digest} for path, digest in digests.items()]
    answer = ada.call("PUT", "assets/app", {"kind": "code", "files": listed})
    assert (answer["missing"], answer["asset"]["version"]) == ([digests["app/bill.py"]], 1)
    # Nor can an upload learn what another asset holds.
    assert (
        len(ada.using("bob").call("PUT", "assets/probe", {"kind": "code", "files": listed})["missing"]) == 3
    )


def test_a_failed_version_says_why_and_the_old_one_is_served(ada):
    ada.add("skill", "tidy", skill("tidy", "Tidy up"))
    failed = ada.add("skill", "tidy", {"SKILL.md": "# No front matter"})
    assert (failed["status"], failed["version"]) == ("failed", 1)
    assert "must start with a name and a description" in failed["error"]
    assert "Do it well." in ada.recall(ref="skill:tidy")
    assert ada.request("PATCH", "assets/tidy", {"version": 2}).status == 409


def test_an_upload_never_widens_who_can_read(ada):
    ada.add("skill", "tidy", skill("tidy", "Tidy up"), visibility="private")
    assert ada.upload("skill", "tidy", {"SKILL.md": "Broken"}, visibility="shared").status == 409
    ada.call("PATCH", "assets/tidy", {"archived": True})
    assert ada.upload("skill", "tidy", {"SKILL.md": "Broken"}).status == 409
    assert (ada.system(), ada.using("bob").get("assets")["assets"]) == ("", [])
    # A private one that is not served does not hide the shared one.
    ada.using("bob").add("skill", "tidy", skill("tidy", "Bob's way"))
    assert "Bob's way" in ada.system()


def test_an_archived_asset_is_kept_but_not_served(ada):
    ada.add("code", "app", CODE)
    assert ada.call("PATCH", "assets/app", {"archived": True})["status"] == "archived"
    assert (ada.system(), ada.request("GET", "assets/app/callers", symbol="vat").status) == ("", 409)
    ada.call("PATCH", "assets/app", {"archived": False})
    assert callers(ada) == ["app.cart.total"]


def test_the_old_version_serves_during_a_build_which_survives_a_kill_and_parses_only_what_changed(own):
    ada = own()
    stack = ada.agent.stack
    ada.add("code", "app", CODE)
    os.kill(retriever := stack.service_pid("retriever"), signal.SIGSTOP)
    try:
        building = ada.add("code", "app", CHANGED, wait=0)
        assert (building["status"], building["version"], building["building_version"]) == ("building", 1, 2)
        assert len(ada.get("assets/app/files")["files"]) == 2
    finally:
        os.kill(retriever, signal.SIGKILL)
    stack.stop()
    with closing(sqlite3.connect(stack.data_dir / "store.sqlite")) as connection, connection:
        # Without their content, only the stored indexes can tell what the unchanged files say.
        unchanged = [(hashlib.sha256(text.encode()).hexdigest(),) for text in CODE.values()]
        connection.executemany("UPDATE asset_files SET data = x'00' WHERE key = ?", unchanged)
    stack.start()
    until(lambda: ada.get("assets/app")["status"] == "ready")
    assert callers(ada) == ["app.bill.bill", "app.cart.total"]
    assert "damaged" in ada.command("verify", "--data-dir", stack.data_dir).stderr


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        *(
            ({"files": [{"path": path, "content": ""}]}, 400, "A path is relative")
            for path in ("../x.py", "/etc/x.py", "a//b.py", "a\\b.py", "C:x.py", "a\nb")
        ),
        ({"files": [{"path": "a.py", "content": ""}] * 2}, 400, "twice"),
        ({"files": [{"path": "a.py"}]}, 400, "neither content nor"),
        ({"files": [{"path": "a.py", "content": "", "sha256": "0" * 64}]}, 400, "does not match"),
        ({"files": [{"path": "a.py", "content": 7}]}, 400, "'files' is wrong"),
        ({"files": []}, 400, "no file that belongs"),
        ({"kind": "binary"}, 400, "'kind' must be one of skill, wiki, code"),
        ({"kind": "wiki", "files": [{"path": "a.md", "content": "eA=="}]}, 409, "of the kind code"),
        ({"colour": "red"}, 400, "'colour' is no field here"),
        ({"revision": "\ud800"}, 400, "'revision' is wrong"),
    ],
)
def test_a_bad_upload_is_refused_by_its_cause_and_changes_nothing(ada, fields, status, words):
    before = ada.add("code", "app", CODE)
    response = ada.request(
        "PUT", "assets/app", {"kind": "code", "files": [{"path": "a.py", "content": ""}]} | fields
    )
    assert response.status == status
    assert words in response.json()["error"]["message"]
    assert ada.get("assets/app") == before


def test_an_upload_past_a_limit_names_it(ada):
    large = ada.upload("skill", "big", {"SKILL.md": bytes(assets.MAX_FILE_BYTES + 1)})
    many = ada.upload("code", "big", dict.fromkeys(map(str, range(assets.MAX_FILES + 1)), ""))
    assert (large.status, many.status) == (413, 413)
    assert (b"20,000,000 bytes" in large.content, b"limit of 50,000" in many.content) == (True, True)


def test_the_gateway_honours_an_uploaded_gitignore(ada):
    ada.add("code", "app", CODE | {".gitignore": "build/\n", "build/gen.py": "x = 1", ".env": "KEY=1"})
    assert [file["path"] for file in ada.get("assets/app/files")["files"]] == [".gitignore", *sorted(CODE)]


ROUTES = ("", "/versions", "/files", "/read", "/search", "/page", "/callers", "/map", "/explain")


@pytest.mark.parametrize(("stranger", "visibility"), [("bob", "private"), ("eve", "shared")])
def test_a_hidden_asset_looks_exactly_like_none(ada, stranger, visibility):
    other = ada.using(stranger)

    def everything():
        queries = {
            "/search": {"query": "pager"},
            "/page": {"path": "index.md"},
            "/callers": {"symbol": "vat"},
        }
        answers = [other.request("GET", f"assets/zebra{route}", **queries.get(route, {})) for route in ROUTES]
        answers += [
            other.request("GET", "assets"),
            other.request("DELETE", "assets/zebra"),
            other.request("PATCH", "assets/zebra", {"archived": True}),
        ]
        recalled = [
            other.recall(ref=ref, query="pager")
            for ref in ("wiki:zebra", "wiki:zebra/index.md", "assets", "skill")
        ]
        return [(answer.status, answer.content) for answer in answers], recalled, other.system()

    before = everything()
    ada.add("wiki", "zebra", WIKI, visibility=visibility)
    ada.add("skill", "stripes", skill("stripes", "Answer the pager"), visibility=visibility)
    assert "Tuesday" in ada.recall(ref="wiki:zebra", query="pager")
    assert everything() == before
    digest = hashlib.sha256(WIKI["index.md"].encode()).hexdigest()
    assert other.request("GET", f"refs/{digest}").status == 404
    # Its name is not taken, either.
    assert other.add("code", "zebra", CODE)["owner"] == stranger
    assert ada.get("assets/zebra")["kind"] == "wiki"


def test_a_reply_that_repeats_a_private_asset_is_not_shared_as_a_memory(ada):
    ada.add("wiki", "notes", {"a.md": "The merger with Initech closes on 14 March."}, visibility="private")
    ada.headers["x-agentmem-visibility"] = "shared"
    messages = [user("What is planned?")]
    messages += [
        ada.chat(messages, calls(recall(ref="wiki:notes/a.md")), says("Initech closes on 14 March.")),
        user("Again?"),
    ]
    ada.chat(messages, says("The merger with Initech closes in March.\nHave a pleasant day."))
    remembered = str(ada.using("bob").get("memories", scope=ada.scope))
    assert "pleasant day" in remembered
    assert "Initech" not in remembered


def test_only_the_owner_or_an_admin_changes_an_asset(ada):
    bob, root = ada.using("bob"), ada.using("root")
    ada.add("code", "app", CODE)
    refused = [
        bob.upload("code", "app", CHANGED),
        bob.request("DELETE", "assets/app"),
        bob.request("PATCH", "assets/app", {"archived": True}),
    ]
    refused += [
        bob.request("GET", "assets", all_owners="true"),
        bob.request("GET", "assets/app", owner="ada"),
    ]
    assert {response.status for response in refused} == {403}
    assert root.add("code", "app", CHANGED)["owner"] == "ada"
    ada.call("PATCH", "assets/app", {"visibility": "private"})
    assert (root.get("assets")["assets"], len(root.get("assets", all_owners="true")["assets"])) == ([], 1)
    root.call("DELETE", "assets/app", owner="ada")
    assert ada.get("assets")["assets"] == []


def test_deleting_leaves_no_row_and_a_backup_restores_it(own, tmp_path):
    ada = own()
    data = ("--data-dir", ada.agent.stack.data_dir)
    ada.add("code", "app", CODE)
    assert ada.command("export", tmp_path / "backup", *data).returncode == 0
    ada.call("DELETE", "assets/app")
    with closing(sqlite3.connect(data[1] / "store.sqlite")) as connection:
        tables = ("assets", "asset_versions", "asset_files", "asset_indexes")
        assert [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables] == [[]] * 4
    assert ada.command("import", tmp_path / "backup", *data).returncode == 0
    assert callers(ada) == ["app.cart.total"]
    # An asset that the store has stays as it is.
    ada.call("DELETE", "assets/app")
    ada.add("code", "app", CHANGED)
    assert ada.command("import", tmp_path / "backup", *data).returncode == 0
    assert len(callers(ada)) == 2


def test_grpc_has_the_same_operations(ada):
    with grpc.insecure_channel(f"127.0.0.1:{ada.agent.stack.grpc_port}") as channel:
        stub, key = asset_pb2_grpc.AssetServiceStub(channel), tuple(ada.headers.items())
        files = [asset_pb2.AssetFile(path=path, content=text.encode()) for path, text in CODE.items()]
        named = {"scope": ada.scope, "name": "app"}
        assert (
            stub.PutAsset(
                asset_pb2.PutAssetRequest(**named, kind="code", files=files), metadata=key
            ).asset.status
            == "ready"
        )
        query = asset_pb2.FindSymbolsRequest(**named, relation="callees", symbol="total")
        assert [symbol.name for symbol in stub.FindSymbols(query, metadata=key).symbols] == ["app.tax.vat"]
        with pytest.raises(grpc.RpcError) as refusal:
            stub.FindSymbols(query)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    (file,) = ada.get("assets/app/files", path="app/tax.py")["files"]
    assert base64.b64decode(file["content"]).decode() == CODE["app/tax.py"]
