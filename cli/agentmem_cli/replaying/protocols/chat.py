"""Small parts of chat's JSON."""

from typing import Any

from agentmem_kv.text import JsonObject


def text_of(content: Any) -> str:
    return (
        content or ""
        if not isinstance(content, list)
        else "\n".join(part.get("text", "") for part in content)
    )


def call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def others(body: JsonObject, *names: str) -> JsonObject:
    return {key: value for key, value in body.items() if key not in names}
