"""Each format is recognised, and its view holds the answer with the context that makes it readable."""

import json

import pytest

from tests.retriever.contents import (
    ALIGNED,
    ASKED,
    CHAT,
    CHINESE,
    CSV,
    DIFF,
    GO,
    HTML,
    JAPANESE,
    LOG,
    MARKDOWN,
    ORDERS,
    TREE,
    WANTED,
    WIDE,
    XML,
    YAML,
    mcp,
)
from tests.retriever.reading import view
from tests.samples import WORDS, dialogue, orders_json, prose


@pytest.mark.parametrize(
    ("text", "question", "shape", "expected"),
    [
        (orders_json(), ASKED, "JSON, 300 records", ["/orders/217", WANTED["tracking"], "/page: 1"]),
        (json.dumps(ORDERS), ASKED, "JSON, 300 records", [WANTED["tracking"]]),
        (
            json.dumps(WIDE),
            "What is the setting_kettle of svc-quarry?",
            "JSON, 30",
            ['/16 name: "svc-quarry"', "setting_kettle: 506"],
        ),
        (json.dumps(ORDERS)[:-2000], ASKED, "JSON that is cut short", [WANTED["tracking"]]),
        (
            f"HTTP/1.1 200 OK\n\n{orders_json()}\nexit 0",
            ASKED,
            "JSON, 300 records",
            [WANTED["tracking"], "exit 0"],
        ),
        (
            json.dumps({"body": json.dumps(ORDERS)}),
            ASKED,
            "JSON, 300 records",
            ["/body/217", WANTED["tracking"]],
        ),
        (mcp(CSV), ASKED, "CSV, 300 rows, inside JSON", [WANTED["tracking"], "/content/0/text"]),
        (repr(ORDERS), ASKED, "Python repr, 300 records", [WANTED["tracking"]]),
        (
            f"meta=None content=[TextContent(type='text', text={mcp(YAML)!r}"[:-3000],
            ASKED,
            "YAML",
            [WANTED["tracking"]],
        ),
        (
            "\n".join(map(json.dumps, ORDERS)),
            ASKED,
            "JSON Lines, 300 records",
            ['218\t{"id":"ORD-1217"', WANTED["tracking"]],
        ),
        (
            "\n".join(json.dumps(each, indent=2) for each in ORDERS),
            ASKED,
            "JSON Lines, 300",
            [WANTED["tracking"]],
        ),
        (CSV, ASKED, "CSV, 300 rows", ["1\tid,customer", "219\tORD-1217", WANTED["tracking"]]),
        (CSV.replace(",", "\t"), ASKED, "TSV, 300 rows", [WANTED["tracking"]]),
        (ALIGNED, ASKED, "table, 300 rows", ["ID | CUSTOMER NAME | TOTAL | TRACKING", WANTED["tracking"]]),
        (
            YAML,
            ASKED,
            "YAML",
            ["2\t  orders:", "\t  - id: ORD-1217", f"\t    tracking: {WANTED['tracking']}"],
        ),
        *(
            ("\n".join(form.format(**each) for each in ORDERS), ASKED, "YAML", [WANTED["tracking"]])
            for form in (
                "{id}: [paid, {tracking}, {total}]",
                "{id}: {{tracking: {tracking}, total: {total}, paid: true}}",
                "- {id}: [paid,{tracking},{total}]",
            )
        ),
        (f"<?xml version='1.0'?>\n<shop>{XML}</shop>", ASKED, "XML", ["/shop/order/217", WANTED["tracking"]]),
        (f"<shop>{XML}"[:-500], ASKED, "XML that is cut short", [WANTED["tracking"]]),
        (HTML, ASKED, "HTML", ["## Orders", "| Order | Tracking |", f"| ORD-1217 | {WANTED['tracking']} |"]),
        (
            MARKDOWN,
            "How many seats has Studio?",
            "Markdown",
            ["## Limits", "| Plan | Seats |", "| Studio | 45 |"],
        ),
        (LOG, "What happened to /cart/777?", "log", ["served /cart/777"]),
        (
            DIFF,
            "What is the new limit in quarry.py?",
            "diff of 30 files, +30 -30",
            ["quarry.py", "+LIMIT = 716"],
        ),
        (GO, "What does LoadQuarry return?", "source code", ["LoadQuarry(n int)", "\t\treturn n * 16"]),
        (
            TREE,
            "Buy from the quarry offers",
            "accessibility tree",
            ["region 'quarry offers'", "[516] button 'Buy'"],
        ),
        (
            dialogue({9: "Ada: I sold my tuba."}),
            "When did Ada sell her tuba?",
            "dialogue of Ada, Bo",
            ["--- 9 March 2024 ---\n", "my tuba"],
        ),
        (CHAT, "What colour is my bicycle?", "JSON, 62 messages", ["user: My bicycle is green."]),
        (
            f"{prose(40)}\n\nThe ferry leaves at dawn.\n\n{prose(40)}",
            "When does the ferry leave?",
            "prose",
            ["at dawn"],
        ),
        (CHINESE, "消防演习是哪一天？", "", ["星期四"]),
        (JAPANESE, "避難訓練はいつですか", "", ["木曜日"]),
        (
            "\n".join(f"src/{a}/{b}.py" for a in WORDS for b in WORDS),
            "Find quarry/kettle.py",
            "text, 900 lines",
            ["src/quarry/kettle.py"],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 32 else "",
)
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"]
)
def test_the_view_holds_the_answer(text, question, shape, expected, saved):
    written = view(saved(text), question)
    assert f": {shape}" in written.split("\n")[0]
    assert [each for each in expected if each not in written] == []


@pytest.mark.parametrize(
    "fenced",
    [
        "````md\n```sh\n# Comment\n```\n# Quoted\n````",
        "~~~\n# Comment\n~~~",
        "Run this:\n~~~\n# Comment\n~~~",
        "- ```sh\n  # Comment\n  ```",
        "```\n```sh does not close it\n# Comment\n```",
    ],
)
def test_a_line_inside_a_fence_is_no_heading(fenced):
    text = f"# Guide\n\n{prose(20)}\n\n{fenced}\n\nNotes\n~~~~~\n\n{prose(20)}\n\n## Usage\n\n{prose(20)}"
    assert view(text).split("\n")[1] == "Sections: Guide, Notes, Usage"


def test_indented_text_is_shown_under_the_line_that_it_hangs_from():
    entries = (
        f"tool (1.{at}) stable\n\n  * {prose(1, at)[:200]}\n  * Mended the {word}.\n\n -- Released on day"
        f" {100 + at}"
        for at, word in enumerate(["parser"] * 20 + ["sundial"] + ["parser"] * 20)
    )
    text = "\n\n".join(entries)
    assert "tool (1.20) stable" in view(text, "Which version mended the sundial?", 200)
    assert "Released on day 133" in view(text, "On which day was 1.33 released?", 200)
