"""What a fold drops first, and what it keeps."""

import pytest

from agentmem_cli.replaying.prompts import texts
from tests.conftest import SMALL_BUDGET as BUDGET
from tests.gateway.assemble.test_folding import TASK, assert_well_formed, breaks, run, size
from tests.samples import call, calls, prose, result, steps

SKILL, FRESH = prose(7, "skill"), prose(6, "fresh")


def made(number, name, text, /, **arguments):
    return [calls(call(name, f"made{number:05}", **arguments)), result(text, f"made{number:05}")]


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (("read", {"path": "/app/a.py"}), ("bash", {"command": "cat a.py"})),
        (("read", {"path": "a.py"}), ("edit", {"path": "/app/a.py", "old": "x", "new": "y"})),
        (("bash", {"command": "head -n 900 a.py"}), ("bash", {"command": "sed -i s/x/y/ a.py"})),
        (("bash", {"command": "make test"}), ("bash", {"command": "make test"})),
    ],
)
def test_what_is_stale_goes_first_and_the_prefix_before_it_stays(small, first, later):
    start = [TASK, *made(0, "list_orders", FRESH)]
    stale = [each for number in range(1, 6) for each in made(number, first[0], prose(16, number), **first[1])]
    small.chat(messages := [*start, *stale, *made(9, later[0], "Fine.", **later[1]), *steps(2)])
    assert small.seen[:3] == start
    assert sum(each["content"].startswith("[⋯") for each in small.seen[4:13:2]) >= 4
    assert small.seen[-4:] == messages[-4:]


def test_another_file_another_range_or_word_of_no_change_makes_nothing_stale(small):
    reads = [
        *made(1, "read", FRESH, path="app/a.py"),
        *made(2, "read", "x = 1", path="lib/a.py"),
        *made(3, "bash", "x = 1", command="sed -n '1,2p' app/a.py"),
        *made(4, "read", "The file is unchanged since the last read.", path="app/a.py"),
    ]
    small.chat([TASK, *reads, *steps(10, paragraphs=10)])
    assert (small.seen[2]["content"], "tokens folded" in small.seen[10]["content"]) == (FRESH, True)


def test_loaded_instructions_and_the_file_at_hand_outlast_many_folds(small):
    messages = [
        TASK,
        *made(1, "skill", SKILL, skill="release"),
        *made(2, "read", prose(6, "old"), path="old.py"),
    ]
    messages += made(3, "read", FRESH, path="a.py")
    for number in range(4, 70):
        messages += made(number, "bash", prose(3, number), command=f"python a.py --case {number}")
    prompts = run(small, messages)
    assert len(breaks(prompts)) >= 3
    for prompt in prompts[3:]:
        assert size(prompt) <= BUDGET
        assert (prompt["messages"][:3], FRESH in texts(prompt)) == (messages[:3], True)
        assert_well_formed(prompt["messages"])
    assert (prose(6, "old") in texts(prompts[-1]), "are folded into" in "".join(texts(prompts[-1]))) == (
        False,
        True,
    )


def test_a_kept_result_keeps_only_its_own_call(small):
    both = calls(call("list_orders", "call0000a"), call("skill", "call0000b", name="release"))
    small.chat([TASK, both, result(prose(5), "call0000a"), result(SKILL, "call0000b"), *steps(90)])
    assert (small.seen[1]["tool_calls"], small.seen[2]["content"]) == (both["tool_calls"][1:], SKILL)
    assert_well_formed(small.seen)
