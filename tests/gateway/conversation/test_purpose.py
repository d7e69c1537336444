"""What a call is taken to be for."""

import json

import pytest

from agentmem_gateway.conversation.purpose import Material, find_purpose
from agentmem_gateway.wire.message import Call, Tool

FILE, GUIDE, REPORT, HITS, DIFF, ANSWER, _ = Material


def purpose(name, description="", /, **arguments):
    return find_purpose(Call("1", name, json.dumps(arguments)), [Tool(name, description, None, {})])


@pytest.mark.parametrize(
    ("command", "material", "reads", "edits"),
    [
        ("cat src/a.py", FILE, ["src/a.py"], []),
        ("cd app && nl -ba ./a.py | sed -n '10,90p'", FILE, ["a.py"], []),
        ("bash -lc 'head -n 50 a.py; tail -20 b.py' 2>&1", FILE, ["a.py", "b.py"], []),
        ("cat 'my file.py' 2>/dev/null", FILE, ["my file.py"], []),
        ("cat CONTRIBUTING.md", GUIDE, ["CONTRIBUTING.md"], []),
        ("tail -n 900 server.log", None, ["server.log"], []),
        ("cat a.json | jq .items", None, [], []),
        ("cat a.py | grep -n def", HITS, [], []),
        ("LC_ALL=C rg -n 'a|b' src | head", HITS, [], []),
        ("git --no-pager diff HEAD~1", DIFF, [], []),
        ("git add -A && git diff --cached", DIFF, [], []),
        ("git show main:src/a.py", FILE, ["main:src/a.py"], []),
        ("pytest -x | tail -200", None, [], []),
        ("sed -i 's/a/b/' src/a.py", None, [], ["src/a.py"]),
        ("cat <<'EOF' > a.py\nprint(\"it's\")\ncat b.py\nEOF\npython a.py", None, [], ["a.py"]),
        ("apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.py\nEOF", None, [], ["a.py"]),
        ("cat 'never closed", None, [], []),
    ],
)
def test_commands(command, material, reads, edits):
    found = purpose("shell", command=command)
    assert (found.material, list(found.reads), list(found.edits)) == (material, reads, edits)


@pytest.mark.parametrize(
    ("found", "material"),
    [
        (purpose("Read", file_path="/app/a.py"), FILE),
        (purpose("peek", target="src/a.rs"), FILE),
        (purpose("str_replace_editor", command="view", path="/app/a.py"), FILE),
        (purpose("execute-tool", tool_name="read_file", params={"path": "a.py"}), FILE),
        (purpose("exec", cmd=["bash", "-lc", "cat a.py"]), FILE),
        (purpose("read", filePath="skills/x/SKILL.md"), GUIDE),
        (purpose("fetch", url="https://example.com/CONTRIBUTING.md"), GUIDE),
        (purpose("Skill", "Invoke a skill.", name="release"), GUIDE),
        (purpose("list_firewall_rules"), None),
        (purpose("AskUserQuestion", questions=[]), ANSWER),
        (purpose("get_user", id=7), None),
        (purpose("Task", prompt="Look around"), REPORT),
        (purpose("ask", "Launch a new agent to do research", about="x"), REPORT),
        (purpose("Grep", pattern="x", path="src"), HITS),
        (purpose("get_diff", path="a.py"), DIFF),
        (purpose("run_tests", path="tests/test_a.py"), None),
        (purpose("read_file", path="orders.csv"), None),
        (purpose("http_get", path="/api/orders"), None),
        (purpose("get_report", profile="prod"), None),
        (purpose("read", path="Makefile"), FILE),
        (purpose("get_task", id=7), None),
        (purpose("lookup_user", email="ada@example.com"), None),
        (purpose("str_replace_editor", command="str_replace", path="a.py"), None),
    ],
)
def test_tools(found, material):
    assert found.material == material


@pytest.mark.parametrize(
    ("command", "first_line"),
    [
        ("sed -n '400,900p' a.py", 400),
        ("tail -n +31 a.py | head", 31),
        ("tail -50 a.py", 0),
        ("cat -n a.py", 0),
    ],
)
def test_the_first_line_is_known_where_the_command_names_it(command, first_line):
    assert purpose("bash", command=command).first_line == first_line
