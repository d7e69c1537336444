"""The recall tool's definition, and a forgiving reader for the model's calls to it."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any

from agentmem_gateway.messages import Call
from agentmem_kv.references import SCHEME
from agentmem_kv.text import JsonObject, dump_json

NAME = "agentmem_recall"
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
_SELECT = re.compile(r"\s*select\s.+\sfrom\s", re.IGNORECASE | re.DOTALL)


def free_name(tools: list[JsonObject]) -> str:
    """The tool's name, numbered if one of the client's tools has it."""
    taken = {(tool.get("function") or {}).get("name") for tool in tools}
    return NAME if NAME not in taken else next(f"{NAME}_{n}" for n in count(2) if f"{NAME}_{n}" not in taken)


def definition(name: str) -> JsonObject:
    properties = {
        "ref": {"type": "string"},
        **{key: {"type": "string", "description": text} for key, text in _SELECTORS.items()},
        "offset": {"type": "integer"},
    }
    description = (
        f"Read more of a tool result that is shown as an excerpt. Give its {SCHEME} ref and one other"
        " argument. Other tools take a ref in place of the whole result."
    )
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
        # Broken JSON, or a bare string: a reference in it names the original.
        found = re.search(r"[0-9a-fA-F]{12,64}", str(values))
        values = {"ref": found[0]} if found else {"query": str(values or "")}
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


def without_broken_call(message: JsonObject, name: str) -> JsonObject:
    """vLLM returns a call that `max_tokens` cut short as text."""
    text = message.get("content")
    broken = isinstance(text, str) and re.search(
        rf'<tool_call>\s*(?:\{{\s*"name":\s*"|<function=){name}', text
    )
    return message | {"content": broken.string[: broken.start()]} if broken else message
