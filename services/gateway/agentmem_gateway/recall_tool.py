"""The recall tool's definition, and a forgiving reader for the model's calls to it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from agentmem_gateway.messages import Call
from agentmem_kv.references import SCHEME
from agentmem_kv.text import JsonObject, dump_json

NAME = "agentmem_recall"
MEMORY_REF = "memory"
_SELECTORS = {
    "sql": "SELECT over table data",
    "path": "JSON Pointer",
    "lines": "120-180, or all",
    "grep": "regex",
    "query": "what to find",
}
_SYNONYMS = {
    "reference": "ref",
    "pointer": "path",
    "line": "lines",
    "range": "lines",
    "pattern": "grep",
    "regex": "grep",
    "question": "query",
    "search": "query",
}
# The digits, then a path or lines however they are attached, or else anything.
_REFERENCE = re.compile(
    r"(?:mem:/*|(?=[0-9a-f]{8}))([0-9a-f]{4,64})(?:#?(/.+)|[#:?](?:lines=)?(L?\d.*)|\W.*)?",
    re.IGNORECASE | re.DOTALL,
)
_MEMBER = re.compile(rf'"(ref|offset|{"|".join(_SELECTORS)})"\s*:\s*("(?:[^"\\]|\\.)*"|\d{{1,15}})')
_SELECT = re.compile(r"\s*select\s.+\sfrom\s", re.IGNORECASE | re.DOTALL)


def free_name(tools: list[JsonObject]) -> str:
    """The tool's name, numbered if one of the client's tools has it."""
    taken = {(tool.get("function") or {}).get("name") for tool in tools}
    return NAME if NAME not in taken else next(f"{NAME}_{n}" for n in count(2) if f"{NAME}_{n}" not in taken)


def definition(name: str, *, with_memory: bool = False) -> JsonObject:
    properties = {
        "ref": {"type": "string"},
        **{key: {"type": "string", "description": text} for key, text in _SELECTORS.items()},
        "offset": {"type": "integer"},
    }
    description = (
        f"Read more of a tool result that is shown as an excerpt. Give its {SCHEME} ref and one other"
        " argument. Other tools take a ref in place of the whole result."
    ) + with_memory * f' To search earlier conversations, give the ref "{MEMORY_REF}" and a query.'
    parameters = {"type": "object", "properties": properties, "required": ["ref"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


@dataclass(frozen=True)
class RecallArguments:
    # Without its scheme. May be empty, cut short, or no reference at all.
    ref: str
    selectors: dict[str, str]
    offset: int


def read_arguments(call: Call) -> RecallArguments:
    values = call.values
    if not isinstance(values, dict):
        values = _salvaged(str(values)) or {"query": str(values or "")}
    elif isinstance(inner := values.get("properties") or values.get("arguments"), dict):
        values = inner  # The model has copied the shape of the schema, or of the call.
    given = {_SYNONYMS.get(key.lower(), key.lower()): _as_text(value) for key, value in values.items()}
    ref, fragment = given.get("ref", "").strip(" <>[]\"'`"), ""
    if found := _REFERENCE.fullmatch(ref):
        ref, fragment = found[1], found[2] or found[3] or ""
    selectors = {key: given[key] for key in _SELECTORS if given.get(key, "").strip()}
    if fragment:
        selectors.setdefault("path" if fragment.startswith("/") else "lines", fragment)
    if _SELECT.match(selectors.get("query", "")):
        selectors.setdefault("sql", selectors["query"])
    offset = re.fullmatch(r"\s*(\d{1,15})(\.0*)?\s*", given.get("offset", ""))
    return RecallArguments(ref.lower(), selectors, int(offset[1]) if offset else 0)


def _as_text(value: Any) -> str:
    if value is None or value == [] or value == {}:
        return ""
    return value if isinstance(value, str) else dump_json(value)


def with_salvaged_call(message: JsonObject, name: str) -> JsonObject:
    """vLLM returns a call that is cut short, or is not valid JSON, as text. This makes it a call again."""
    text = message.get("content")
    if not isinstance(text, str) or message.get("tool_calls"):
        return message
    found = re.search(rf'<tool_call>\s*\[?(?:\{{\s*"name":\s*"|<function=){name}\b', text)
    if not found:
        return message
    arguments = json.dumps(_salvaged(text[found.end() :]), ensure_ascii=False)
    return message | {"content": text[: found.start()], "tool_calls": [Call("", name, arguments).as_json()]}


def _salvaged(text: str) -> JsonObject:
    """The arguments that can still be read in broken JSON, at whatever depth they stand."""
    values: JsonObject = {}
    for key, spelling in _MEMBER.findall(text):
        with suppress(ValueError):
            values.setdefault(key, json.loads(spelling, strict=False))
    if found := re.search(r"[0-9a-fA-F]{12,64}", text):
        values.setdefault("ref", found[0])
    return values
