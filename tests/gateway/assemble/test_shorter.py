"""Results in fewer tokens, with every line of a file byte for byte."""

import json
import re

import pytest

from agentmem_bench.generated import words
from agentmem_cli.replaying.prompts import extends
from tests.samples import TOOLS, call, calls, orders, prose, result, says, steps, tool, user

NAMES = words(600)
STYLES = {
    "tab": lambda number, line: f"{number}\t{line}",
    "padded": lambda number, line: f"{number:6}\t{line}",
    "arrow": lambda number, line: f"{number:6}→{line}",
    "colon": lambda number, line: f"{number}: {line}",
}


def source(functions=20, start=0):
    return "".join(
        f"func {name}(rows []int) int {{\n\tif len(rows) > {at} {{\n\t\treturn rows[{at}] // {name}\n\t}}\n"
        f'\treturn weigh(rows, "{name}")\n}}\n\n'
        for at, name in enumerate(NAMES[start : start + functions], start)
    )


def numbered(text, style="tab", first=1):
    return "\n".join(STYLES[style](number, line) for number, line in enumerate(text.split("\n"), first))


def step(tool, text, number=1, /, **arguments):
    return [calls(call(tool, f"step{number:05}", **arguments)), result(text, f"step{number:05}")]


def read(text, number=1, path="app/tax.go", **more):
    return step("Read", text, number, file_path=path, **more)


def shown(agent, *messages, **options):
    agent.chat([user("Mend it."), *messages], **options)
    return agent.seen[-1]["content"]


@pytest.mark.parametrize(("style", "separator"), list(zip(STYLES, ("\t", "\t", "→", ": "), strict=True)))
def test_a_read_keeps_its_separators_and_few_numbers(agent, style, separator):
    text = source()
    notice, *lines = shown(agent, *read(numbered(text, style, 103), offset=103)).split("\n")
    assert notice == "[Only some lines show their number.]"
    parted = [re.fullmatch(rf"(\d*){separator}(.*)", line).groups() for line in lines]
    assert [line for _, line in parted] == text.split("\n")
    assert [int(number) for number, _ in parted if number] == [
        number
        for number, line in enumerate(text.split("\n"), 103)
        if number % 10 == 0 or line.startswith("func") or number in (103, 243)
    ]


def test_a_tool_s_own_words_stay_and_each_part_of_a_read_starts_with_its_number(agent):
    parts = [numbered(source(4).rstrip(), "padded", first) for first in (33, 71)]
    text = shown(
        agent, *step("bash", "\n".join([*parts, "(more lines)"]), command="nl -ba a.go | sed -n 33,59p")
    )
    assert ("\n59\t}\n71\tfunc" in text, text.endswith("\n97\t}\n(more lines)")) == (True, True)


@pytest.mark.parametrize(
    "messages",
    [
        step("bash", numbered("\n".join(NAMES[:80])), command="cat people.tsv"),
        step("read_file", numbered("\n".join(NAMES[:80])) + "\n", path="people.tsv"),
        step("read_file", numbered("\n".join(NAMES[:80])), path="people.tsv"),
        step("read_file", numbered("\n".join(NAMES[:80]), first=1001), path="people.txt"),
        step("update_orders", numbered("\n".join(NAMES[:80]), "colon", 1001), path="orders.csv"),
        step(
            "bash", "\n".join(f" {at} | {NAMES[at]}" for at in range(100, 180)), command="psql | tee out.txt"
        ),
        step("run_sql", "\n".join(f"{at:4}\t{NAMES[at]}" for at in range(1, 80))),
        step("list_people", numbered("\n".join(NAMES[:80]), "colon")),
        step("run_sql", numbered("\n".join(NAMES[:80])), sql="SELECT id, name FROM people"),
    ],
)
def test_ids_in_data_are_not_taken_for_line_numbers(agent, messages):
    assert shown(agent, *messages) == messages[-1]["content"]


def test_every_number_stays_for_a_tool_that_edits_by_number_or_by_the_setting(agent, start):
    text = numbered(source())
    by_number = tool("edit_lines", path="string", start_line="integer", text="string")
    comments = tool("create_review_comment", path="string", line="integer")
    assert shown(agent, *read(text), tools=[*TOOLS, by_number]) == text
    assert shown(agent, *read(text), tools=[*TOOLS, comments]) != text
    assert shown(start(line_numbers="all"), *read(text)) == text


def test_hits_name_each_file_once(agent):
    path = "services/billing/internal/v-2-x/tax_rules.go"
    hits = [f"{path}:7:a: b", f"{path}-8-", "--", f"{path}:30:c", f"{path}:31:d", "12:other", "lone.go:1:e"]
    assert shown(agent, *step("bash", "\n".join(hits), command="grep -rn -A1 x .")).split("\n") == [
        *(path, "7:a: b", "8-", "--", "30:c", "31:d", ""),
        *("12:other", "lone.go:1:e"),
    ]
    assert shown(agent, *step("bash", "\n".join(hits), command="cat hits.txt")) == "\n".join(hits)


def test_a_client_s_bookkeeping_goes(agent):
    frame = "Chunk ID: 9f31aa\nWall time: {} seconds\nProcess exited with code 1\nOriginal token count: 3\n"
    quick, slow = (
        f"Command: bash -lc 'make all'\n{frame.format(time)}Output:\nno" for time in ("0.0012", "41.5")
    )
    assert (
        shown(agent, *step("exec_command", quick, cmd="make all"))
        == "Process exited with code 1\nOutput:\nno"
    )
    assert shown(agent, *step("exec_command", slow, cmd="make all")).startswith("Wall time: 41.5 seconds\n")
    path = "/home/dev/work/shop/services/billing/internal/tax/tax_rules.go"
    done = f"The file {path} has been updated successfully."
    assert shown(agent, *step("Edit", done, file_path=path)) == "The file has been updated successfully."
    assert shown(agent, *step("Edit", done, file_path="link.go")) == done


def test_json_on_one_line_loses_only_its_spaces(agent):
    text = json.dumps([*orders(8), 'a \\" b, c: d'])[:-1] + ", 1.50]"
    assert (
        shown(agent, *step("list_orders", text))
        == json.dumps([*orders(8), 'a \\" b, c: d'], separators=(",", ":"))[:-1] + ",1.50]"
    )
    assert shown(agent, *step("read_file", text, path="orders.json")) == text


def test_lines_that_the_prompt_shows_become_a_pointer(agent):
    messages = [
        *read(numbered(source())),
        *read(numbered(source(12, 10) + "// new\n", first=75), 2, offset=75),
    ]
    assert shown(agent, *messages).split("\n")[1:4] == [
        f"75\tfunc {NAMES[10]}(rows []int) int {{",
        "[⋯ lines 76-143 are the same as in the earlier read of tax.go, from its line 72]",
        "\t",
    ]
    assert NAMES[21] in agent.seen[-1]["content"]
    before = agent.prompts[-1]
    agent.stack.restart()
    agent.chat([user("Mend it."), *messages, says("Done."), user("Thanks.")])
    assert extends(agent.prompts[-1], before)


@pytest.mark.parametrize(
    "between",
    [
        step("Edit", "Done", 2, file_path="/src/app/tax.go", old_string="a", new_string="b"),
        step("bash", "", 2, command="sed -i s/a/b/ app/tax.go"),
        read(numbered(source()), 2),
    ],
    ids=["edited", "edited by a command", "asked for again"],
)
def test_a_file_that_the_model_needs_in_one_piece_has_no_pointer(agent, between):
    text = shown(agent, *read(numbered(source())), *between, *read(numbered(source()), 3))
    assert text == agent.seen[2]["content"]


def test_a_repeated_run_still_shows_its_verdict(agent):
    output = "\n".join([*(f"ok   shop/internal/{name}  (cached)" for name in NAMES[:30]), "1 failed", "FAIL"])
    runs = [message for number in (1, 2) for message in step("bash", output, number, command="make test")]
    first, pointer, *ending = shown(agent, *runs).split("\n")
    assert pointer == "[⋯ 28 lines the same as in the earlier result of bash make test]"
    assert [first, *ending] == [output.split("\n")[at] for at in (0, -3, -2, -1)]


@pytest.mark.parametrize("filler", range(4, 40, 5))
def test_a_fold_leaves_no_pointer_to_what_it_took_away(small, filler):
    text = numbered(source(8))
    messages = [user("Mend it."), *read(text), *steps(3), *read(text, 2, "copy/levy.go")]
    small.chat(messages)
    assert "[⋯ lines 2-56 are the same" in small.seen[-1]["content"]
    for number in range(filler):
        messages += step("bash", prose(4, number), 10 + number, command=f"vet copy/levy.go {number}")
        small.chat(messages)
        prompt = "\n".join(message["content"] or "" for message in small.seen)
        assert f'weigh(rows, "{NAMES[4]}")' in prompt
