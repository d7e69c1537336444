"""The identity of a message in the Messages and Responses protocols. These bytes are stored format."""

import hashlib
from collections.abc import Sequence

from agentmem_gateway.wire.message import Call, Message
from agentmem_kv.text import dump_json, encode

# An engine's own ids are random, and at least this long.
_UNIQUE_ID_CHARS = 16


def identity_of(message: Message, others: Sequence[object]) -> bytes:
    """`others` is what else the protocol holds to be part of the message, such as its images."""
    # Clients join, split and trim the pieces of a reply's text.
    text = "".join(message.text_without_thinking.split()) if message.role == "assistant" else message.text
    fields = (
        message.role,
        hashlib.sha256(encode(text)).hexdigest(),
        others,
        message.call_id,
        [_call_identity(call) for call in message.calls],
    )
    return dump_json(fields, sort_keys=True).encode()


def _call_identity(call: Call) -> list[object]:
    """Clients rewrite the arguments that they echo. A unique id is enough. Else defaults do not count."""
    if len(call.id) >= _UNIQUE_ID_CHARS:
        return [call.id, call.name]
    values = call.values
    if isinstance(values, dict):
        values = {name: value for name, value in values.items() if value is not False and value is not None}
    return [call.id, call.name, values]
