"""YAML: shown as its own numbered lines, and addressed as a tree of values."""

import re
from functools import cache
from typing import Any

import yaml

from agentmem_kv.exact_json import Number
from agentmem_kv.text import valid
from agentmem_retriever.tables.records import find_tables
from agentmem_retriever.tables.summary import summarise
from agentmem_retriever.tables.table import is_naming
from agentmem_retriever.units.document import NONE, Document, Layout, Source
from agentmem_retriever.units.outline import add_outline
from agentmem_retriever.units.splitting import indentation
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(gap="", context_depth=5, neighbour_share=0.05, overview_share=0.7)
_ENTRY = re.compile(r"""\s*(?:- +)*(["']?[\w$./@-][\w$./@ {}:-]{0,80}?["']?):(?:\s|$)""")
_OTHER = re.compile(r"\s*(?:- |#|---$)")
_FLOW = re.compile(r"\s*(?:&\S+ )?(?:\[.*\]|\{.*\})\s*")
_BLOCK_SCALAR = re.compile(r"[:-] +[|>][+-]?\s*$")
_NOT_YAML = re.compile(
    r"\s*(?:def|class|if|elif|for|while|with|try|except|else|case)\b(?:.*[ (].*)?:$|.*;$|\d+[-/:]\d"
)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_SUMMARY_CHARS = 200_000
_MAX_DEPTH = 100
_NODES_PER_CHAR = 2
_BROKEN_END_LINES = 3


def read(source: Source) -> Document | None:
    if not _is_yaml(source):
        return None
    value = cache(lambda: _load("\n".join(map(_as_meant, source.lines))))
    document = Document(f"YAML, {counted(len(source.lines), 'line')}", _LAYOUT)
    document.value, document.tables = value, cache(lambda: find_tables(value()))
    add_outline(document, source.lines, _depth)
    for index, unit in enumerate(document.units):
        parent = document.units[unit.parent] if unit.parent != NONE else None
        if parent is None:
            unit.prior = 0.5
        elif parent.companion == NONE and parent.text.lstrip().startswith("- ") and _names(unit.text):
            parent.companion = NONE if _names(parent.text) else index
    keys = [
        found[1] for unit in document.units if (found := _ENTRY.match(unit.text)) and unit.text[0] not in " -"
    ]
    if keys:
        document.summary.append(listed("Top-level keys", list(dict.fromkeys(keys)), 200))
    if len(source.text) <= _SUMMARY_CHARS:
        document.summary += summarise(document.tables())
    return document


def _is_yaml(source: Source) -> bool:
    entries = others = strays = nested = 0
    scalar_depth = None
    for line in (line[:400] for line in source.lines[:400] if line.strip()):
        if scalar_depth is not None and indentation(line) > scalar_depth:
            continue
        scalar_depth = indentation(line) if _BLOCK_SCALAR.search(line) else None
        if (entry := _ENTRY.match(line)) and not _NOT_YAML.match(line):
            if line[entry.end() :].strip()[:1] not in ("", "&", "#", "!"):
                scalar_depth = entry.start(1)  # Deeper lines go on with its value.
            entries += 1
            nested += line[0] in " -" or bool(_FLOW.fullmatch(line, entry.end()))
        elif _OTHER.match(line):
            others += 1
        else:
            strays += 1 if line[0] == " " else 3
    return entries >= 5 and nested >= 2 and entries > strays and entries * 4 > others


def _as_meant(line: str) -> str:
    """Undoes what pasting does to YAML: a Markdown fence, tabs for indentation, no-break spaces."""
    if line.startswith("```"):
        return ""
    line = line.replace(":\u00a0", ": ")
    return " " * (indentation(line) // 2) + line.lstrip() if line.startswith("\t") else line


def _depth(line: str) -> int:
    # A list may stand at the indentation of its key.
    return indentation(line) * 2 + line.lstrip().startswith("- ")


def _names(line: str) -> bool:
    found = _ENTRY.match(line)
    return found is not None and (is_naming(found[1]) or found[1] == "id")


def _load(text: str) -> Any:
    """Builds values from the parser's events: no tag is obeyed, and aliases cannot blow up the size.

    Of YAML that is cut short, what comes before the cut is kept. Several documents become a list.
    """
    documents: list[Any] = []
    # For each open collection: itself, a key that waits for its value, its anchor, the nodes before it.
    stack: list[list[Any]] = [[documents, None, None, 0]]
    anchors: dict[str | None, tuple[Any, int]] = {}
    nodes = 0
    try:
        for event in yaml.parse(valid(text), yaml.CBaseLoader):
            value: Any
            if isinstance(event, yaml.CollectionEndEvent):
                value, _, anchor, before = stack.pop()
                anchors[anchor] = value, nodes - before
                continue
            if isinstance(event, yaml.AliasEvent):
                value, size = anchors.get(event.anchor, (None, 0))
                if nodes + size > len(text) * _NODES_PER_CHAR:
                    value, size = f"*{event.anchor}", 0
                nodes += size
            elif isinstance(event, yaml.ScalarEvent):
                value = event.value
                if not event.style and not (isinstance(stack[-1][0], dict) and stack[-1][1] is None):
                    value = Number(value) if _NUMBER.fullmatch(value) else _CONSTANTS.get(value, value)
                anchors[event.anchor] = value, len(event.value) // 8
            elif isinstance(event, yaml.CollectionStartEvent):
                value = {} if isinstance(event, yaml.MappingStartEvent) else []
            else:
                continue
            nodes += 1
            _attach(stack[-1], value)
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([value, None, event.anchor, nodes])
                if len(stack) > _MAX_DEPTH:
                    break
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None or mark.line < text.count("\n") - _BROKEN_END_LINES:
            return None  # Part of the records would give wrong counts.
    documents = [each for each in documents if each is not None]
    return documents[0] if len(documents) == 1 else documents


def _attach(frame: list[Any], value: Any) -> None:
    holder, key = frame[:2]
    if isinstance(holder, list):
        holder.append(value)
    elif key is None:
        frame[1] = str(value) if isinstance(value, str) else "?"
    else:
        frame[1] = None
        if key == "<<" and isinstance(value, dict) and value:
            holder.update(value | holder)
        else:
            holder[key] = value
