"""Node ids. A message's id hashes its parent's, so a conversation needs no session id.

These hashes are part of the stored format: if one changes, every stored conversation is
rendered anew and loses its hidden rounds.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.messages import calls_of, media_of, text_of, without_thinking
from agentmem_kv.text import JsonObject, dump_json, encode


@dataclass(frozen=True)
class Chain:
    root_id: bytes
    ids: list[bytes]
    # Each message's hash without its ancestors'. These are not stored.
    prints: list[int]


def derive(parent: bytes, *fields: object) -> bytes:
    return hashlib.sha256(parent + dump_json(fields, sort_keys=True).encode()).digest()


def node_id(parent: bytes, message: JsonObject) -> bytes:
    return link(parent, [message]).ids[0]


def link(root_id: bytes, messages: Sequence[JsonObject]) -> Chain:
    essences, ids = [_essence(each) for each in messages], [root_id]
    for each in essences:
        ids.append(hashlib.sha256(ids[-1] + each).digest())
    return Chain(root_id, ids[1:], [hash(each) for each in essences])


def _essence(message: JsonObject) -> bytes:
    """Ignores what clients change when they echo a reply, and fields that the gateway does not know."""
    role, text = message["role"], text_of(message)
    if role == "assistant":
        text = without_thinking(message).strip()
    fields = (
        role,
        hashlib.sha256(encode(text)).hexdigest(),
        # Where an image stands among the text matters, so such content counts whole.
        message["content"] if media_of(message) else None,
        message.get("name") if role != "assistant" else None,
        message.get("tool_call_id") or "",
        [(call.id, call.signature) for call in calls_of(message)],
    )
    return dump_json(fields, sort_keys=True).encode()
