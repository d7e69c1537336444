"""A view shows a report's failures, and a tool's word that it cut its output."""

import json
import re

import pytest

from agentmem_bench.generated import log, words
from tests.retriever.reading import answer, view
from tests.retriever.views.test_verdict import WRAPPERS, run_of
from tests.samples import orders, orders_json, prose

NAMES = words(400)
FAILING = {NAMES[at]: f"expected {at}07 but was {at}06" for at in (130, 255, 388)}
TRACE = "\n    at Runner.run (node_modules/runner/index.js:10:3)" * 12


def suites(test):
    """Ten suites of forty tests. `test` gets a name, and a message if that test fails."""
    return [
        ([test(name, FAILING.get(name)) for name in own], len(FAILING.keys() & own))
        for own in (NAMES[at : at + 40] for at in range(0, 400, 40))
    ]


def flat(test):
    return [one for own, _ in suites(test) for one in own]


def xml(opening, closing, test):
    return (
        "<run>"
        + "".join(opening.format(failed) + "\n".join(own) + closing for own, failed in suites(test))
        + "</run>"
    )


REPORTS = {
    "junit": xml(
        '<testsuite name="s" failures="{}" errors="0">',
        "</testsuite>",
        lambda name, fault: (
            f'<testcase name="{name}" classname="shop.Tax" time="0.1">'
            + (
                f'<failure message="{fault}">{TRACE}</failure>'
                if fault
                else "<system-out>no error</system-out>"
            )
            + "</testcase>"
        ),
    ),
    "trx": xml(
        '<Results failed="{}">',
        "</Results>",
        lambda name, fault: (
            f'<UnitTestResult testName="{name}" outcome="{"Failed" if fault else "Passed"}">'
            + (f"<Output><ErrorInfo><Message>{fault}</Message></ErrorInfo></Output>" if fault else "")
            + "</UnitTestResult>"
        ),
    ),
    "robot": xml(
        '<suite name="s{}">',
        '<status status="FAIL"/></suite>',
        lambda name, fault: (
            f'<test name="{name}"><status status="{"FAIL" if fault else "PASS"}">'
            + f"{fault or ''}</status></test>"
        ),
    ),
    "jest": {
        "numFailedTests": 3,
        "testResults": [
            {"assertionResults": own, "status": "failed" if failed else "passed", "name": "tax.test.js"}
            for own, failed in suites(
                lambda name, fault: {
                    "ancestorTitles": ["tax"],
                    "failureMessages": [f"Error: \x1b[31m{fault}\x1b[0m{TRACE}"] if fault else [],
                    "status": "failed" if fault else "passed",
                    "title": name,
                }
            )
        ],
    },
    "pytest": {
        "summary": {"passed": 397, "failed": 3},
        "tests": flat(
            lambda name, fault: {
                "nodeid": f"tests/test_tax.py::{name}",
                "outcome": "failed" if fault else "passed",
                "keywords": [name, "test_tax.py", "tests", "shop"],
                "setup": {"duration": 0.0001, "outcome": "passed"},
                "call": {"outcome": "failed", "longrepr": "    x = 1\n" * 40 + f"E   {fault}"}
                if fault
                else {"outcome": "passed"},
            }
        ),
    },
    "mocha": {
        "stats": {"failures": 3},
        "tests": flat(lambda name, fault: {"title": name, "err": {"message": fault} if fault else {}}),
    },
    "playwright": {
        "suites": [
            {"title": "tax.spec.ts", "specs": own}
            for own, _ in suites(
                lambda name, fault: {
                    "title": name,
                    "ok": not fault,
                    "tests": [
                        {"results": [{"status": "timedOut", "error": {"message": fault}} if fault else {}]}
                    ],
                }
            )
        ]
    },
    "go": "\n".join(
        json.dumps({"Action": action, "Package": "shop", "Test": name} | more)
        for name in NAMES
        for action, more in (
            ("output", {"Output": f"    tax_test.go:12: {FAILING.get(name, 'fine')}\n"}),
            ("fail" if name in FAILING else "pass", {}),
        )
    ),
}


@pytest.mark.parametrize("wrapper", ["bare", "tags", "JSON", "header"])
@pytest.mark.parametrize("name", REPORTS)
def test_each_failure_is_shown_by_name_with_its_message(name, wrapper):
    text = REPORTS[name] if isinstance(REPORTS[name], str) else json.dumps(REPORTS[name], indent=1)
    shown = view(WRAPPERS[wrapper](text), f"Do the tests pass? See {' '.join(NAMES[:40])}", 1100)
    assert [wanted for pair in FAILING.items() for wanted in pair if wanted not in shown] == []


def test_a_report_of_passing_tests_names_no_failure():
    tests = [{"name": f"error {name}", "status": "passed", "error": None, "failures": 0} for name in NAMES]
    assert "Failed" not in view(json.dumps({"tests": tests}), "Do they pass?")


CSV = "id,city,total\n" + "".join(f"{each['id']},{each['city']},{each['total']}\n" for each in orders(400))
CONTENTS = {
    "CSV": CSV,
    "JSON": orders_json(),
    "XML": REPORTS["junit"],
    "log": log("a", 600),
    "run": run_of("go"),
    "prose": prose(),
}
NOTICES = [
    "[Output truncated: 400 of 9000 rows shown]",
    "... [15631 characters truncated] ...",
    "…4210 tokens truncated…",
    "(Results are truncated. Consider a more specific pattern.)",
    "[... omitted 300 of 556 lines ...]",
    "Showing 400 of 9,000 results",
    "... and 8600 more rows",
]


@pytest.mark.parametrize("place", ["start", "middle", "end"])
@pytest.mark.parametrize("name", CONTENTS)
def test_a_tool_s_notice_of_a_cut_is_passed_on(name, place):
    lines = CONTENTS[name].rstrip().split("\n")
    at = {"start": 0, "middle": len(lines) // 2, "end": len(lines)}[place]
    for notice in NOTICES:
        shown = view("\n".join([*lines[:at], notice, *lines[at:]]), "Where is ORD-1017?")
        assert re.search(f"The tool cut its output.*{re.escape(notice)}", shown), notice


def test_a_cut_inside_a_wrapper_is_passed_on_and_so_said_in_answers():
    text = f"{CSV}{NOTICES[0]}"
    assert all(
        NOTICES[0] in view(wrap(text)).split("\n")[1]
        for name, wrap in WRAPPERS.items()
        if name in ("tags", "JSON")
    )
    assert "covers only what it gave" in answer(text, sql="SELECT count(*) FROM data")
    assert "covers only what it gave" in answer(text, grep="FAIL")


def test_content_that_speaks_of_cuts_is_no_notice_and_a_table_s_last_words_stay():
    assert "The tool cut" not in view(
        f"{log('a', 600)}\n[12:00:01] WARN message truncated\nIt was truncated.\ntruncated: false\n"
        "Only 3 of 5 replicas are ready\nWarning: file too large for upload\n12 files remaining"
    )
    assert "Query cancelled by the server" in view(f"{CSV}Query cancelled by the server", "Oslo")
    assert "exit status 3" in view(f"{REPORTS['junit']}\nexit status 3")


def test_grep_shows_no_text_of_a_long_line_twice():
    line = " ".join(f"{name} needle" if at % 9 == 0 else name for at, name in enumerate(NAMES[:120]))
    found = "".join(part[2:].strip("…") for part in answer(line, grep="needle").split("\n")[1:])
    assert (found in line, found.count("needle")) == (True, line.count("needle"))


def test_a_job_s_success_hides_no_failure_and_tests_may_share_a_name():
    tests = flat(lambda name, fault: {"name": "works" if fault else name, "error": fault})
    shown = view(
        json.dumps({"data": {"job": {"status": "success", "report": {"tests": tests}}}}), "And?", 1100
    )
    assert [fault for fault in FAILING.values() if fault not in shown] == []
