"""Adding up usage, as the gateway and the store both do."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from agentmem_kv.v1.access_pb2 import HarmSign, UsageRow

KEPT_DAYS = 366
_KEPT_IDS = 3
# Clients name their own tools, so there may be any number.
_KEPT_SIGNS = 200
_COUNTS = [field.name for field in UsageRow.DESCRIPTOR.fields if field.type == field.TYPE_INT64]
_counts_of = attrgetter(*_COUNTS)


def summed(rows: Sequence[UsageRow], *, with_signs: bool = True, **names: str) -> UsageRow:
    """The rows must be in the order of their times."""
    counts: dict[str, Any] = dict(
        zip(_COUNTS, map(sum, zip(*map(_counts_of, rows), strict=True)), strict=False)
    )
    signs: dict[tuple[str, str, str], list[HarmSign]] = defaultdict(list)
    for sign in (sign for row in rows for sign in row.signs) if with_signs else ():
        signs[sign.kind, sign.tool, sign.cause].append(sign)
    merged = (
        HarmSign(
            kind=kind,
            tool=tool,
            cause=cause,
            count=sum(sign.count for sign in own),
            request_ids=[id_ for sign in own[-_KEPT_IDS:] for id_ in sign.request_ids][-_KEPT_IDS:],
        )
        for (kind, tool, cause), own in signs.items()
    )
    counts |= names
    return UsageRow(**counts, signs=sorted(merged, key=lambda sign: -sign.count)[:_KEPT_SIGNS])


def tokens(usage: UsageRow) -> int:
    """Those that count against a daily limit."""
    return usage.prompt_tokens + usage.completion_tokens
