"""A reference to a read gives the file's own text, or is refused."""

import json

import pytest

from agentmem_bench.generated import words
from tests.samples import call, calls, reference, result, says, tool, user

FILE = "".join(f"def {name}():\n\treturn '{at}: <a>'\n\n" for at, name in enumerate(words(1100)))
TOOLS = [tool("read", path="string"), tool("bash", command="string"), tool("write", content="string")]


def numbered(form, first=1, last=None):
    return "".join(form.format(*pair) for pair in list(enumerate(FILE.splitlines(), 1))[first - 1 : last])


def tagged(lines, note):
    return f"<path>/app/a.py</path>\n<type>file</type>\n<content>\n{lines}\n({note})\n</content>"


def write(agent, name, arguments, text, fragment=""):
    messages = [user("Copy it."), calls(call(name, **arguments)), result(text)]
    reply = agent.chat(
        messages,
        calls(call("write", "call00002", content=reference(text) + fragment)),
        says("No."),
        tools=TOOLS,
    )
    if "tool_calls" not in reply:
        return agent.seen[-1]["content"]
    assert agent.stack.client.request("GET", f"/v1/refs/{reference(text)[6:]}").content == text.encode()
    return json.loads(reply["tool_calls"][0]["function"]["arguments"])["content"]


READ, CAT = ("read", {"path": "a.py"}), ("bash", {"command": "cat a.py"})
WHOLE = {
    "tags and numbers": (*READ, tagged(numbered("{}: {}\n"), "End of file - total 3300 lines")),
    "an unknown tool": ("zorp", {}, tagged(numbered("{}: {}\n"), "End of file - total 3300 lines")),
    "a limit that was not reached": ("read", {"path": "a.py", "limit": 5000}, numbered("{}: {}\n")),
    "an empty last line": (*READ, numbered("{}\t{}\n") + "3301\t"),
    "a reminder": (*READ, numbered("{}\t{}\n") + "3301\t\n\n<reminder>Take care.</reminder>"),
    "cat -n": ("bash", {"command": "cat -n a.py"}, numbered("{:6}\t{}\n")),
    "a header": (*CAT, f"Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n{FILE}"),
    "an exit code in tags": (*CAT, f"<returncode>0</returncode>\n<output>\n{FILE}</output>"),
    "an exit code in JSON": (*CAT, json.dumps({"returncode": 0, "output": FILE})),
    "MCP": (*READ, json.dumps({"content": [{"type": "text", "text": FILE}], "isError": False})),
    "plain": (*READ, FILE),
    "two streams": (*CAT, json.dumps({"stdout": FILE, "stderr": ""})),
    "a Python repr": (*READ, repr({"path": "a.py", "content": FILE})),
    "git": ("bash", {"command": "git show HEAD:a.py"}, f"Wall time: 1 s\nOutput:\n{FILE}"),
    "two commands": ("bash", {"command": "cat a.py || echo none"}, f"Wall time: 1 s\nOutput:\n{FILE}"),
    "a long flag": ("bash", {"command": "cat --number a.py"}, numbered("{:6}\t{}\n")),
}


@pytest.mark.parametrize("case", WHOLE)
def test_a_whole_read_gives_the_file(agent, case):
    assert write(agent, *WHOLE[case]) == FILE


@pytest.mark.parametrize(
    ("name", "arguments", "text", "reason"),
    [
        (
            *READ,
            tagged(numbered("{}: {}\n", 1, 2500), "Showing lines 1-2500 of 3300"),
            "only lines 1 to 2500",
        ),
        (*READ, numbered("{}\t{}\n", 400), "only lines 400 to 3300"),
        (*READ, numbered("{}\t{}\n", 1, 2000).removesuffix("\n"), "may hold only lines 1 to 2000"),
        (
            "read",
            {"path": "a.py", "limit": 2400},
            numbered("{}\t{}\n", 1, 2400),
            "may hold only lines 1 to 2400",
        ),
        ("read", {"path": "a.py", "offset": 10}, FILE, "only part"),
        (*READ, FILE + "[Showing lines 1-3300 of 5000]", "only part"),
        ("bash", {"command": "sed -n '1,3300p' a.py"}, FILE, "may hold only part"),
        ("bash", {"command": "tail -n 4000 a.py"}, FILE, "only part"),
        (*CAT, f"Wall time: 1 s\nOutput:\n{FILE}…900 chars truncated…{FILE}", "left out part"),
        (*CAT, json.dumps({"returncode": 0, "output_head": FILE, "elided_chars": 9}), "left out part"),
        (*CAT, f"...output truncated...\n\nFull output saved to: /tmp/1\n\n{FILE}", "left out part"),
        ("bash", {"command": "git show HEAD:a.py | head -3300"}, FILE, "may hold only part"),
        ("bash", {"command": "head -n 3300 a.py; echo"}, FILE, "only part"),
        (*READ, json.dumps({"content": FILE, "total_lines": 5000}), "only part"),
        ("bash", {"command": "grep -n '' a.py"}, numbered("{}:{}\n"), "cannot be taken off"),
        (
            "bash",
            {"command": "nl a.py"},
            "".join(f"{at:6}\tx = {at}\n\n" for at in range(1, 3000)),
            "cannot be taken off",
        ),
    ],
    ids=range(16),
)
def test_a_partial_read_is_refused_with_the_reason(agent, name, arguments, text, reason):
    told = write(agent, name, arguments, text)
    assert (told.startswith("Error: the call was not run"), reason in told) == (True, True), told[:300]


def test_lines_of_a_partial_read_go_by_the_file_s_numbers(agent):
    text = tagged(numbered("{}: {}\n", 400, 3000), "Use offset=3001 to continue")
    assert write(agent, *READ, text, "#L502-L503") == "".join(FILE.splitlines(keepends=True)[501:503])
    for fragment in ("#L390-L410", "#L2990-L3010"):
        assert "lacks some of those lines" in write(agent, *READ, text, fragment)


@pytest.mark.parametrize(
    ("name", "arguments", "text"),
    [
        ("bash", {"command": "cat steps.txt"}, numbered("{}: {}\n")),
        ("read", {"path": "names.tsv"}, "".join(f"{at}\t{name}\n" for at, name in enumerate(words(2000), 1))),
        ("read", {"path": "page.json"}, json.dumps({"content": FILE})),
        ("bash", {"command": "make list"}, numbered("{}: {}\n")),
        (
            "read",
            {"path": "labels.txt"},
            "".join(f"{at}\t{name}\n" for at, name in enumerate(words(2000), 1)),
        ),
        ("bash", {"command": "cat e.xml"}, f"<title>Doc</title>\n<content>{FILE}</content>\n<by>me</by>"),
        ("bash", {"command": "cat r.json"}, json.dumps({"name": "pkg", "exit_code": 0, "data": FILE})),
        (*READ, FILE + 'MARK = "...[truncated]"\n'),
    ],
    ids=range(8),
)
def test_what_only_looks_wrapped_or_numbered_is_passed_on_as_it_is(agent, name, arguments, text):
    assert write(agent, name, arguments, text) == text
