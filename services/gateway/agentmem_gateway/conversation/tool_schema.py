"""Just enough JSON Schema to tell which types a tool wants at a place in its arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentmem_gateway.wire.message import Tool, find_tool
from agentmem_kv.text import JsonObject

_MAX_ALTERNATIVES = 64
_TELL_THE_TYPE = {"type", "properties", "items", "$ref", "anyOf", "oneOf", "allOf"}


@dataclass(frozen=True)
class Schema:
    root: Any
    # The schemas that may apply here, with `$ref` and the combinators already followed.
    alternatives: list[JsonObject]

    @classmethod
    def for_tool(cls, tools: Sequence[Tool], name: str) -> "Schema":
        parameters = find_tool(tools, name).parameters
        return cls(parameters, _flatten(parameters, [parameters]))

    def wants_structure(self) -> bool:
        types = self.types()
        return bool(types & {"object", "array"}) and "string" not in types

    def takes_any_type(self) -> bool:
        return any(not schema.keys() & _TELL_THE_TYPE for schema in self.alternatives)

    def member(self, name: str) -> "Schema":
        found = [
            _get(schema.get("properties"), name) or schema.get("additionalProperties")
            for schema in self.alternatives
        ]
        return Schema(self.root, _flatten(self.root, found))

    def item(self, index: int) -> "Schema":
        found = [
            _get(schema.get("prefixItems"), index) or _get(schema.get("items"), index) or schema.get("items")
            for schema in self.alternatives
        ]
        return Schema(self.root, _flatten(self.root, found))

    def types(self) -> set[str]:
        """Empty if the schema does not say."""
        names: set[str] = set()
        for schema in self.alternatives:
            declared = schema.get("type") or (
                "object" if "properties" in schema else "items" in schema and "array"
            )
            names.update(
                name for name in (declared if isinstance(declared, list) else [declared]) if type(name) is str
            )
        return names


def _flatten(root: Any, schemas: list[Any]) -> list[JsonObject]:
    found: list[JsonObject] = []
    pending = list(schemas)
    # The bound also ends a `$ref` that leads back to itself.
    while pending and len(found) < _MAX_ALTERNATIVES:
        schema = pending.pop()
        if not isinstance(schema, dict):
            continue
        found.append(schema)
        if isinstance(pointer := schema.get("$ref"), str) and pointer.startswith("#"):
            target = root
            for step in pointer.split("/")[1:]:
                target = _get(target, step.replace("~1", "/").replace("~0", "~"))
            pending.append(target)
        for keyword in ("anyOf", "oneOf", "allOf"):
            if isinstance(schema.get(keyword), list):
                pending += schema[keyword]
    return found


def _get(holder: Any, key: str | int) -> Any:
    if isinstance(key, int):
        return holder[key] if isinstance(holder, list) and key < len(holder) else None
    return holder.get(key) if isinstance(holder, dict) else None
