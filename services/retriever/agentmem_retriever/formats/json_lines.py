"""JSON Lines, also where plain lines of a log lie between the records."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

from agentmem_kv import exact_json
from agentmem_retriever.tables.records import find_tables
from agentmem_retriever.tables.summary import summarise
from agentmem_retriever.units import turns, values
from agentmem_retriever.units.compact import compact_form
from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.failures import SEVERE
from agentmem_retriever.units.identity import Names
from agentmem_retriever.units.literals import read_literal
from agentmem_retriever.units.reports import add_failures
from agentmem_retriever.units.splitting import add_line
from agentmem_retriever.wording import counted

_LAYOUT = replace(values.LAYOUT, neighbour_share=0.1, number_every_line=False)
_OPENING = re.compile(r"""\s*(?:\{\s*["']|\[\s*["{\d-].*\],?\s*$)""")
_SPACE = re.compile(r"[\s,]*")
_LEVEL_KEYS = ("level", "severity", "levelname", "lvl", "status", "result")


def read(source: Source) -> Document | None:
    rows = _concatenated(source.text) or _by_line(source)
    records = [value for _, value in rows if not isinstance(value, str)]
    if len(records) < max(2, len(rows) * 0.3):
        return None
    tables = cache(lambda: find_tables(records, "lines"))
    shape = f"JSON Lines, {counted(len(records), 'record')}"
    if others := len(rows) - len(records):
        shape += f" and {counted(others, 'other line')}"
    document = Document(shape, _LAYOUT, value=lambda: records, tables=tables, summary=summarise(tables()))
    document.notes += tables()[0].assumptions if tables() else []
    if constant := _constant_members(records):
        document.notes.append(f"Every record also has {exact_json.dumps(constant)}")
    walker, names, severe = values.Walker(source, document), Names(records), Counter[str]()
    for number, value in rows:
        first = len(document.units)
        if isinstance(value, str):
            add_line(document, value, number)
            level = value[:200]
        else:
            level = ""
            if isinstance(value, dict):
                level = " ".join(value[key] for key in _LEVEL_KEYS if isinstance(value.get(key), str))
                value = {key: item for key, item in value.items() if key not in constant}
            walker.add_record(value, values.Position(depth=3, line=number), names)
        if len(document.units) > first and (found := SEVERE.search(level)):
            severe[found[0]] += 1
            document.units[first].prior += 1.5 if severe[found[0]] <= 3 else 0.5
    for unit in document.units[-1:]:
        unit.pinned = True
    if walker.turns > len(document.units) // 2:
        document.layout, document.summary = replace(turns.LAYOUT, gap=""), []
    else:
        add_failures(document, records, source.text)
    if not others:
        document.compact = lambda: compact_form(records, source)
    return document


def _by_line(source: Source) -> list[tuple[int, Any]]:
    if source.share(lambda line: not line[:1].isspace() and _OPENING.match(line)) < 0.25:
        return []
    return [(number, _parsed(line)) for number, line in enumerate(source.lines, 1) if line.strip()]


def _parsed(line: str) -> Any:
    if line.lstrip()[:1] not in ("{", "["):
        return line
    try:
        return exact_json.loads(line.rstrip(", "))
    except ValueError:
        literal = read_literal(line) if line.lstrip().startswith("{") else None
        return literal.value if literal and not line[literal.end :].strip(", ") else line


def _concatenated(text: str) -> list[tuple[int, Any]]:
    """Values that follow one another however they are laid out, as `jq` prints them."""
    rows: list[tuple[int, Any]] = []
    start, counted_to, number = len(text) - len(text.lstrip()), 0, 1
    while text[start : start + 1] == "{":
        try:
            value, end = exact_json.DECODER.raw_decode(text, start)
        except ValueError:
            break
        number += text.count("\n", counted_to, start)
        rows.append((number, value))
        space = _SPACE.match(text, end)
        counted_to, start = start, space.end() if space else end
    return rows if start == len(text) else []


def _constant_members(records: list[Any]) -> dict[str, Any]:
    if len(records) < 8 or not all(isinstance(each, dict) for each in records):
        return {}
    constant = {
        key: value
        for key, value in records[0].items()
        if isinstance(value, str) and len(value) < 80 and all(each.get(key) == value for each in records)
    }
    return dict(list(constant.items())[:6]) if len(constant) < len(records[0]) else {}
