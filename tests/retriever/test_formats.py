"""Each format is recognised, and its view holds the answer with the context that makes it readable."""

import base64
import json
import random

import pytest

from tests.retriever.reading import answer, rows, view
from tests.samples import WORDS, dialogue, orders, orders_json, prose

ORDERS = orders()
WANTED = ORDERS[217]
ASKED = "What is the tracking code of ORD-1217?"
CSV = "\n".join([",".join(WANTED), *(",".join(map(str, each.values())) for each in ORDERS)])
WIDE = [
    {"name": f"svc-{word}", **{f"setting_{other}": n * 31 + k for k, other in enumerate(WORDS)}}
    for n, word in enumerate(WORDS)
]
YAML = "shop:\n  orders:\n" + "".join(
    "  -" + "".join(f"    {key}: {value}\n" for key, value in each.items())[3:] for each in ORDERS
)
XML = "".join(
    f'<order id="{each["id"]}"><city>{each["city"]}</city><tracking>{each["tracking"]}</tracking></order>\n'
    for each in ORDERS
)
ALIGNED = "\n".join(
    f"{a:<11}{b:<22}{c:>7}   {d}"
    for a, b, c, d in [("ID", "CUSTOMER NAME", "TOTAL", "TRACKING")]
    + [(each["id"], each["customer"], each["total"], each["tracking"]) for each in ORDERS]
)
HTML = (
    "<!DOCTYPE html><html><head><title>Shop</title><script>var tracking = 'ORD-1217';</script>"
    "</head><body><h2>Orders</h2>"
    "<table><tr><th>Order</th><th>Tracking</th></tr>"
    + "".join(f"<tr><td>{each['id']}</td><td>{each['tracking']}</td></tr>" for each in ORDERS)
    + "</table></body></html>"
)
PLANS = "| Plan | Seats |\n|---|---|\n| Free | 3 |\n| Studio | 45 |"
MARKDOWN = f"# Guide\n\n{prose(30)}\n\n## Limits\n\n{PLANS}\n\n## More\n\n{prose(30, 1)}"
CODE = "import os\n\n\nclass Shop:\n" + "\n".join(
    f"    def load_{word}(self, path):\n        size = os.stat(path).st_size\n\n        return size * {n}  \n"
    for n, word in enumerate(WORDS)
)
GO = "package main\n\n" + "\n".join(
    f"func (s *Shop) Load{word.title()}(n int) int {{\n\treturn n * {n}\n}}\n"
    for n, word in enumerate(WORDS * 2)
)
TRACE = "Traceback (most recent call last):\n  File \"pay.py\", line 41\n    debit()\nKeyError: 'expiry'"
LOG_LINES = [
    f"2024-03-05 10:{n // 60:02}:{n % 60:02},117 INFO served /cart/{n} in {n % 9} ms" for n in range(900)
]
LOG = "\n".join(
    [
        *LOG_LINES[:400],
        "2024-03-05 10:06:40,200 ERROR payment failed",
        TRACE,
        *LOG_LINES[400:],
        "2024-03-05 10:15:00,000 INFO bye",
    ]
)
DIFF = "".join(
    f"diff --git a/{word}.py b/{word}.py\n--- a/{word}.py\n+++ b/{word}.py\n"
    f"@@ -1,3 +1,3 @@\n import os\n-LIMIT = {n}\n+LIMIT = {n + 700}\n pass\n"
    for n, word in enumerate(WORDS)
)
TREE = "RootWebArea 'Shop'\n" + "".join(
    f"\t[{n}] region '{word} offers'\n\t\t[{n + 500}] button 'Buy'\n\t\tStaticText 'In stock'\n"
    for n, word in enumerate(WORDS)
)
CHINESE = "\n\n".join(
    ["今天的会议讨论了预算和人员安排，大家都同意继续推进。"] * 40
    + ["仓库的消防演习定在星期四下午。"]
    + ["项目进度一切正常，下周继续汇报。"] * 40
)
JAPANESE = "\n\n".join(
    ["本日の会議では予算について話し合いました。"] * 40
    + ["倉庫の避難訓練は木曜日に行います。"]
    + ["進捗は順調で、来週また報告します。"] * 40
)
CHAT = json.dumps(
    [
        {"role": role, "content": f"The {word} is a fine bicycle topic. " * 3}
        for word in WORDS
        for role in ("user", "assistant")
    ]
    + [
        {"role": "assistant", "content": "A bicycle can be blue."},
        {"role": "user", "content": "My bicycle is green."},
    ]
)


def mcp(text):
    return json.dumps({"content": [{"type": "text", "text": text}], "isError": False})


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


def test_code_is_shown_as_exact_numbered_lines_with_its_gaps_marked():
    written, lines = view(CODE, "Fix load_quarry"), CODE.split("\n")
    shown = [line.split("\t", 1) for line in written.split("\n") if line[:1].isdigit()]
    assert all(lines[int(number) - 1] == text for number, text in shown)
    assert "\n".join(f"{n}\t{lines[n - 1]}" for n in range(85, 89)) in written
    assert "4\tclass Shop:" in written
    assert "\n[⋯]\n" in written
    assert "load_anchor 5" in view(CODE, "zzz")


def test_a_log_s_overview_has_its_patterns_errors_and_ending():
    written = view(LOG, "zzz", 700)
    for part in (
        "INFO 901",
        "900 times: # # INFO served /cart/# in # ms",
        "payment failed",
        "KeyError: 'expiry'",
        "INFO bye",
    ):
        assert part in written


def test_the_overview_of_records_has_exact_figures():
    written = view(orders_json(), "zzz")
    for part in (
        "id, customer, city, status, total, tracking",
        "shipped (288), refunded (12)",
        "total: 10 to 493",
        "ORD-1000",
    ):
        assert part in written


def test_a_compact_form_that_fits_is_shown_whole():
    written = view(orders_json(12), budget=500)
    assert written.startswith("[All of")
    assert all(each["tracking"] in written for each in orders(12))


def test_encoded_data_is_described_and_not_excerpted():
    blob = base64.encodebytes(b"\x89PNG" + random.Random(0).randbytes(9000)).decode()
    assert "base64 of a PNG image" in view(blob)
    inside = view(
        json.dumps({"name": "logo", "data": blob.replace("\n", ""), "orders": ORDERS}), "the logo data"
    )
    assert "base64 of a PNG image" in inside
    assert blob[100:140] not in view(blob) + inside


def test_line_numbers_of_a_wrapped_text_are_those_that_recall_takes():
    assert "85\t    def load_quarry" in view(mcp(CODE), "Fix load_quarry")
    assert answer(mcp(CODE), lines="85").endswith("85\t    def load_quarry(self, path):")


def test_a_repr_is_never_evaluated(tmp_path):
    text = (
        f"[{{'x': open({str(tmp_path / 'made')!r}, 'w'), 'when': datetime.date(2024, 1, 2)}}, "
        + repr(ORDERS)[1:]
    )
    assert answer(text, path="/0/when").endswith("datetime.date(2024, 1, 2)")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "[" * 900 + "]" * 900,
        '{"a":' * 5000 + "1" + "}" * 5000,
        "<a>" * 50_000,
        "<html>" + "<div>" * 50_000,
        '<!DOCTYPE a [<!ENTITY e0 "x">'
        + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 9}">' for n in range(12))
        + "]><a>&e12;</a>",
        "a0: &a0 [x]\n"
        + "".join(f"a{n + 1}: &a{n + 1}\n" + f"  - *a{n}\n" * 2 + f"  - k: *a{n}\n" for n in range(40)),
        "".join(" " * n + f"k{n}:\n" for n in range(1500)),
        "x" * 300_000,
        " " * 300_000,
        "a, " * 100_000,
        '"' * 100_001,
        "\n" * 50_000,
        "\0" * 50_000,
        "9" * 50_000,
        "[" + "9" * 5000 + ", 1e999, NaN, -Infinity, 2, 3, 4, 5]",
    ],
    ids=lambda text: repr(text[:12]),
)
def test_no_content_is_refused(text, caplog):
    assert "mem://" in view(text, "what is the last x?")
    assert int(rows(text, "SELECT count(*) FROM data")[0]) > 0
    assert len(answer(text, path="/")) < 20_000
    assert not caplog.records


@pytest.mark.parametrize(
    "turn",
    [
        "[05/03/2024, 10:{n:02}:00\u202fPM] {who}: {text}",
        "{who}  [10:{n:02} AM]\n{text}\n",
        "{n}\n00:{n:02}:00.000 --> 00:{n:02}:04.000\n<v {who}>{text}\n",
        "<{who}> {text}",
        "**{who}:** {text}\n",
    ],
)
def test_in_any_transcript_the_reply_to_a_match_is_shown(turn):
    said = [f"We could look at the {word} again some other day." for word in WORDS * 2]
    said[40:42] = ["Does anyone know the wifi password?", "It is blue-otter, all in lower case."]
    text = "\n".join(
        turn.format(n=n, who=("Ada Byron", "Bo")[n % 2], text=each) for n, each in enumerate(said)
    )
    written = view(text, "What is the wifi password?", 300)
    assert "dialogue of Ada Byron, Bo, 60 turns" in written
    assert "blue-otter" in written


def test_errors_in_logs_are_told_by_level_and_status_and_come_with_their_cause():
    frames = [f"\tat shop.Step{n}.run(Step{n}.java:{n})" for n in range(40)]
    trace = [
        "10:06:40 ERROR request failed",
        "java.lang.IllegalStateException: no pool",
        *frames,
        "Caused by: disk is full",
        *frames,
    ]
    quiet = [f"10:06:{n % 60:02} INFO done error=none for libgpg-error-dev" for n in range(300)]
    written = view("\n".join([*quiet, *trace, *quiet]), "Why did it crash?", 900)
    assert "1 error line," in written
    assert "Caused by: disk is full" in written
    access = [
        f'10.0.0.{n % 9} - - [05/Mar/2024:10:00:00 +0000] "GET /a/{n} HTTP/1.1" {502 if n == 333 else 200} 5'
        for n in range(900)
    ]
    written = view("\n".join(access), "Any server trouble?", 900)
    assert "HTTP 200 899, HTTP 502 1" in written
    assert "GET /a/333 " in written


def test_a_history_is_newest_first_and_names_each_file_once():
    change = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
    written = view(
        "".join(f"commit {n:040x}\n\n    Add the {word}\n\n{change}" for n, word in enumerate(WORDS)),
        "What is the latest commit?",
    )
    assert "diff of 1 file, +30 -30" in written
    assert "Add the anchor" in written


def test_c_functions_are_outlined_and_variables_are_not():
    text = "".join(
        f"static int load_{word}(char *path)\n{{\n    struct stat info;\n    return 0;\n}}\n\n"
        for word in WORDS
    )
    assert "Defines (name, line): load_anchor 1, load_basket 7," in view(text)


@pytest.mark.parametrize("pasted", [f"```yaml\n{YAML}```", YAML.replace(": ", ":\u00a0")])
def test_pasted_yaml_has_its_records(pasted):
    assert rows(pasted, "SELECT count(tracking) FROM data") == ["300"]


def test_sql_says_when_it_has_only_lines():
    broken = YAML.replace("ORD-1100", "a: b: [")
    assert "which has no records" in answer(broken, sql="SELECT count(*) FROM data")


def test_a_line_deep_in_a_record_s_text_comes_with_the_record_s_name():
    def readme(fact):
        return f"# A\n\n{prose(3)}\n\n## B\n\n### C\n\n#### D\n\n##### E\n\n{fact}"

    text = json.dumps(
        [
            {"name": word, "readme": readme("Needs a ferry." if word == "quarry" else "Fine.")}
            for word in WORDS
        ]
    )
    assert '/16 name: "quarry"' in view(text, "Which needs a ferry?")


def test_a_long_chinese_paragraph_is_cut_into_units_that_fit():
    filler = "今天的会议讨论了预算和人员安排，大家都同意继续推进。" * 9
    assert "星期四" in view(
        "\n\n".join([filler] * 9 + [f"{filler}消防演习定在星期四。"]), "消防演习是哪一天？", 300
    )


def test_a_signature_over_several_lines_stays_whole():
    text = CODE.replace(
        "load_quarry(self, path)", "load_quarry(\n        self,\n        strict=False,\n    )"
    )
    assert "85\t    def load_quarry(\n86\t        self,\n87\t        strict=False," in view(
        text, "load_quarry", 150
    )
