"""One order for tools, and for the keys of their definitions."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from agentmem_kv.text import JsonObject, dump_json

# The JSON Schema keywords whose keys are names that the user chose, each mapped to a schema.
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})


def canonical_tools(tools: Iterable[tuple[str, str]], leading_keys: Sequence[str]) -> list[str]:
    """Takes each tool's name and its definition as JSON. Returns the definitions, sorted by name."""
    ordered = (
        (name, dump_json(_ordered(json.loads(definition), leading_keys))) for name, definition in tools
    )
    return [definition for _, definition in sorted(ordered)]


def _ordered(value: Any, leading_keys: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_ordered(item, leading_keys) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key in _keys(value, first=leading_keys):
        member = value[key]
        if key in _SCHEMA_MAPS and isinstance(member, dict):
            # Property order steers constrained decoding, so it follows the author's `required`.
            required = value.get("required") if key == "properties" else None
            first = required if isinstance(required, list) else ()
            result[key] = {name: _ordered(member[name], leading_keys) for name in _keys(member, first=first)}
        else:
            result[key] = _ordered(member, leading_keys)
    return result


def _keys(members: JsonObject, first: Sequence[Any]) -> list[str]:
    leading = [key for key in first if isinstance(key, str) and key in members]
    return list(dict.fromkeys([*leading, *sorted(members)]))
