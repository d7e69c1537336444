"""One spelling for a system prompt."""

import unicodedata
from typing import Any

from agentmem_kv.text import JsonObject


def canonical_message(message: JsonObject) -> JsonObject:
    rest = {key: message[key] for key in sorted(message) if key not in ("role", "content")}
    return {"role": message["role"], "content": _content(message.get("content")), **rest}


def canonical_text(text: str) -> str:
    lines = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join(line.rstrip(" \t") for line in lines).rstrip("\n")


def _content(content: Any) -> Any:
    if isinstance(content, str):
        return canonical_text(content)
    if not isinstance(content, list):
        return content
    if all(part.keys() == {"type", "text"} and part["type"] == "text" for part in content):
        # vLLM joins text parts with a line feed too.
        return canonical_text("\n".join(part["text"] for part in content))
    return [
        {
            key: canonical_text(part[key]) if key == part.get("type") == "text" else part[key]
            for key in sorted(part)
        }
        for part in content
    ]
