"""Files as people save them give the same records as clean ones."""

import json

import pytest

from tests.retriever.reading import answer, rows, view

HEADER = ["code", "item", "day", "amount"]
RECORDS = [[f"00{n}", f"Item {n}", f"2024-03-{n + 10}", f"{n * 1000}.5"] for n in range(1, 9)]
EXPECTED = [" | ".join(each) for each in RECORDS]


def saved(
    separator=",", header=HEADER, change=lambda record: record, before=(), between=(), after=(), end="\n"
):
    lines = [separator.join(change(list(each))) for each in RECORDS]
    return end.join([*before, separator.join(header), *lines[:4], *between, *lines[4:], *after]) + end


def amount(spell):
    return lambda record: [*record[:3], spell(float(record[3]))]


def day(pattern):
    return lambda record: [*record[:2], pattern.format(record[2][-2:]), record[3]]


@pytest.mark.parametrize(
    "text",
    [
        saved(),
        "\ufeff" + saved(end="\r\n"),
        saved(end="\r"),
        saved("\t"),
        saved(", "),
        saved("|"),
        saved(";", change=amount(lambda value: str(value).replace(".", ","))),
        saved(";", change=amount(lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")))),
        saved(";", before=["sep=;"]),
        saved(change=amount(lambda value: f'"${value:,.2f}"')),
        saved(change=amount(lambda value: f"{value:,}".replace(",", "\u202f"))),
        saved(change=lambda record: [f'"{cell}"' for cell in record]),
        saved(change=lambda record: [*record, "", ""], header=[*HEADER, "", ""]),
        saved(change=lambda record: ["", *record], header=["", *HEADER]),
        saved(change=day("{}.03.2024")),
        saved(change=day("3/{}/2024")),
        saved(change=day('"March {}, 2024"')),
        saved(before=["Quarterly sales,,,", "Exported,2024-04-01,,", ",,,"]),
        saved(before=["# Quarterly sales", ""]),
        saved(between=["", ",,,"]),
        saved(between=[",".join(HEADER)]),
        saved(after=[",,,", "Source: our own books,,,", "1 Provisional"]),
        saved(after=["Total,,,36004.0"]),
        saved(between=["Subtotal north,,,10002.0"], after=["Total (all regions),,,36004.0", "Note,rounded"]),
        saved(header=[*HEADER[:3], "amount\n,,,EUR"]),
        saved(
            change=amount(
                lambda value: str(value).translate(str.maketrans("0123456789.", "０１２３４５６７８９．"))
            )
        ),
        saved(change=lambda record: [record[0], record[1].replace(" ", "\u00a0"), *record[2:]]),
        saved(
            " | ",
            before=["+---+"],
            after=["+---+", "8 rows in set"],
            header=["| code", *HEADER[1:]],
            change=lambda record: [f"| {record[0]}", *record[1:]],
        ),
    ],
)
def test_the_records_are_the_same(text):
    assert rows(text, "SELECT * FROM data") == EXPECTED
    assert rows(text, "SELECT sum(amount) FROM data WHERE day >= '2024-03-17'") == ["15001"]


@pytest.mark.parametrize(
    ("text", "assumption"),
    [
        (
            saved(";", change=amount(lambda value: f"{value / 1000:.3f}".replace(".", ","))),
            "such as 1,000 is read as 1.0",
        ),
        (saved(change=amount(lambda value: f'"{value:,.0f}"')), "such as 1,000 is read as 1000"),
        (
            saved(change=lambda record: [*record[:2], f"0{record[0][-1]}/02/2024", record[3]]),
            "01/02/2024 is read as month, day",
        ),
        (saved(between=["009,Acme, Inc,2024-03-19,5.5"]), "columns may be shifted (line 6)"),
        (saved(between=["009,Item 9,2024-03-19,TBD"]), '"TBD" is NULL in amount, and kept in amount_text'),
        (
            saved(header=["code", "item", "date", "amount"], change=day("453{}")),
            "read as a spreadsheet's date",
        ),
        (saved(before=["Sales,,,"]), "Line 2 is taken as the header"),
        (saved(header=RECORDS[0]), "No header row was found"),
        (saved(after=["Total,,,36004.0"]), "not counted as rows (line 10)"),
    ],
)
def test_the_view_says_what_it_assumed(text, assumption):
    assert assumption in view(text)


def test_ids_keep_their_spelling():
    long_id = "123456789012345678901234567890"
    text = json.dumps(
        [
            {"zip": "01234", "id": int(long_id) + n, "version": "1.10", "snowflake": 2**62 + n}
            for n in range(300)
        ]
    )
    assert rows(text, f"SELECT * FROM data WHERE id = '{long_id}'") == [f"01234 | {long_id} | 1.10 | {2**62}"]
    assert long_id in view(text)


def test_labels_indented_by_column_are_one_column():
    lines = [
        "Output,,,2021,2022,2023",
        "Fruit,,,30,33,36",
        ",Apples,,10,11,NA",
        ",,Green,4,5,6",
        ",Pears,,20,22,24",
        "Nuts,,,1,2,3",
    ]
    assert rows("\n".join(lines), 'SELECT * FROM data WHERE "2023" IS NULL') == ["Apples | 10 | 11 | NULL"]
    assert answer("\n".join(lines), path="/2/2022").endswith("\n5")


def test_a_word_among_numbers_wins_no_comparison():
    text = saved(between=["009,Item 9,2024-03-19,TBD"])
    assert rows(text, "SELECT max(amount), max(amount_text) FROM data") == ["8000.5 | TBD"]


def test_a_name_that_starts_like_a_total_and_a_sparse_row_are_records():
    text = saved(between=["Total Tools,Item 9,2024-03-19,7.5", "010,,,"])
    assert rows(text, "SELECT count(*) FROM data") == ["10"]


def test_a_data_frame_s_index_ellipsis_and_footer_are_not_data():
    lines = [
        f"{n:<4}{n + 1:>5}  {'ab' * (n % 3 + 1):>8}  {n * 1.5:>7}" for n in (*range(8), *range(392, 400))
    ]
    text = "\n".join(
        [
            "       id      name    total",
            *lines[:8],
            "..    ...       ...      ...",
            *lines[8:],
            "",
            "[400 rows x 3 columns]",
        ]
    )
    assert rows(text, "SELECT count(*), max(id), max(row) FROM data") == ["16 | 400 | 399"]


def test_values_that_overflow_their_columns_stay_in_them():
    lines = [
        f"root {n:>7} {n * 7 % 90:>4}.0 {10 ** (n % 9):>6} {n:>5} ?    0:0{n % 9} python job.py {n}"
        for n in range(1, 40)
    ]
    text = "\n".join(["USER     PID   %CPU    VSZ   RSS TTY  TIME COMMAND", *lines])
    assert rows(text, "SELECT vsz, rss, command FROM data WHERE pid = 8") == [
        "100000000 | 8 | python job.py 8"
    ]
    assert "%CPU: 1.0 (python job.py 13) to 86.0 (python job.py 38)" in view(
        text, "Which uses most CPU?", 1100
    )


def test_sizes_can_be_compared_and_the_odd_row_out_is_shown():
    lines = [
        f"disk{n:<6}{('900M', '1.8T', '12G')[n % 3]:<8}{'Failed' if n == 150 else 'Up 3 days'}"
        for n in range(200)
    ]
    text = "\n".join(["NAME      SIZE    STATE", *lines])
    assert rows(text, "SELECT size FROM data ORDER BY size_bytes DESC LIMIT 1") == ["1.8T"]
    assert "disk150" in view(text, "Is anything wrong?")


def test_a_mark_for_a_missing_value_can_be_told_from_a_blank():
    text = saved(between=["009,Item 9,2024-03-19,NA", "010,Item 10,2024-03-20,"])
    assert rows(text, "SELECT code, amount_text FROM data WHERE amount IS NULL") == ["009 | NA", "010 | NULL"]
