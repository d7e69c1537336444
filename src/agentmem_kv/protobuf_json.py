"""Protobuf messages as JSON. Protobuf's own mapping writes 64-bit numbers as strings, and this does not."""

import base64
from typing import Any

from google.protobuf.message import Message

from agentmem_kv.text import JsonObject


def plain(message: Message, *names: str) -> JsonObject:
    """All the message's fields, or only the named ones. An optional field that is not set is left out."""
    return {
        field.name: [*map(_plain_value, value)] if field.is_repeated else _plain_value(value)
        for field in message.DESCRIPTOR.fields
        if (not names or field.name in names) and (not field.has_presence or message.HasField(field.name))
        for value in [getattr(message, field.name)]
    }


def _plain_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return plain(value) if isinstance(value, Message) else value
