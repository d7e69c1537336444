"""One order for tools, and for the keys of their definitions."""

from collections.abc import Sequence
from typing import Any

from agentmem_kv.text import JsonObject, dump_json

# The order in which models met these keys in training. All other keys follow by name.
_LEADING_KEYS = ("type", "function", "name", "description", "parameters", "properties", "required")
# Keywords whose keys are names that the user chose, each mapped to a schema.
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})


def canonical_tools(tools: list[JsonObject]) -> list[JsonObject]:
    ordered = [_ordered(tool) for tool in tools]
    return sorted(ordered, key=lambda tool: (_name(tool), dump_json(tool)))


def _name(tool: JsonObject) -> str:
    function = tool.get("function")
    return str(function.get("name", "")) if isinstance(function, dict) else ""


def _ordered(value: Any) -> Any:
    if isinstance(value, list):
        return [_ordered(item) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key in _keys(value, first=_LEADING_KEYS):
        member = value[key]
        if key in _SCHEMA_MAPS and isinstance(member, dict):
            # Property order steers constrained decoding, so it follows the author's `required`.
            required = value.get("required") if key == "properties" else None
            first = required if isinstance(required, list) else ()
            result[key] = {name: _ordered(member[name]) for name in _keys(member, first=first)}
        else:
            result[key] = _ordered(member)
    return result


def _keys(members: JsonObject, first: Sequence[Any]) -> list[str]:
    leading = [key for key in first if isinstance(key, str) and key in members]
    return list(dict.fromkeys([*leading, *sorted(members)]))
