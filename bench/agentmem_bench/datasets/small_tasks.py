"""Made-up tasks for a real model. Each has one long tool result, and an answer that code can check.

The results are just long enough to become views, so that a small model on a CPU can read them whole too.
"""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass

from agentmem_bench import generated
from agentmem_kv.text import JsonObject

_CITIES = ("Lisbon", "Oslo", "Quito", "Nairobi", "Osaka")


@dataclass(frozen=True)
class Task:
    kind: str
    question: str
    tool: str
    arguments: JsonObject
    result: str
    # What the reply must say. For an edit, what the file must hold afterwards.
    answer: str
    question_last: bool = False
    # For an edit: the file's own text.
    file: str = ""


def tasks() -> list[Task]:
    return [*_orders(), *_log(), *_handbook(), *_test_run(), *_products(), *_edits()]


def _orders() -> Iterator[Task]:
    rng, names = random.Random(1), generated.words(150)
    rows = [
        (
            f"ORD-{100 + at}",
            name.title(),
            rng.choice(_CITIES),
            "refunded" if at % 13 == 5 else "shipped",
            rng.randrange(10, 500),
        )
        for at, name in enumerate(names)
    ]
    result = "id,customer,city,status,total\n" + "".join(f"{','.join(map(str, row))}\n" for row in rows)
    result += "".join(
        f"ORD-{300 + at},{name.title()}son,Oslo,shipped,{20 + at}\n" for at, name in enumerate(names[:40])
    )
    refunded = [row for row in rows if row[3] == "refunded"]
    for kind, question, answer, last in (
        ("look-up", "Who placed order ORD-187?", rows[87][1], True),
        ("look-up", f"What is the total of {rows[121][1]}'s order?", rows[121][4], True),
        ("count", "How many orders were refunded?", len(refunded), True),
        (
            "count",
            "How many refunded orders are from Quito?",
            sum(row[2] == "Quito" for row in refunded),
            True,
        ),
        ("count", "How many orders have a total above 450?", sum(row[4] > 450 for row in rows), True),
        ("look-up", "Which city is order ORD-163 from?", rows[63][2], False),
    ):
        yield Task(kind, question, "list_orders", {"shop": "main"}, result, str(answer), last)


def _log() -> Iterator[Task]:
    lines = generated.log("tasks", 140).split("\n")
    for at in range(11, 140, 19):
        lines[at] = f"{lines[at][:8]} WARN timeout while calling host-{at}"
    lines[66] = f"{lines[66][:8]} ERROR cannot write /srv/spool/batch-4471: disk quota exceeded"
    lines[95] = f"{lines[95][:8]} INFO operator marlowe signed in from 10.4.8.15"
    for kind, question, answer, last in (
        ("look-up", "Which file could not be written?", "batch-4471", True),
        ("count", "How many timeouts are there?", "7", True),
        ("look-up", "From which address did marlowe sign in?", "10.4.8.15", True),
        ("described", "Which person logged on?", "marlowe", True),
        ("look-up", "Which host timed out last?", "host-125", False),
    ):
        yield Task(kind, question, "get_logs", {"service": "spool"}, "\n".join(lines), answer, last)


def _handbook() -> Iterator[Task]:
    rng, names = random.Random(2), generated.words(200)[150:]
    sections = [
        f"## The {name.title()} depot\n\nThe {name.title()} depot opened in {rng.randrange(1950, 2020)} and"
        f" has {rng.randrange(12, 90)} bays. Freight arrives by rail in the morning and leaves by road in the"
        f" evening. Its yard was resurfaced after the floods, and it now serves {rng.choice(_CITIES)} as well"
        " as the villages along the river."
        for name in names
    ]
    sections[31] += " Its manager is Ingrid Vasquez."
    sections[18] += " Staff there keep bees on the roof."
    for kind, question, answer in (
        ("look-up", f"Who manages the {names[31].title()} depot?", "Vasquez"),
        ("look-up", "At which depot are bees kept?", names[18]),
        ("described", "Which site produces its own honey?", names[18]),
    ):
        yield Task(kind, question, "get_page", {"title": "Depots"}, "\n\n".join(sections), answer, True)


def _test_run() -> Iterator[Task]:
    lines = [
        f"PASS src/{name}/{name}.test.ts ({at % 7}.{at % 10} s)"
        for at, name in enumerate(generated.words(170))
    ]
    lines[90] = (
        "FAIL src/cart/tax.test.ts\n  ● cart › rounds the levy\n\n    Expected: 1207\n    "
        "Received: 1206\n\n      at Object.<anonymous> (src/cart/tax.test.ts:41:19)\n"
    )
    result = "\n".join([*lines, "", "Test Suites: 1 failed, 169 passed, 170 total"])
    yield Task(
        "look-up", "CI is red. What value did the code give?", "bash", {"command": "npm test"}, result, "1206"
    )


def _products() -> Iterator[Task]:
    rng = random.Random(3)
    items = [
        {
            "sku": f"SKU-{rng.randrange(1000, 9999)}",
            "name": name,
            "price": rng.randrange(20, 400),
            "stock": rng.randrange(1, 50),
        }
        for name in generated.words(30)
    ]
    items[22]["price"] = 7
    for question, answer in (
        (f"How many of {items[17]['name']} are in stock?", items[17]["stock"]),
        ("Which SKU is the cheapest?", items[22]["sku"]),
    ):
        yield Task(
            "look-up",
            question,
            "list_products",
            {"shop": "main"},
            json.dumps(items, indent=2),
            str(answer),
            True,
        )


def _edits() -> Iterator[Task]:
    names = generated.words(42)
    file = "".join(
        f"def {name}(price):\n    return price * {at + 2} + {100 + at}\n\n\n" for at, name in enumerate(names)
    )
    numbered = list(enumerate(file.split("\n"), 1))
    for at, result in (
        (9, "\n".join(f"{number}\t{line}" for number, line in numbered)),
        (
            24,
            "<path>fees.py</path>\n<content>\n"
            + "".join(f"{number}: {line}\n" for number, line in numbered)
            + "</content>",
        ),
        (35, file + "".join(f"# Fee {at} is reviewed every year.\n" for at in range(20))),
    ):
        question = (
            f"In fees.py, make {names[at]} add 999 instead of the amount that it adds now. Use edit_file."
        )
        answer = f"def {names[at]}(price):\n    return price * {at + 2} + 999\n"
        yield Task("edit", question, "read_file", {"path": "fees.py"}, result, answer, file=file)
