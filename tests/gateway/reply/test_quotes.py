"""Whatever form of a file the model quotes in an edit, the tool gets the file's own text."""

import json

import pytest

from tests.gateway.assemble.test_shorter import NAMES, numbered, read, shown, source, step
from tests.samples import call, calls, result, says, user

FILE = source()
# Lines 9 to 11, of which the prompt shows only the second with its number.
OLD = f"\tif len(rows) > 1 {{\n\t\treturn rows[1] // {NAMES[1]}\n\t}}"
NEW = f"\tif len(rows) > 1 {{\n\t\tlog(rows)\n\t\treturn rows[1] // {NAMES[1]}\n\t}}"


def delivered(agent, history, tool="Edit", **arguments):
    messages = [user("Mend it."), *history]
    made = agent.chat(messages, calls(call(tool, "edit00001", **arguments)))
    agent.chat([*messages, made, result("Done", "edit00001")])
    assert json.loads(agent.seen[-2]["tool_calls"][0]["function"]["arguments"]) == arguments
    return json.loads(made["tool_calls"][0]["function"]["arguments"])


def edited(agent, history, old, new, file=FILE):
    got = delivered(agent, history, file_path="/src/app/tax.go", old_string=old, new_string=new)
    assert file.count(got["old_string"]) == 1
    return file.replace(got["old_string"], got["new_string"])


def labelled(text, separator, *, numbers, first):
    lines = [f"{'10' * (numbers and 'return rows[1]' in line)}{separator}{line}" for line in text.split("\n")]
    return "\n".join(lines if first else [text.split("\n")[0].lstrip(), *lines[1:]])


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("numbers", [True, False])
@pytest.mark.parametrize(("style", "separator"), [("tab", "\t"), ("arrow", "→"), ("colon", ": ")])
def test_separators_and_numbers_are_taken_off(agent, style, separator, numbers, first):
    old, new = (labelled(text, separator, numbers=numbers, first=first) for text in (OLD, NEW))
    assert edited(agent, read(numbered(FILE, style)), old, new) == FILE.replace(OLD, NEW)


def test_one_line_with_its_separator_and_a_number_alone_are_taken_off(agent):
    history, line = read(numbered(FILE)), f"func {NAMES[2]}(rows []int) int {{"
    for label in ("\t", "15\t"):
        got = edited(agent, history, label + line, f"{label}// Adds.\n{label}{line}")
        assert got == FILE.replace(line, f"// Adds.\n{line}")
    old, new = (text.replace("\t\treturn", "10\t\t\treturn") for text in (OLD, NEW))
    assert edited(agent, history, old, new) == FILE.replace(OLD, NEW)


def test_an_edit_that_is_right_stays_as_it_is(agent):
    deeper = "\n".join(f"\t{line}" for line in OLD.split("\n"))
    history = read(numbered(FILE))
    assert edited(agent, history, OLD, deeper) == (file := FILE.replace(OLD, deeper))
    # The block now looks just as the prompt showed it, and that is the file's own text.
    history += step("Edit", "Done", 2, file_path="app/tax.go", old_string=OLD, new_string=deeper)
    assert edited(agent, history, deeper, f"{deeper}\n\t\tdone()", file) == FILE.replace(
        OLD, f"{deeper}\n\t\tdone()"
    )


def test_text_that_no_reading_finds_and_other_files_are_left_to_the_tool(agent):
    for path, old in (
        ("app/tax.go", "\t\tnothing\n\t\tlike it"),
        ("b.go", labelled(OLD, "\t", numbers=True, first=True)),
    ):
        arguments = {"file_path": path, "old_string": old, "new_string": "\t\tx"}
        assert delivered(agent, read(numbered(FILE)), **arguments) == arguments


def test_each_of_several_edits_is_mended(agent):
    old, new = (labelled(text, "→", numbers=True, first=True) for text in (OLD, NEW))
    edits = [{"oldText": old, "newText": new}, {"oldText": "a", "newText": "b"}]
    got = delivered(agent, read(numbered(FILE, "arrow")), "edit_file", path="app/tax.go", edits=edits)
    assert got["edits"] == [{"oldText": OLD, "newText": NEW}, edits[1]]


def test_a_patch_is_mended(agent):
    def patch(label):
        hunk = [f"{'+' if 'log' in line else ' '}{label}{line}" for line in NEW.split("\n")]
        lines = ["*** Begin Patch", "*** Update File: app/tax.go", "@@", *hunk, "*** End Patch"]
        return "\n".join(["apply_patch <<'EOF'", *lines, "EOF"])

    history = step("exec_command", numbered(FILE, "padded"), cmd="nl -ba app/tax.go")
    for label in ("\t", ""):
        assert delivered(agent, history, "exec_command", cmd=patch(label)) == {"cmd": patch("")}


def test_a_file_that_is_written_as_it_was_shown_loses_the_labels(agent):
    agent.chat([user("Mend it."), *(history := read(numbered(FILE)))])
    copied = agent.seen[-1]["content"].replace("weigh", "count", 1)
    got = delivered(agent, history, "Write", file_path="copy.go", content=copied)
    assert got["content"] == FILE.replace("weigh", "count", 1)
    indented = "".join(f"\t{line}\n" for line in FILE.split("\n"))
    assert delivered(agent, history, "Write", file_path="README.md", content=indented)["content"] == indented


def test_a_pointer_gives_its_lines_and_a_made_up_one_is_refused(agent):
    history = [*read(numbered(FILE)), *read(numbered(FILE), 2)]
    agent.chat([user("Mend it."), *history])
    _, first, pointer, _ = agent.seen[-1]["content"].split("\n")
    old = f"{first.removeprefix('1' + chr(9))}\n{pointer}"
    assert edited(agent, history, old, f"// Taxes.\n{old}") == f"// Taxes.\n{FILE}"
    made_up = call("Write", file_path="tax.go", content="a\n[⋯ lines 5-9 are the same as before]")
    assert agent.chat([user("Mend it."), *history], calls(made_up), says("Sorry."))["content"] == "Sorry."


def test_one_labelled_empty_line_takes_no_tab_from_new_lines(agent):
    old = f"}}\n\nfunc {NAMES[2]}(rows []int) int {{"
    new = f"{old}\n\tif ready {{\n\t\tlog(rows)\n\t}}"
    quoted = (text.replace("\n\n", "\n\t\n") for text in (old, new))
    assert edited(agent, read(numbered(FILE)), *quoted) == FILE.replace(old, new)


def test_a_number_that_is_far_from_the_quote_is_the_file_s_own(agent):
    line = f"func {NAMES[2]}(rows []int) int {{"
    codes = 'var codes = map[int]string{\n    404: "missing",\n}\n'
    got = edited(agent, read(numbered(FILE, "colon")), f"15: {line}", codes + line)
    assert got == FILE.replace(line, codes + line)


def test_arrows_in_new_lines_alone_and_a_file_with_carriage_returns_are_mended(agent):
    new = labelled(NEW, "→", numbers=False, first=True)
    assert edited(agent, read(numbered(FILE, "arrow")), OLD, new) == FILE.replace(OLD, NEW)
    history = read(numbered(FILE.replace("\n", "\r\n"), "arrow"))
    assert edited(agent, history, labelled(OLD, "→", numbers=True, first=True), new) == FILE.replace(OLD, NEW)


def test_a_quote_of_another_place_stays_as_it_is(agent):
    deeper = labelled(OLD, "\t", numbers=False, first=True)
    hits = "\n".join(f"app/tax.go-{at}-{line}" for at, line in enumerate(deeper.split("\n"), 400))
    diff = "@@\n" + "\n".join(f"+{line}" for line in deeper.split("\n"))
    for path, more in (
        ("lib/tax.go", []),
        ("app/tax.go", step("Grep", hits, 2, pattern="rows")),
        ("app/tax.go", step("bash", diff, 2, command="git diff")),
    ):
        arguments = {"file_path": path, "old_string": deeper, "new_string": "\t\tx"}
        assert delivered(agent, [*read(numbered(FILE)), *more], **arguments) == arguments


def test_a_block_to_search_and_replace_is_mended(agent):
    block = "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE".format
    sent = block(*(labelled(text, "\t", numbers=True, first=True) for text in (OLD, NEW)))
    got = delivered(agent, read(numbered(FILE)), "apply_diff", path="app/tax.go", diff=sent)
    assert got["diff"] == block(OLD, NEW)


def test_the_notice_above_a_read_never_reaches_the_file(agent):
    history, first = read(numbered(FILE)), FILE.split("\n")[0]
    whole = shown(agent, *history)
    assert delivered(agent, history, "Write", file_path="app/tax.go", content=whole)["content"] == FILE
    top = "\n".join(whole.split("\n")[:2])
    assert edited(agent, history, top, f"{top} // Adds.") == FILE.replace(first, f"{first} // Adds.")
