"""Protobuf messages as JSON. Protobuf's own mapping writes 64-bit numbers as strings, and this does not."""

import base64
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.message import Message

from agentmem_kv.text import JsonObject


def plain(message: Message, *names: str) -> JsonObject:
    """All the message's fields, or only the named ones. An optional field that is not set is left out."""
    return {
        name: [*map(_plain_value, value)] if is_repeated else value if is_plain else _plain_value(value)
        for name, is_repeated, has_presence, is_plain in _fields(message.DESCRIPTOR.full_name)
        if (not names or name in names) and (not has_presence or message.HasField(name))
        for value in [getattr(message, name)]
    }


@cache
def _fields(message: str) -> list[tuple[str, bool, bool, bool]]:
    """Asking a descriptor takes longer than reading the value."""
    return [
        (
            field.name,
            field.is_repeated,
            field.has_presence,
            field.type not in (field.TYPE_MESSAGE, field.TYPE_BYTES),
        )
        for field in descriptor_pool.Default().FindMessageTypeByName(message).fields
    ]


def _plain_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return plain(value) if isinstance(value, Message) else value
