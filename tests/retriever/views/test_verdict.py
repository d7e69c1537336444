"""What every view keeps: the verdict, the tool's own words, and word of what is left out."""

import json
import re

import pytest

from agentmem_bench.generated import words
from tests.retriever.reading import answer, rows, view
from tests.retriever.views.runs import RUNS
from tests.samples import orders, prose

NAMES = words(800)
WRAPPERS = {
    "bare": lambda text: text,
    "tags": lambda text: f"<returncode>1</returncode>\n<output>\n{text}\n</output>",
    "JSON": lambda text: json.dumps({"returncode": 1, "output": text}),
    "header": lambda text: (
        f"Chunk ID: 9f\nWall time: 1.2 seconds\nProcess exited with code 1\nOutput:\n{text}"
    ),
    "colours and CRLF": lambda text: "".join(f"\x1b[31m{line}\x1b[0m\r\n" for line in text.split("\n")),
    "CI stamps": lambda text: "\n".join(f"2026-01-05T10:00:00.1234567Z {line}" for line in text.split("\n")),
}


def run_of(name):
    routine, failure, ending, _ = RUNS[name]
    lines = [routine.replace("{w}", word) for word in NAMES]
    return "\n".join([*lines[:350], failure, *lines[350:], ending])


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", RUNS)
def test_a_failure_is_shown_with_its_values_and_its_place(name, wrapper):
    # The question matches many lines, and none of the failure's.
    shown = view(WRAPPERS[wrapper](run_of(name)), f"Look at {' '.join(NAMES[100:140])}", 1100)
    assert [wanted for wanted in RUNS[name][3] if wanted not in shown] == []


def test_a_wrapper_s_exit_code_is_shown():
    shown = [view(WRAPPERS[name](run_of("go")), NAMES[3], 300) for name in ("tags", "JSON", "header")]
    wanted = ["<returncode>1</returncode>", "/returncode: 1", "Process exited with code 1"]
    assert [code in text for code, text in zip(wanted, shown, strict=True)] == [True] * 3


def test_of_many_failures_the_first_come_with_details_and_more_by_name():
    failures = [
        f"FAIL src/{name}.test.ts\n  ● {name} adds up\n\n    Expected: {at}01\n    Received: {at}02\n"
        for at, name in enumerate(NAMES[:60], 1)
    ]
    shown = view("\n".join([*failures, "Tests: 60 failed, 60 total"]), "Get CI green", 1100)
    assert all(f"Expected: {at}01" in shown and f"Received: {at}02" in shown for at in (1, 2, 3))
    assert ("60 failed" in shown, shown.count("adds up") >= 15) == (True, True)


def test_a_failure_in_a_structured_report_is_shown():
    cases = [f'<testcase name="{name}" time="0.1"/>' for name in NAMES]
    cases[400] = '<testcase name="levy"><failure message="expected 1207 but was 1206"/></testcase>'
    assert "expected 1207 but was 1206" in view(f"<testsuite>{''.join(cases)}</testsuite>", "Get CI green")
    results = [
        {"title": name, "status": "failed" if at == 400 else "passed"} for at, name in enumerate(NAMES)
    ]
    assert NAMES[400] in view(json.dumps({"results": results}), "Get CI green")


def test_a_message_between_the_states_of_a_progress_bar_is_kept():
    def bar(start, stop):
        return "".join(
            f"\rFetching {at / 10}% |{'#' * (at // 50):20}| {at * 3} kB" for at in range(start, stop)
        )

    shown = view(f"Starting\n{bar(0, 500)}\rretrying: connection reset{bar(500, 1001)}\nDone\n")
    assert ("connection reset" in shown, "100.0%" in shown, shown.count("Fetching")) == (True, True, 2)


@pytest.mark.parametrize(
    "text",
    [
        prose(200),
        "\n".join(f"{name} {name[::-1]}" for name in NAMES),
        "# Title\n\n## Part\n\n" + prose(200),
        "<html><body>" + "".join(f"<p>{part}</p>" for part in prose(200).split("\n\n")) + "</body></html>",
    ],
    ids=["prose", "lines", "Markdown", "HTML"],
)
def test_gaps_are_marked_and_columns_are_named(text):
    shown = view(text, f"{NAMES[400]} kettle ladder").split("\n")
    assert ("[⋯]" in shown, "Columns, for SELECT … FROM data: line, text" in shown) == (True, True)


def test_matches_are_counted():
    shown = view(json.dumps(orders(2000)), "Which were refunded?")
    count, total = re.search(r'(\d+) of (\d+) matches for "refunded" shown', shown).groups()
    assert (int(count), total) == (shown.count('"status":"refunded"'), "80")


def test_a_summary_gives_sums():
    records = [{"id": at, "weight": 0.1, "price": at / 10, "boxes": at % 2} for at in range(1, 501)]
    shown = view(json.dumps(records), "What is the price, and how many boxes?", 1100)
    assert ("sum 12525" in shown, "sum 250" in shown) == (True, True)


@pytest.mark.parametrize("as_csv", [False, True])
def test_links_leave_room_for_the_columns_that_answer(as_csv):
    links = [f"{name}_url" for name in NAMES[:8]]
    records = [
        {
            "name": name,
            **{link: f"https://example.com/api/v3/repos/{name}/{link}" for link in links},
            "stars": 7000 + at,
        }
        for at, name in enumerate(NAMES[100:200])
    ]
    lines = [",".join(records[0]), *(",".join(map(str, record.values())) for record in records)]
    text = "\n".join(lines) if as_csv else json.dumps(records)
    shown = view(text, f"Compare {', '.join(NAMES[140:146])}")
    assert all(str(7040 + at) in shown for at in range(6))
    assert "FROM data: name, stars, " in shown
    assert f"{NAMES[150]}/{links[5]}" in view(text, f"What is the {links[5]} of {NAMES[150]}?")


CODE = "".join(f"def {name}():\n    return {at}\n\n" for at, name in enumerate(NAMES[:300]))
LINES = list(enumerate(CODE.splitlines(), 401))
READS = {
    "cat -n": "".join(f"{number:6}\t{line}\n" for number, line in LINES),
    "tab": "\n".join(f"{number}\t{line}" for number, line in LINES),
    "arrow": "\n".join(f"{number:6}→{line}" for number, line in LINES)
    + "\n\n<reminder>Be careful.</reminder>",
    "bar": "<file>\n" + "".join(f"{number:05}| {line}\n" for number, line in LINES) + "</file>",
    "tags": "<path>a.py</path>\n<type>file</type>\n<content>\n"
    + "".join(f"{number}: {line}\n" for number, line in LINES)
    + "\n(Showing lines 401-1300 of 2000. Use offset=1301 to continue.)\n</content>",
}


@pytest.mark.parametrize("wrapper", ["bare", "tags", "JSON", "header"])
@pytest.mark.parametrize("style", READS)
def test_a_numbered_read_keeps_the_file_s_numbers_once(style, wrapper):
    text, line = WRAPPERS[wrapper](READS[style]), f"def {NAMES[100]}():"
    shown = view(text, f"Mend {NAMES[100]}")
    assert (f"\n701\t{line}\n" in shown, f"{NAMES[0]} 401" in shown) == (True, True)
    assert ("Use offset=1301" in shown) == (style == "tags")
    assert answer(text, lines="701-702, 705").split("\n")[1:] == [
        f"701\t{line}",
        "702\t    return 100",
        "[⋯]",
        "705\t    return 101",
    ]
    assert answer(text, grep=f"def {NAMES[100]}\\(").split("\n")[1:] == [f"701:{line}"]
    assert rows(text, f"SELECT line FROM data WHERE text = '{line}'") == ["701"]
    assert "the lines go from 401 to 1300, and are only part of the file" in answer(text, lines="1-20")


@pytest.mark.parametrize("separator", ["\t", " | "])
def test_a_table_s_ids_are_not_taken_for_line_numbers(separator):
    lines = [separator.join([str(at), name, str(at * 3)]) for at, name in enumerate(NAMES, 1)]
    text = "\n".join([separator.join(["id", "name", "size"]), *lines])
    assert rows(text, "SELECT name FROM data WHERE id = 5") == [NAMES[4]]


@pytest.mark.parametrize(
    ("spelling", "numbers"),
    [
        ("2,4", [2, 3, 4]),
        ("2, 4, 9", [2, 4, 9]),
        ("8-9,2-3,3-4", [2, 3, 4, 8, 9]),
        ("[[2, 3], [8, 9]]", [2, 3, 8, 9]),
        ('["2-3","8-9"]', [2, 3, 8, 9]),
        ("L2-L3; L9", [2, 3, 9]),
        ("2-3 and 5000-5001", [2, 3]),
    ],
)
def test_several_ranges_come_in_one_answer(spelling, numbers):
    assert list(map(int, re.findall(r"^(\d+)\t", answer(CODE, lines=spelling), re.MULTILINE))) == numbers


def test_grep_searches_the_whole_result():
    text = json.dumps({"stdout": prose(200), "stderr": "disk quota exceeded"})
    assert answer(text, grep="quota").endswith("1 matching line]\n/stderr: disk quota exceeded")
    assert "Use offset=1301" in answer(READS["tags"], grep="offset")
    assert "größe" in answer(json.dumps([*orders(), {"note": "größe"}]), grep="größe")


def test_grep_on_a_page_gives_text_and_then_markup():
    body = "".join(f'<div class="row"><p>{part}</p></div>' for part in prose(60).split("\n\n"))
    page = f'<html><body>{body}<p data-kind="fee">The <b>levy</b> is 7&nbsp;&amp; rising</p></body></html>'
    assert answer(page, grep="levy is").split("\n")[1:] == ["The levy is 7 & rising"]
    assert '<p data-kind="fee">' in answer(page, grep="data-kind")


def test_kind_and_type_are_searched():
    records = [
        {"name": name, **dict.fromkeys(NAMES[:40], "a b c d e f g"), "kind": "Job", "type": "Opaque"}
        for name in NAMES[100:130]
    ]
    shown = view(json.dumps(records), f"What kind and type is {NAMES[110]}?", 200)
    assert ('kind: "Job"' in shown, 'type: "Opaque"' in shown) == (True, True)


def test_tell_me_does_not_push_the_assistant_s_turns_down():
    turns = [
        {
            "role": role,
            "content": f"The oven in {name} is a fine one" if role == "user" else f"I see, {name}.",
        }
        for name in NAMES[:300]
        for role in ("user", "assistant")
    ]
    turns[301]["content"] = "Heat the oven to 220 degrees."
    assert "220" in view(json.dumps(turns), "Tell me how to heat the oven", 200)


def test_a_value_that_reads_like_good_news_is_still_a_failure_s():
    text = run_of("pytest").replace("assert 1206 == 1207", "assert 'INFO PASSED on 81' == 'DEBUG on 80'")
    shown = view(text, " ".join(NAMES[100:140]), 1100)
    assert ("'INFO PASSED on 81' == 'DEBUG on 80'" in shown, "tests/test_tax.py:41" in shown) == (True, True)


def test_errors_that_overwrite_each_other_are_all_kept():
    shown = view("Start\n" + "".join(f"ERROR: shard {at} failed\r" for at in range(20)) + "\n", budget=1100)
    assert [at for at in range(20) if f"shard {at} " not in shown] == []


def test_xml_with_inline_tags_is_never_called_complete():
    text = "<list>" + "<p>Price <del>50</del> <ins>0</ins> today</p>" * 40 + "</list>"
    assert view(text, budget=1100).startswith("[Excerpt of")


def test_a_column_of_years_is_not_taken_for_line_numbers():
    text = "".join(f"{year}\t{year % 10}.5\n" for year in range(1001, 2901))
    assert answer(text, lines="1").endswith("\n1\t1001\t1.5")


def test_a_verb_with_its_particle_finds_the_word_that_joins_them():
    lines = [f"10:00:00 INFO host {name} is up" for name in NAMES]
    lines[400] = "10:00:00 INFO timeout on host zeta"
    assert "zeta" in view("\n".join(lines), "Which one timed out?", 150)
