"""Read-only SQL over an original's records."""

import json
import re
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from agentmem_kv import exact_json
from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten, valid
from agentmem_retriever.selectors import sql_worker
from agentmem_retriever.selectors.grep import Found
from agentmem_retriever.tables.table import Column, Table
from agentmem_retriever.wording import counted, listed

_QUOTED = re.compile(r"""'(?:[^']|'')*'|`[^`]*`|"((?:[^"]|"")*)\"""")
_EXPECTS_VALUE = re.compile(
    r"""(?:[=<>]|\b(?:like|glob|between|then|else|is|in\s*\((?:[^()]*,)?)|\|\|)\s*$""", re.IGNORECASE
)
# A reference or a JSON Pointer in place of a table's name. Strings are matched only to skip them.
_NOT_A_NAME = re.compile(r"'[^']*'|\b(from|join)\s+(mem://\w+|[$#]?/(?:[\w*-]+/)*([\w-]*))", re.IGNORECASE)
_NO_SUCH = re.compile(r"no such (table|column): (.+)", re.DOTALL)
_MAX_QUERY_CHARS = 20_000
_MAX_REPAIRS = 6
_workers = threading.Semaphore(2)


@dataclass(frozen=True)
class Database:
    tables: list[Table]
    image: bytes


def build_database(tables: list[Table]) -> Database:
    """The first table is `data`."""
    with closing(sqlite3.connect(":memory:")) as database:
        for position, table in enumerate(tables):
            name = _name(table.name if position else "data")
            kinds = ", ".join(f"{_name(each.name)} {_affinity(each)}" for each in table.columns)
            database.execute(f"CREATE TABLE {name} ({kinds})")
            rows = zip(*(map(_stored, each.values) for each in table.columns), strict=True)
            database.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(table.columns))})", rows)
        database.commit()
        return Database(tables, database.serialize())


def lines_table(lines: list[str], numbers: Sequence[int]) -> Table:
    texts = [line.rstrip("\r\n") for line in lines]
    return Table(
        "lines", [Column("line", [number or None for number in numbers], numeric=True), Column("text", texts)]
    )


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _affinity(column: Column) -> str:
    """With an affinity, `id = 7` and `id = '7'` both work."""
    if column.numeric:
        return "NUMERIC"
    return "TEXT" if all(value is None or isinstance(value, str) for value in column.values) else ""


def _stored(value: Any) -> Any:
    if isinstance(value, exact_json.Number):
        digits = value.lstrip("-")
        return (int(value) if len(digits) <= 18 else str(value)) if digits.isdigit() else float(value)
    if isinstance(value, str):
        return valid(value)
    try:
        return exact_json.dumps(value) if isinstance(value, (dict, list)) else value
    except RecursionError:
        return "(nested too deeply)"


def select(database: Database, query: str) -> Found:
    """Raises InvalidRequest, with the columns, so that the model can correct itself."""
    if len(query) > _MAX_QUERY_CHARS:
        raise InvalidRequest(f"the query is longer than {_MAX_QUERY_CHARS} characters")
    query = _with_plain_quotes(re.sub(r"^\s*```(?:sql)?|```\s*$", "", query), database.tables)
    query = _NOT_A_NAME.sub(
        lambda found: f"{found[1]} {_name(found[3] or 'data')}" if found[1] else found[0], query
    )
    for _ in range(_MAX_REPAIRS):
        answer = _run(database, query)
        if "error" not in answer:
            rows = [" | ".join(row) for row in (answer["columns"], *answer["rows"])]
            title = counted(len(answer["rows"]), "row") + (
                "; there are more, so add LIMIT and OFFSET" if answer["more"] else ""
            )
            return Found(title, "\n".join(rows), "" if answer["more"] else title)
        repaired = _repaired(query, answer["error"], database.tables)
        if repaired == query:
            break
        query = repaired
    reason = (
        "only SELECT is allowed"
        if re.search("not authorized|readonly|authorization", answer["error"])
        else answer["error"]
    )
    schema = [
        listed(
            f"Columns of {table.name if position else 'data'}",
            [_spelled(each.name) for each in table.columns],
            300 if position else 1500,
        )
        for position, table in enumerate(database.tables)
    ]
    raise InvalidRequest("\n".join([f"SQLite says: {shorten(reason, 300)}", *schema]))


def _spelled(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d]\w*", name) else f'"{name}"'


def _run(database: Database, query: str) -> dict[str, Any]:
    command = [sys.executable, "-I", "-S", sql_worker.__file__]
    try:
        with _workers:
            done = subprocess.run(
                command,
                input=json.dumps(query).encode() + b"\n" + database.image,
                capture_output=True,
                timeout=sql_worker.TIME_LIMIT_S,
                check=True,
            )
    except subprocess.TimeoutExpired:
        return {"error": f"the query took longer than {sql_worker.TIME_LIMIT_S} s"}
    except subprocess.CalledProcessError:
        return {"error": "the query went past a limit on time or memory"}
    return dict(json.loads(done.stdout))


def _with_plain_quotes(query: str, tables: list[Table]) -> str:
    """SQLite silently takes an unknown name in double quotes for a string, which gives wrong answers."""
    names = {column.name.lower() for table in tables for column in table.columns}

    def requote(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        text = found[1].replace('""', '"')
        is_value = _EXPECTS_VALUE.search(
            query[max(0, found.start() - 300) : found.start()]
        ) or text.startswith(("$", "%"))
        return "'" + text.replace("'", "''") + "'" if is_value and text.lower() not in names else _name(text)

    return _QUOTED.sub(requote, query)


def _repaired(query: str, error: str, tables: list[Table]) -> str:
    """Any unknown table is `data`. An unknown column is the only one that is spelled nearly so."""
    missing = _NO_SUCH.fullmatch(error)
    if not missing:
        return query
    written = rf"(?:`{re.escape(missing[2])}`|(?<![\w.`']){re.escape(missing[2])}(?![\w`']))"
    if missing[1] == "table":
        aliased = re.search(rf"(?<![\w.]){re.escape(missing[2])}\.", query)
        table = f"data AS {_name(missing[2])}" if aliased else "data"
        return re.sub(rf"(?i)\b(from|join)\s+{written}", lambda found: f"{found[1]} {table}", query)
    wanted = _letters(missing[2])
    names = {column.name for table in tables for column in table.columns}
    for is_meant in (
        lambda name: _letters(name) == wanted,
        lambda name: name.lower().startswith(f"{missing[2].lower()} "),
        lambda name: name.lower().endswith(f"_{missing[2].lower()}"),
    ):
        meant = sorted(filter(is_meant, names), key=len)
        if meant and all(other in (f"{meant[0]}_text", f"{meant[0]}_bytes") for other in meant[1:]):
            return re.sub(written, _name(meant[0]).replace("\\", "\\\\"), query)
    return query


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
