"""Runs one SELECT and ends. It is a process of its own, so that its time and memory can be bounded.

Standard input has a line of JSON, the query, and then a serialised database. It imports only from
the standard library.
"""

import json
import resource
import sqlite3
import sys
from contextlib import suppress
from typing import Any

MAX_ROWS = 1000
TIME_LIMIT_S = 5
_HEAP_BYTES = 256 << 20
_MAX_RESULT_CHARS = 2_000_000
_ALLOWED = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


def _run(query: str, image: bytes) -> dict[str, Any]:
    database = sqlite3.connect(":memory:")
    database.deserialize(image)
    database.executescript(
        f"PRAGMA temp_store=MEMORY; PRAGMA hard_heap_limit={_HEAP_BYTES + len(image)}; PRAGMA query_only=ON;"
        # Their first use looks like a change of schema to the authorizer.
        "SELECT 1 FROM json_each('[]'), json_tree('[]');"
    )
    database.text_factory = lambda data: data.decode(errors="replace")
    database.set_authorizer(
        lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY
    )
    cursor = database.execute(query)
    rows: list[list[str]] = []
    chars = 0
    while len(rows) < MAX_ROWS and chars < _MAX_RESULT_CHARS and (row := cursor.fetchone()):
        rows.append([_cell(value) for value in row])
        chars += sum(map(len, rows[-1]))
    return {
        "columns": [each[0] for each in cursor.description or ()],
        "rows": rows,
        "more": bool(cursor.fetchone()),
    }


def _cell(value: object) -> str:
    if isinstance(value, float):
        # A sum's last digits are noise, but a stored value's are not.
        short = f"{value:.12g}"
        return short if len(short) <= 10 else repr(value)
    return "NULL" if value is None else str(value)[:_MAX_RESULT_CHARS]


def main() -> None:
    query, image = json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read()
    for limit, value in (
        (resource.RLIMIT_CPU, TIME_LIMIT_S + 1),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
    try:
        answer = _run(query, image)
    except MemoryError:
        answer = {"error": f"the query needs more than {_HEAP_BYTES >> 20} MB"}
    except (sqlite3.Error, ValueError) as error:
        answer = {"error": str(error)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
