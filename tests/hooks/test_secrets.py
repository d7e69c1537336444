"""What a hook shares, and what it keeps on disk."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentmem_bench.stack import free_port
from agentmem_cli import memory_files
from agentmem_hooks import events
from agentmem_hooks.cleaning import Cleaner
from tests.conftest import Agent
from tests.gateway.memory.conftest import Member, keyed_stack  # noqa: F401
from tests.hooks.conftest import Desk
from tests.hooks.test_hook import EDIT, files_of
from tests.hooks.test_the_past import claude
from tests.samples import says, user


@pytest.fixture
def team(keyed_stack, engine, tmp_path):  # noqa: F811
    """Ada's desk, and both her and Bob as clients."""
    desk = Desk(keyed_stack, tmp_path)
    desk.variables["key"] = "ada"
    return desk, *(Member(Agent(keyed_stack, engine), key, desk.scope) for key in ("ada", "bob"))


@pytest.fixture
def failing_gateway():
    """Its URL, and the texts that it has taken. It fails on one."""
    taken = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            (message,) = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
            taken.extend({message["text"]} - {"poison"})
            self.send_response(500 if message["text"] == "poison" else 200)
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}", taken
        server.shutdown()


def turn(desk, prompt, reply="It is mended.", **fields):
    context = desk.hook("UserPromptSubmit", prompt=prompt, **fields)
    desk.hook("PostToolUse", **EDIT, tool_response={"filePath": "x"}, **fields)
    desk.hook("Stop", last_assistant_message=reply, **fields)
    return context


def test_sharing_holds_for_one_repository_until_it_is_ended(team):
    desk, ada, bob = team
    turn(desk, "Before", "One.")
    desk.run("connect", "claude-code", "--share", folder=desk.folder)
    turn(desk, "Mend the rate")
    (other := desk.home / "other/shop/.git").mkdir(parents=True)
    (other / "config").write_text((desk.folder / ".git/config").read_text())
    turn(desk, "Elsewhere", "Two.", cwd=str(other.parent))
    desk.run("connect", "claude-code", "--no-share", folder=desk.folder)
    turn(desk, "After", "Three.")
    assert bob.listed() == ["assistant: It is mended.\nFiles changed: /w/src/rates.py", "user: Mend the rate"]
    assert len(ada.listed()) == 9


def test_an_import_is_private_until_it_is_shared(team):
    desk, ada, bob = team
    (file := desk.home / "old.jsonl").write_text("\n".join(map(json.dumps, claude(desk.folder))))
    (notes := desk.home / "MEMORY.md").write_text("- Staging runs in Oslo\n")
    desk.run("memories", "import", file, notes, "--scope", desk.scope)
    assert (len(ada.listed()), bob.listed()) == (4, [])
    desk.run("memories", "import", file, notes, "--scope", desk.scope, "--share")
    assert bob.listed() == [
        "Staging runs in Oslo",
        "assistant: It is out.",
        "user: Deploy, api_key=[redacted]",
    ]


def test_a_reply_repeats_nothing_private_and_no_file_holds_it(team):
    desk, ada, _ = team
    ada.save("The vault code of the office is Kumquat77", visibility="private")
    assert "Kumquat77" in desk.hook(
        "UserPromptSubmit", prompt="Which vault code? <private >Zloty5000</private >"
    )
    page = "<private>\nThe merger partner is Initech\n</private>"
    for name, given, output in (
        ("mcp__memory__recall", {"ref": "wiki:own"}, [{"type": "text", "text": page}]),
        ("Bash", {"command": "sshpass -p Xk29fjq1 ssh db"}, {"stdout": "ok"}),
        ("Bash", {"command": "printenv DB_PASSWORD"}, {"stdout": "Tr0mbone9\n"}),
        ("login", {"password": "Wq81zzpa"}, "ok"),
    ):
        desk.hook("PostToolUse", tool_name=name, tool_input=given, tool_response=output)
    marks = ["Kumquat77", "Zloty5000", "Initech", "Xk29fjq1", "Tr0mbone9", "Wq81zzpa"]
    reply = " ".join(f"We then went on to try out {mark} on many more machines." for mark in marks)
    desk.hook("Stop", last_assistant_message=f"{reply} All tests pass.")
    assert ada.listed()[0].endswith("All tests pass.")
    kept = json.dumps([ada.listed()[:-1], files_of(desk)]).lower()
    assert [mark for mark in marks if mark.lower() in kept] == []


def test_the_spool_holds_no_secret_and_follows_a_new_key(team):
    desk, ada, _ = team
    desk.variables["key"] = ""
    desk.hook("UserPromptSubmit", prompt="Deploy, DB_PASSWORD_PROD=Xk29fjq1 <private>Zloty</private>")
    kept = json.dumps(files_of(desk))
    assert [word in kept for word in ("Deploy", "Xk29", "Zloty")] == [True, False, False]
    desk.variables |= {"key": "ada", "upstream": f"http://127.0.0.1:{free_port()}/v1"}
    desk.hook("Stop", last_assistant_message="Done.")
    assert ada.listed() == ["assistant: Done.", "user: Deploy, DB_PASSWORD_PROD=[redacted]"]
    desk.variables["key"] = "revoked"
    desk.hook("Stop", last_assistant_message="Lost.")
    desk.variables["key"] = "ada"
    assert "for another gateway or key" in " ".join(desk.run("doctor").stdout.split())


def test_an_event_that_fails_blocks_no_other(desk, failing_gateway):
    desk.variables["url"], taken = failing_gateway
    for text in ("poison", "first", "second"):
        desk.hook("Stop", last_assistant_message=text)
    assert (taken, "poison" in json.dumps(files_of(desk))) == (["first", "second"], True)


def test_a_memory_is_shown_once_to_each_model(team):
    desk, ada, _ = team
    ada.save("rates.py holds the VAT rate", kind="fact")
    ada.save("Lunch is at noon", kind="fact")
    assert "VAT" in desk.hook("PreToolUse", **EDIT, agent_id="a1")
    context = desk.hook("UserPromptSubmit", prompt="Where is the VAT rate?")
    assert "VAT" in context
    asked = [
        {"type": "text", "text": text}
        for text in (f"<system-reminder>\n{context}\n</system-reminder>", "VAT rate and lunch?")
    ]
    ada.chat([user(asked)], says("Yes."), inject="true", session="one")
    assert [json.dumps(ada.agent.seen).count(text) for text in ("holds the VAT", "at noon")] == [1, 1]
    assert "at noon" not in desk.hook("UserPromptSubmit", prompt="When is lunch?")


def test_a_tool_s_own_json_and_a_long_line_are_remembered():
    own = {"result": "failed", "job": 7, "code": "E_DISK_FULL"}
    assert json.loads(events.as_text(own)) == own
    assert (
        events.as_text({"stdout": "a", "stderr": "", "interrupted": False, "exit_code": 2})
        == "a\nexit_code: 2"
    )
    assert events.as_text({"type": "pdf", "file": {"base64": "JVBERi0"}}) == ""
    assert events.change("Write", {"file_path": "a", "content": "word " * 1000}).count("word") == 400
    edit = {"filePath": "a", "oldString": "1", "newString": "2"}
    assert events.change("edit", edit) == "Replaced:\n1\nWith:\n2"


def test_connect_keeps_odd_files_and_prints_no_secret(desk):
    own = {".claude.json": '{"history": "\\ud83d", "token": "s3cret"}', ".claude/settings.json": "{}"}
    (desk.home / ".claude").mkdir()
    for name, text in own.items():
        (desk.home / name).write_text(text)
    done = [desk.run("connect", "claude-code", *flags) for flags in ([], ["--undo"])]
    assert [(one.returncode, "s3cret" in one.stdout) for one in done] == [(0, False)] * 2
    assert {name: json.loads(text) for name, text in files_of(desk).items()} == {
        name: json.loads(text) for name, text in own.items()
    }


def test_notes_keep_their_title_and_a_corrected_one_replaces_the_old(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "MEMORY.md"
    for port in (5432, 6543):
        file.write_text(
            f"---\nUse port {port} here\n\n---\n# Never do these\n## Database\n- Run migrations by hand.\n"
        )
        desk.run("memories", "import", file)
    assert sorted(desk.texts()) == ["Never do these: Database: Run migrations by hand.", "Use port 6543 here"]
    for name, text in (("empty.md", "\n"), ("broken.jsonl", "not JSON\n")):
        (file := desk.home / name).write_text(text)
        assert desk.run("memories", "import", file).returncode == 1


def test_a_restore_without_a_scope_deletes_no_other_scope(start, tmp_path):
    desk = Desk(start().stack, tmp_path)
    desk.save("Of the shop")
    desk.run("memories", "export", file := tmp_path / "shop.jsonl", "--scope", desk.scope)
    desk.scope = "default"
    desk.save("Of default")
    done = desk.run("memories", "restore", file)
    assert (done.returncode, "--scope" in done.stderr, desk.texts()) == (1, True, ["Of default"])


@pytest.mark.parametrize(
    ("tool", "given", "output"),
    [
        ("Bash", {"command": "cat .env"}, "DB_PASSWORD=Xk29fjq1"),
        ("Bash", {"command": "jq -r .password config.json"}, "Xk29fjq1\n"),
        ("shell", {"command": ["printenv", "DB_PASSWORD"]}, '{"output":"Xk29fjq1\\n","metadata":{}}'),
        ("Write", {"file_path": "secrets/db_password.txt", "content": "Xk29fjq1"}, "ok"),
        ("Edit", {"file_path": ".env", "old_string": "x", "new_string": "Xk29fjq1"}, "ok"),
    ],
)
def test_a_secret_is_known_again_whatever_stands_beside_it(tool, given, output):
    reply = "Log in as admin/{0}. Is it {0}? Use “{0}”. |db|{0}| 密码是{0}。"
    said, cleaner = (
        [events.result(tool, given, "c", output), events.message("assistant", reply.format("Xk29fjq1"))],
        Cleaner({}),
    )
    result, answer = map(cleaner.cleaned, said)
    assert ("Xk29" in json.dumps(result), answer["text"]) == (False, reply.format("[redacted]"))


def test_a_name_in_code_stays_and_an_interrupted_turn_s_files_do_not():
    cleaner, prompt = Cleaner({}), "Rename access_token and UserCredentials in src/list.tsx"
    cleaner.cleaned(events.result("Read", {}, "c", "token = access_token\ncredentials: UserCredentials"))
    cleaner.cleaned(events.result("Bash", {"command": "grep -rl item.key src"}, "c", "src/list.tsx"))
    cleaner.cleaned(events.result("Write", {"file_path": "own.md", "content": "x"}, "c", "ok"))
    assert cleaner.cleaned(events.message("user", prompt))["text"] == prompt
    assert "changed_files" not in cleaner.cleaned(events.message("assistant", "Done."))


@pytest.mark.parametrize(
    "lead", ["# Unsafe\n## Database", "#\xa0Never", "**Never do these**", "Never do any of the following."]
)
def test_a_note_keeps_what_forbids_it(lead):
    (note,) = memory_files.read_markdown(f"{lead}\n- Run migrations by hand.\n")
    assert note.text.lstrip("*").startswith(("Unsafe", "Never"))


def test_a_line_with_the_same_label_in_the_same_place_is_a_correction():
    earlier = [
        {"id": str(at), "text": text} for at, text in enumerate(["A", "Engine: MySQL 5.7", "Use tabs"])
    ]
    assert memory_files.corrections(earlier, ["A", "Engine: Postgres 16", "Lunch is at noon"]) == {1: "1"}


def test_a_restore_leaves_what_is_another_s(team):
    desk, ada, bob = team
    ada.save("Kept")
    desk.run("memories", "export", file := desk.home / "shop.jsonl", "--scope", desk.scope)
    bob.save("Of Bob")
    ada.save("Later")
    done = desk.run("memories", "restore", file, "--scope", desk.scope)
    assert (done.returncode, "1 memories stay" in done.stderr, ada.listed()) == (1, True, ["Of Bob", "Kept"])
