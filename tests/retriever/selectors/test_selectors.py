"""`sql`, `grep` and `path`."""

import json

import pytest

from agentmem_retriever.selectors import sql_worker
from tests.retriever.reading import answer, rows
from tests.samples import orders_json, prose

ORDERS = orders_json()
NESTED = json.dumps(
    {
        "items": [
            {"meta": {"name": f"p{n}"}, "ok": n > 0, "size": str(n * 6), "ports": [{"number": 80}] * n}
            for n in range(4)
        ]
    }
)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT meta_name FROM data WHERE NOT ok", ["p0"]),
        ("SELECT meta.name FROM data WHERE NOT ok", ["p0"]),
        ("SELECT json_extract(meta, '$.name') FROM items WHERE items.size = 18", ["p3"]),
        ('SELECT size FROM data WHERE meta_name = "p2"', ["12"]),
        ("SELECT max(size) FROM data", ["18"]),
        ("SELECT max(size), 'from /a' FROM /items", ["18 | from /a"]),
        ("SELECT count(*) FROM mem://0123456789ab", ["4"]),
        ("SELECT count(*) FROM data, json_each(ports)", ["6"]),
        ("SELECT count(*) FROM ports JOIN data ON _parent = data.rowid WHERE meta_name = 'p3'", ["3"]),
        ("```sql\nSELECT 0.1 + 0.2;\n```", ["0.3"]),
    ],
)
def test_sql(query, expected):
    assert rows(NESTED, query) == expected


def test_text_without_records_is_a_table_of_lines():
    assert rows(prose(5), "SELECT max(line), count(*) FROM data WHERE text != ''") == ["9 | 5"]


def test_a_misspelt_column_in_double_quotes_is_an_error_and_not_a_string():
    assert "Columns of data: id, customer" in answer(ORDERS, sql='SELECT sum("amount") FROM data')


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM data",
        "DROP TABLE data",
        "SELECT 1; DELETE FROM data",
        "PRAGMA query_only=OFF",
        "ATTACH '{file}' AS other",
        "VACUUM INTO '{file}'",
        "SELECT load_extension('{file}')",
        "SELECT writefile('{file}', 'x')",
    ],
)
def test_sql_only_reads(query, tmp_path):
    assert answer(ORDERS, sql=query.format(file=tmp_path / "file")).startswith("Error")
    assert not list(tmp_path.iterdir())


def test_sql_is_bounded_in_time_memory_and_rows(monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT"
    assert "1000 rows; there are more" in answer(ORDERS, sql=f"{endless} i FROM n")
    assert "needs more than 256 MB" in answer(
        ORDERS, sql=f"{endless} zeroblob(9000000) || i FROM n ORDER BY 1"
    )
    monkeypatch.setattr(sql_worker, "TIME_LIMIT_S", 1)
    assert "took longer" in answer(ORDERS, sql=f"{endless} count(*) FROM n")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("^b.*a$", "1 matching line]\n2:beta"),
        ("alpha\\|beta", "2 matching lines"),
        ("f(x", "3:y = f(x)"),
        ("ALPHA", "1 matching line, ignoring case"),
        ("(a+)+$b", "0 of 4 lines match"),
        ("needle", "1 matching line, with 2 matches]\n4:…aaa"),
    ],
)
def test_grep(pattern, expected):
    assert expected in answer("alpha\r\nbeta\r\ny = f(x)\r\n" + ("a" * 5000 + "needle") * 2, grep=pattern)


def test_a_selector_that_cannot_apply_gives_way_to_the_next():
    assert "1\tThe" in answer(prose(5), path="/notes.txt", lines="1")
    assert "no paths" in answer(prose(5), path="/notes.txt")


def test_a_pointer_takes_escaped_keys():
    assert answer('{"a/b": {"~": 1.50}}', path="/a~1b/~0").endswith("\n1.50")


def test_a_column_with_a_footnote_mark_answers_to_its_plain_name():
    text = "item,2022,2023 1\n" + "".join(f"i{n},{n},{(n, 'NA', '')[n % 3]}\n" for n in range(9))
    assert rows(text, 'SELECT sum("2023") FROM data') == ["9"]
