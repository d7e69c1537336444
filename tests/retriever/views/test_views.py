"""What views say beside the answer: outlines, summaries, places, and odd content."""

import base64
import json
import random

import pytest

from tests.retriever.contents import (
    CODE,
    LOG,
    ORDERS,
    YAML,
    mcp,
)
from tests.retriever.reading import answer, rows, view
from tests.samples import WORDS, orders, orders_json, prose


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
    assert "(columns: line, text)" in answer(broken, sql="SELECT count(*) FROM data")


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
