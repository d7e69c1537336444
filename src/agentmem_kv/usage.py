"""Adding up usage, as the gateway and the store both do."""

from agentmem_kv.v1.access_pb2 import UsageRow

KEPT_DAYS = 366


def add(total: UsageRow, more: UsageRow) -> None:
    """The names of `total` stay as they are."""
    for field, value in more.ListFields():
        if isinstance(value, int):
            setattr(total, field.name, getattr(total, field.name) + value)


def tokens(usage: UsageRow) -> int:
    """Those that count against a daily limit."""
    return usage.prompt_tokens + usage.completion_tokens
