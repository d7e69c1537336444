"""`agentmem-kv hook`, and `connect`."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentmem_bench.stack import free_port
from agentmem_hooks import clients, places, posting
from tests.certificates import self_signed
from tests.hooks.conftest import Desk
from tests.samples import call, calls, result, says, user
from tests.waiting import until

BASH = {"tool_name": "Bash", "tool_input": {"command": "make test"}, "tool_use_id": "toolu_1"}
EDIT = {
    "tool_name": "Edit",
    "tool_input": {"file_path": "/w/src/rates.py", "old_string": "0.19", "new_string": "0.21"},
}


def test_what_one_session_learns_the_next_is_given(desk):
    assert desk.hook("UserPromptSubmit", prompt="Staging runs in Oslo. password=hunter2222 \ud83c") == ""
    desk.hook(
        "PostToolUse", **BASH, tool_response={"stdout": "12 passed", "stderr": "", "interrupted": False}
    )
    desk.hook("PostToolUseFailure", **BASH | {"tool_use_id": "toolu_2"}, error="Exit code 2")
    desk.hook("Stop", last_assistant_message="Noted, and the tests pass.")
    assert desk.texts() == [
        "user: Staging runs in Oslo. password=[redacted] ?",
        'tool Bash({"command": "make test"}): 12 passed',
        'tool Bash({"command": "make test"}): Error: Exit code 2',
        "assistant: Noted, and the tests pass.",
    ]
    # The session's own words are in its context already, and so is what it has been shown.
    assert desk.hook("UserPromptSubmit", prompt="Staging?") == ""
    assert "Oslo" in desk.hook("UserPromptSubmit", "two", prompt="Where does staging run?")
    assert "Oslo" not in desk.hook("UserPromptSubmit", "two", prompt="Staging, again?")


def test_a_start_has_the_profile_an_edit_its_file_s_history_and_a_compaction_what_mattered(desk):
    desk.save(subject="user", relation="prefers", value="tabs")
    desk.hook("PostToolUse", **EDIT, tool_response={"filePath": "/w/src/rates.py"})
    desk.hook(
        "PostToolUse",
        tool_name="Read",
        tool_input={"file_path": "/w/src/rates.py"},
        tool_response="all of rates.py",
    )
    assert "user prefers tabs" in desk.hook("SessionStart", "two", source="startup")
    history = desk.hook("PreToolUse", "two", **EDIT)
    assert ("0.21" in history, "all of" in history, desk.hook("PreToolUse", "two", **BASH)) == (
        True,
        False,
        "",
    )
    desk.hook("UserPromptSubmit", "two", prompt="Never touch the ledger.")
    again = desk.hook("SessionStart", "two", source="compact")
    assert ("Never touch the ledger" in again, "prefers tabs" in again) == (True, True)


def test_a_reply_that_repeats_a_private_memory_or_span_does_not_share_it(desk):
    desk.save("The merger is with Initech.", visibility="private")
    assert "Initech" in desk.hook(
        "UserPromptSubmit", prompt="Who is the merger with? <private>Pin 4471</private>"
    )
    desk.hook(
        "Stop", last_assistant_message="The merger is with Initech.\nYour pin is 4471.\nAnything else today?"
    )
    assert desk.texts()[-1] == "assistant: Anything else today?"


def test_a_message_that_also_passes_through_the_gateway_is_captured_once(desk, agent):
    headers = {"x-agentmem-scope": desk.scope, "x-claude-code-session-id": "one"}
    parts = [
        {"type": "text", "text": text}
        for text in ("<system-reminder>Git status</system-reminder>", "Run the tests")
    ]
    messages = [
        {"role": "user", "content": parts},
        calls(call("Bash", "toolu_1", command="make test")),
        result("12 passed\n(0.3 s)", "toolu_1"),
    ]
    desk.hook("UserPromptSubmit", prompt="Run the tests")
    agent.chat(messages, says("They pass."), headers=headers)
    desk.hook("PostToolUse", **BASH, tool_response={"stdout": "12 passed"})
    desk.hook("Stop", last_assistant_message="They pass.")
    assert desk.texts() == [
        "user: Run the tests",
        'tool Bash({"command": "make test"}): 12 passed\n(0.3 s)',
        "assistant: They pass.",
    ]
    agent.chat([*messages, says("They pass."), user("Thanks")], says("Welcome"), headers=headers)
    assert len(desk.texts()) == 5


def test_events_wait_on_disk_while_the_gateway_is_down_or_frozen(start, tmp_path):
    desk = Desk(start(http_port=free_port()).stack, tmp_path)
    desk.stack.stop()
    prompts = [f"Said while down, {number}" for number in range(12)]
    assert not any(desk.hook("UserPromptSubmit", prompt=prompt) for prompt in prompts)
    assert (tmp_path / ".local/state/agentmem-kv").stat().st_mode & 0o077 == 0
    desk.stack.start()
    desk.hook("SessionStart")
    until(lambda: desk.texts() == [f"user: {prompt}" for prompt in prompts])
    os.kill(desk.stack.process.pid, signal.SIGSTOP)
    try:
        for text in ("Frozen once", "Frozen twice"):
            desk.hook("Stop", last_assistant_message=text)
    finally:
        os.kill(desk.stack.process.pid, signal.SIGCONT)
    until(lambda: desk.texts()[12:] == ["assistant: Frozen once", "assistant: Frozen twice"])
    until(lambda: not [*tmp_path.rglob("events/*")])


@pytest.mark.parametrize(
    ("arguments", "given"),
    [
        *(
            ((), given)
            for given in (
                "",
                "not json",
                "[]",
                '{"hook_event_name": "New"}',
                '{"hook_event_name": "PostToolUse", "cwd": 7}',
            )
        ),
        *(
            (flags, '{"hook_event_name": "SessionStart"}')
            for flags in (("--nonsense",), ("--url", "::"), ("--url=", "--config", "/none"))
        ),
    ],
)
def test_it_never_fails_the_editor(desk, arguments, given):
    done = desk.run("hook", *arguments, given=given)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "", False)


def test_it_finds_the_gateway_in_a_config_file_and_takes_codex_s_notice(desk):
    (config := desk.home / "config.toml").write_text(f"port = {desk.stack.url.split(':')[2][:-3]}")
    desk.variables = {"config": str(config)}
    notice = {
        "type": "agent-turn-complete",
        "thread-id": "t",
        "cwd": str(desk.folder),
        "input-messages": ["Old", "Fix it"],
        "last-assistant-message": "Fixed",
    }
    desk.run("hook", json.dumps(notice))
    assert desk.texts() == ["user: Fix it", "assistant: Fixed"]


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 7\r\n\r\na\r\nb: cIGNORED",
        b"Transfer-Encoding: Chunked\r\n\r\n3;x=y\r\na\r\n\r\n4\r\nb: c\r\n0\r\n\r\n",
        b"\r\na\r\nb: c",
    ],
)
def test_an_answer_is_read_however_a_proxy_frames_it(rest):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as threads:
        answer = threads.submit(posting.post, f"http://127.0.0.1:{server.getsockname()[1]}/a/b", "k", b"{}")
        with server.accept()[0] as connection:
            assert connection.recv(1000).startswith(b"POST /a/b HTTP/1.1\r\n")
            connection.sendall(b"HTTP/1.1 202 Accepted\r\n" + rest)
        assert answer.result() == (202, b"a\r\nb: c")
    with pytest.raises(ValueError, match="one line"):
        posting.post("http://127.0.0.1:1", "k\r\nx: y", b"")


def test_over_tls_only_a_trusted_gateway_gets_the_key(tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with (
        context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server,
        ThreadPoolExecutor() as threads,
    ):
        url = f"https://localhost:{server.getsockname()[1]}/"
        answer = threads.submit(posting.post, url, "k", b"{}")
        with pytest.raises(OSError, match=r"(?i)unknown.ca|reset|eof"):
            server.accept()
        assert isinstance(answer.exception(), ssl.SSLCertVerificationError)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        answer = threads.submit(posting.post, url, "k", b"{}")
        with server.accept()[0] as connection:
            assert b"Bearer k" in connection.recv(1000)
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
            assert answer.result() == (200, b"{}")


def test_a_hook_imports_nothing_heavy():
    program = "import sys, agentmem_cli.entry, agentmem_hooks.running; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "agentmem_hooks.running" in imported
    assert not {
        "typer",
        "pydantic",
        "grpc",
        "httpx2",
        "google.protobuf",
        "dataclasses",
        "http.client",
        "ssl",
    } & set(imported)


@pytest.mark.parametrize(
    "url",
    [
        "git@GitHub.com:Acme/shop.git",
        "https://x:y@github.com/acme/shop/",
        "ssh://git@github.com:22/acme/shop.git",
    ],
)
def test_clones_and_worktrees_share_a_scope(tmp_path, url):
    git = ["git", "-C", tmp_path / "a", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    (tmp_path / "a/src").mkdir(parents=True)
    for arguments in (
        ["init", "-q"],
        ["commit", "-qm", "First", "--allow-empty"],
        ["worktree", "add", "-q", "../b"],
    ):
        subprocess.run([*git, *arguments], check=True)
    assert places.repository_scope(tmp_path / "b") == places.repository_scope(tmp_path / "a")
    assert places.repository_scope(tmp_path / "a") != places.repository_scope(tmp_path / "c/a")
    subprocess.run([*git, "remote", "add", "origin", url], check=True)
    assert {places.repository_scope(tmp_path / folder) for folder in ("a/src", "b")} == {
        "github.com/acme/shop"
    }


OWN = {
    ".claude/settings.json": json.dumps(
        {
            "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say é"}]}]},
            "env": {"TOKEN": "s3cret"},
        },
        indent=4,
        ensure_ascii=False,
    ),
    ".claude.json": json.dumps({"numStartups": 3}, indent=2) + "\n",
    ".codex/config.toml": '# Mine\nmodel = "m"\n\n[profiles.a]\nmodel = "n"\n',
}


def files_of(desk):
    return {
        str(path.relative_to(desk.home)): path.read_text()
        for path in desk.home.rglob("*")
        if path.is_file() and "shop" not in path.parts
    }


@pytest.mark.parametrize("own", [{}, OWN])
@pytest.mark.parametrize("client", ["claude-code", "codex", "opencode"])
def test_connect_shows_its_changes_makes_them_once_and_undoes_them(desk, client, own):
    for name, text in own.items():
        (desk.home / name).parent.mkdir(exist_ok=True)
        (desk.home / name).write_text(text)
    shown = desk.run("connect", client, "--dry-run").stdout
    assert ("hook" in shown, "s3cret" in shown, files_of(desk)) == (True, False, own)
    assert desk.run("connect", client).stdout.startswith(shown)
    assert desk.stack.url in "".join(files_of(desk).values())
    assert desk.run("connect", client).stdout == "Nothing needs to change.\n"
    if client == "codex":
        assert {"notify", "mcp_servers"} <= tomllib.loads(files_of(desk)[".codex/config.toml"]).keys()
    desk.run("connect", client, "--undo")
    assert files_of(desk) == own


def test_undoing_keeps_what_codex_has_added_between_our_lines_and_its_line_ends(desk):
    desk.run("connect", "codex")
    notify, server = (config := desk.home / ".codex/config.toml").read_text().split("\n", 1)
    model, trust = 'model = "m"\n', '[projects."/x"]\ntrust_level = "trusted"\n'
    config.write_text(f"{notify}\n{model}{server}enabled = false\n{trust}", newline="\r\n")
    desk.run("connect", "codex", "--undo")
    assert config.read_bytes().decode() == (model + trust).replace("\n", "\r\n")


def test_connect_changes_nothing_if_a_file_is_broken(desk):
    (desk.home / ".claude.json").write_text("{broken")
    done = desk.run("connect", "claude-code")
    assert (done.returncode, ".claude.json cannot be edited" in done.stderr, files_of(desk)) == (
        1,
        True,
        {".claude.json": "{broken"},
    )


def test_the_plugin_has_the_hooks_that_connect_installs():
    shipped = json.loads((Path(__file__).parents[2] / "clients/claude-code/hooks/hooks.json").read_text())
    assert shipped["hooks"] == clients.hook_groups(["agentmem-kv", "hook"], clients.CLAUDE_EVENTS)
