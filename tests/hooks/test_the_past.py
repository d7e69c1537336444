"""Importing transcripts, and a scope as text."""

import json

import pytest

WHEN = "2025-03-01T09:30:0{}.000Z"


def claude(folder):
    def record(second, kind, content, **more):
        return {
            "type": kind,
            "sessionId": "old",
            "cwd": str(folder),
            "timestamp": WHEN.format(second),
            "message": {"content": content},
        } | more

    return [
        {"type": "queue-operation"},
        record(0, "user", "<command-name>/clear</command-name>"),
        record(
            1,
            "user",
            [
                {"type": "text", "text": "<system-reminder>x</system-reminder>"},
                {"type": "text", "text": "Deploy, api_key=abcd1234efgh"},
            ],
        ),
        record(
            2,
            "assistant",
            [
                {"type": "thinking", "thinking": "Hm"},
                {"type": "tool_use", "id": "c1", "name": "Bash", "input": {"cmd": "ship"}},
            ],
        ),
        record(
            3,
            "user",
            [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Shipped"}]}],
        ),
        record(4, "assistant", [{"type": "text", "text": "It is out."}]),
        record(5, "user", "Summary of it all", isCompactSummary=True),
    ]


def codex(folder):
    def item(second, kind, **payload):
        return {
            "type": "response_item",
            "timestamp": WHEN.format(second),
            "payload": {"type": kind} | payload,
        }

    def said(second, role, text):
        return item(second, "message", role=role, content=[{"type": "input_text", "text": text}])

    return [
        {"type": "session_meta", "payload": {"id": "old", "cwd": str(folder)}},
        said(0, "developer", "Rules"),
        said(0, "user", "<environment_context>x</environment_context>"),
        said(1, "user", "Deploy, api_key=abcd1234efgh"),
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Deploy"}},
        item(2, "function_call", call_id="c1", name="Bash", arguments='{"cmd": "ship"}'),
        item(3, "function_call_output", call_id="c1", output="Shipped"),
        said(4, "assistant", "It is out."),
    ]


@pytest.mark.parametrize(
    ("records", "place"), [(claude, ".claude/projects/p"), (codex, ".codex/sessions/2025")]
)
def test_a_transcript_imports_whole_with_its_times_redacted_and_safely_twice(desk, records, place):
    lines = [
        *map(json.dumps, records(desk.folder)),
        "",
        '{"type": "hologram"}',
        "[1]",
        '{"type": "user", "mess',
    ]
    (desk.home / place).mkdir(parents=True)
    (desk.home / place / "a.jsonl").write_text("\ufeff" + "\r\n".join(lines))
    done = desk.run("memories", "import")
    assert (done.returncode, "3 new of 3 messages" in done.stdout) == (0, True)
    assert [line.partition("jsonl: ")[2] for line in done.stderr.splitlines()] == [
        f"line {len(lines) - 1} is not a record",
        f"line {len(lines)} is cut off",
        "1 of its records have the unknown type 'hologram'",
    ]
    assert [(memory["time"], memory["session"], memory["text"]) for memory in desk.memories()] == [
        ("2025-03-01T09:30:01Z", "old", "user: Deploy, api_key=[redacted]"),
        ("2025-03-01T09:30:03Z", "old", 'tool Bash({"cmd": "ship"}): Shipped'),
        ("2025-03-01T09:30:04Z", "old", "assistant: It is out."),
    ]
    desk.stack.client.request("DELETE", f"/v1/memories/{desk.memories()[0]['id']}")
    assert "0 new of 3" in desk.run("memories", "import").stdout


def test_what_hooks_have_captured_is_not_imported_again(desk):
    desk.hook(
        "PostToolUse",
        "old",
        tool_name="Bash",
        tool_input={"cmd": "ship"},
        tool_use_id="c1",
        tool_response="Shipped!",
    )
    (file := desk.home / "a.jsonl").write_text("\n".join(map(json.dumps, claude(desk.folder))))
    assert "2 new of 3" in desk.run("memories", "import", file).stdout


def test_memory_md_is_written_edited_and_read_back(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "MEMORY.md"
    for region in ("Oslo", "Bergen"):
        desk.save(f"Staging runs in {region}", key="region")
    desk.save("Release:\n1. Tag\n\n## Then\n- push", kind="procedure")
    desk.save("Mine alone", visibility="private")
    desk.run("memories", "export", file)
    written = file.read_text()
    assert ["Bergen" in written, "Oslo" in written, "Mine" in written] == [True, False, False]
    assert "0 new and 0 corrected" in desk.run("memories", "import", file).stdout
    added = "\n## Style\n\n* Use tabs\n  always\n\nRun this:\n\n```sh\n# - not a note\n```\n"
    file.write_bytes(("\ufeff" + written.replace("Bergen", "Tromsø") + added).replace("\n", "\r\n").encode())
    assert "2 new and 1 corrected" in desk.run("memories", "import", file).stdout
    assert "0 new and 0 corrected" in desk.run("memories", "import", file).stdout
    assert {
        "Staging runs in Tromsø",
        "Style: Use tabs\nalways",
        "Style: Run this:\n```sh\n# - not a note\n```",
    } < set(desk.texts())
    assert "Tromsø" in desk.run("memories", "search", "where", "staging").stdout.splitlines()[0]
    assert desk.run("memories", "list", "--kind", "procedure").stdout.count("\n") == 1


def test_a_memory_md_that_a_person_wrote_keeps_its_meaning_and_order(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "notes.md"
    file.write_text(
        "# Memory\n## Never\n- Force-push <!-- old -->\n## Staging\n- Port 5432\n## Prod\n- Port 5432\n\n"
        "Do not touch:\n- billing\n- audit\n## Procedures\n### Release\nTo deploy\n1. Test\n2. Tag\n"
    )
    desk.run("memories", "import", file)
    assert [
        (one["kind"], one["text"]) for one in sorted(desk.memories(), key=lambda one: one["time"].rstrip("Z"))
    ] == [
        ("fact", "Never: Force-push"),
        ("fact", "Staging: Port 5432"),
        ("fact", "Prod: Port 5432"),
        ("fact", "Prod: Do not touch:\n- billing\n- audit"),
        ("procedure", "Release: To deploy\n1. Test\n2. Tag"),
    ]


def test_an_old_memory_md_does_not_undo_a_later_correction(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "MEMORY.md"
    memory = desk.save("Migrate on Friday")
    desk.run("memories", "export", file)
    desk.stack.client.request("PATCH", f"/v1/memories/{memory['id']}", {"text": "Never migrate on Friday"})
    assert "0 new and 0 corrected" in desk.run("memories", "import", file).stdout
    elsewhere = "memories", "import", file, "--scope", f"{desk.scope}-copy"
    assert "1 new" in desk.run(*elsewhere).stdout
    file.write_text(file.read_text().replace("Friday", "Monday"))
    assert "0 new and 1 corrected" in desk.run(*elsewhere).stdout
    assert desk.texts() == ["Never migrate on Friday"]


def test_a_snapshot_goes_into_another_scope_once_whatever_the_order_of_its_keys(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "scope.jsonl"
    saved = [desk.save(f"Staging runs in {region}", key="region") for region in ("Oslo", "Bergen")]
    lines = desk.run("memories", "export").stdout.splitlines()
    file.write_text("".join(f"\n{json.dumps(json.loads(line), sort_keys=True)}" for line in lines))
    copy, private = ("--scope", f"{desk.scope}-copy"), ("--scope", f"{desk.scope}-private")
    for added in (2, 0):
        assert desk.run("memories", "restore", file, *copy).stdout == f"Restored: 0 removed, {added} added.\n"
    assert "2 new" in desk.run("memories", "import", file, *private, "--private").stdout
    assert desk.run("memories", "export", *private).stdout == ""
    for memory in saved:
        desk.stack.client.request("DELETE", f"/v1/memories/{memory['id']}")
    assert "0 new of 2" in desk.run("memories", "import", file, *copy).stdout
    file.write_text("\n")
    assert "It is empty" in desk.run("memories", "restore", file, *copy).stderr


def test_a_snapshot_changes_by_lines_and_is_restored(desk):
    desk.variables["scope"], file = desk.scope, desk.home / "scope.jsonl"
    kept, changed, deleted = (desk.save(text) for text in ("Kept \ud83c\u2028", "Changed", "Deleted"))
    desk.save(subject="staging", relation="runs in", value="Oslo")
    desk.save("Private", visibility="private")
    desk.run("memories", "export", file)
    before = desk.memories()
    desk.stack.client.request("PATCH", f"/v1/memories/{changed['id']}", {"text": "Now other"})
    desk.stack.client.request("DELETE", f"/v1/memories/{deleted['id']}")
    desk.save("Added")
    lines = file.read_text().split("\n"), desk.run("memories", "export").stdout.split("\n")
    assert (len({*lines[0]} ^ {*lines[1]}), kept["id"] in lines[1][0]) == (4, True)
    assert desk.run("memories", "restore", file, "--dry-run").stdout == "It would be 2 removed, 2 added.\n"
    (broken := desk.home / "broken.jsonl").write_text(file.read_text()[:-20])
    assert "Line 5 is not as" in desk.run("memories", "restore", broken).stderr
    assert "Added" in desk.texts()
    assert desk.run("memories", "restore", file).returncode == 0
    assert desk.memories() == before
    assert "0 new of 5" in desk.run("memories", "import", file).stdout
