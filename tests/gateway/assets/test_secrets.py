"""What an upload leaves out, and whose assets reach a prompt."""

import base64
import hashlib
import subprocess

import pytest

from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.assets_pb2 import Blobs, Edition
from agentmem_retriever.assets.building import Build
from agentmem_retriever.originals.helper import Helper
from tests.gateway.assets.conftest import CODE, WIKI, skill, write

KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEA" * 4
KEY_FILES = dict.fromkeys(
    "id_rsa id_ed25519 tls/server.pem a.key a.p12 .netrc .aws/credentials .git-credentials terraform.tfstate"
    " terraform.tfstate.backup .npmrc .pypirc .pgpass .kube/config .docker/config.json .env".split(),
    "x",
) | {"deploy/notes.txt": KEY}


def paths(member, name):
    return {file["path"] for file in member.get(f"assets/{name}/files")["files"]}


@pytest.mark.parametrize(("kind", "own"), [("code", CODE), ("skill", skill("app", "Does it"))])
def test_key_files_are_left_out_and_named(ada, tmp_path, kind, own):
    done = ada.command("assets", "add", kind, write(tmp_path / "app", own | KEY_FILES))
    assert [path for path in KEY_FILES if f"{path}: left out" not in done.stderr] == []
    assert set(ada.upload(kind, "other", own | KEY_FILES).json()["key_files"]) == KEY_FILES.keys()
    assert paths(ada, "app") == paths(ada, "other") == own.keys()


def test_git_says_what_is_ignored_in_a_linked_worktree(ada, tmp_path):
    write(tmp_path, {"main/.gitignore": "*.gen.py\n", "main/kept.gen.py": "a = 1\n", "global": "mine.py\n"})
    for command in (
        "init -q",
        "add -f .",
        "-c user.name=a -c user.email=a@example.org commit -qm a",
        f"config core.excludesFile {tmp_path}/global",
        "worktree add -q ../app",
    ):
        subprocess.run(["git", "-C", tmp_path / "main", *command.split()], check=True)
    write(tmp_path, {"main/.git/info/exclude": "local.py\n"})
    write(tmp_path / "app", dict.fromkeys(["new.py", "mine.py", "local.py", "other.gen.py"], "b = 2\n"))
    ada.command("assets", "add", "code", tmp_path / "app")
    assert paths(ada, "app") == {".gitignore", "kept.gen.py", "new.py"}


@pytest.mark.parametrize(("kind", "own"), [("code", CODE), ("wiki", WIKI)])
def test_rules_that_are_sent_by_their_hash_hold(ada, kind, own):
    ada.add(kind, "app", files := own | {".gitignore": "draft*\n"})
    listed = [
        {"path": path, "sha256": hashlib.sha256(text.encode()).hexdigest()} for path, text in files.items()
    ]
    listed.append({"path": "draft.md", "content": base64.b64encode(b"Not yet").decode()})
    assert ada.call("PUT", "assets/app", {"kind": kind, "files": listed})["unchanged"]


def test_a_purge_erases_the_other_versions(ada):
    ada.add("code", "app", CODE | {"old.py": (old := "pin = 4711\n")})
    ada.add("code", "app", CODE)
    assert ada.using("bob").command("assets", "purge", "app").returncode == 1
    assert ada.command("assets", "purge", "app").stdout == "Erased 1 version.\n"
    assert ada.request("GET", "assets/app/files", version=1, path="old.py").status == 404
    assert ada.request("PATCH", "assets/app", {"version": 1}).status == 409
    named = [{"path": "old.py", "sha256": (digest := hashlib.sha256(old.encode()).hexdigest())}]
    assert ada.call("PUT", "assets/app", {"kind": "code", "files": named})["missing"] == [digest]
    assert "def vat" in ada.recall(ref="code:app/app/tax.py")


def test_another_owner_s_skill_does_not_take_a_bound_name(ada):
    root, bob = ada.using("root"), ada.using("bob")
    loadout = {"owner": "ada", "assets": [{"scope": ada.scope, "name": "ship"}]}
    root.add("skill", "ship", skill("ship", "The admin's way"))
    root.call("PUT", "loadouts", loadout)
    root.call("DELETE", "assets/ship")
    bob.add("skill", "ship", skill("ship", "Bob's way"))
    root.call("PUT", "loadouts", loadout | {"budget_tokens": 900})
    assert "Bob's" not in ada.system(scoped=False)
    bob.call("DELETE", "assets/ship")
    root.add("skill", "ship", skill("ship", "The admin's new way"))
    assert "new way" in ada.system(scoped=False)
    root.call("DELETE", "loadouts", owner="ada")


def test_a_file_is_parsed_again_after_the_helper_has_died_on_it():
    class Dying(Helper):
        deaths = 3

        def call(self, *arguments):
            self.deaths -= 1
            if self.deaths >= 0:
                raise Unavailable("It has died")
            return super().call(*arguments)

    class Holding:
        def perform(self, tenant, request, response):
            if isinstance(request, Blobs):
                return indexes.update(request.blobs)
            if response is Blobs:
                return Blobs(
                    blobs={
                        key: indexes.get(key, b"") if request.indexes else b"a = 1" for key in request.keys
                    }
                )
            return response(files=[{"path": "a.py", "sha256": "0" * 64}])

    indexes, helper, edition = {}, Dying(), Edition(kind="code")
    first = Build("t", edition, Holding(), [helper]).run([])
    second = Build("t", edition, Holding(), [helper]).run([first])
    helper.forget_all()
    assert [index.files["a.py"].problem for index in (first, second)] == ["the parser crashed on it", ""]
