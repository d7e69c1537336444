"""Node ids. A message's id hashes its parent's, so a conversation needs no session id.

These hashes are part of the stored format: if one changes, every stored conversation is
rendered anew and loses its hidden rounds.
"""

import hashlib
import re
from collections.abc import Sequence

from agentmem_gateway.messages import calls_of, media_of, text_of
from agentmem_kv.text import JsonObject, dump_json, encode

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


def derive(parent: bytes, *fields: object) -> bytes:
    return hashlib.sha256(parent + dump_json(fields, sort_keys=True).encode()).digest()


def node_id(parent: bytes, message: JsonObject) -> bytes:
    """Ignores what clients change when they echo a reply, and fields that the gateway does not know."""
    role, text = message["role"], text_of(message)
    if role == "assistant":
        text = _THINKING.sub("", text_of(message, "")).strip()
    return derive(
        parent,
        role,
        hashlib.sha256(encode(text)).hexdigest(),
        # Where an image stands among the text matters, so such content counts whole.
        message["content"] if media_of(message) else None,
        message.get("name") if role != "assistant" else None,
        message.get("tool_call_id") or "",
        [(call.id, call.signature) for call in calls_of(message)],
    )


def node_ids(root: bytes, messages: Sequence[JsonObject]) -> list[bytes]:
    ids = [root]
    for message in messages:
        ids.append(node_id(ids[-1], message))
    return ids[1:]
