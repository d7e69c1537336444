"""What one request has used."""

import re

from agentmem_gateway.reply.record import Result
from agentmem_kv.v1.access_pb2 import UsageRow

_CLIENT_LEFT = 499
_BYTES_PER_TOKEN = 4
# Inside a string, a quote has a backslash before it, so the text of a reply cannot match.
_COUNT = re.compile(rb'"((?:prompt|completion|input|output|cached|cache_read_input)_tokens)": ?(\d{1,12})')
_LONGEST_MATCH = 48


def of_result(result: Result, status: int) -> UsageRow:
    """Where the engine gave no count, as when a client leaves in mid-reply, the gateway's own stands in."""
    rounds = [
        each
        for each in result.rounds
        if not each.is_refused and (each.is_answered or each.has_begun or status == _CLIENT_LEFT)
    ]
    own_count = result.first_tokens_after or 0
    return UsageRow(
        owner=result.owner,
        model=result.model,
        client=result.client,
        requests=1 if rounds else 0,
        prompt_tokens=sum(own_count if each.prompt_tokens is None else each.prompt_tokens for each in rounds),
        cached_tokens=sum(each.cached_tokens or 0 for each in rounds),
        completion_tokens=sum(each.completion_tokens or 0 for each in rounds),
        held_ms=result.held_ms,
    )


class Passing:
    """Finds the counts in an answer that only passes through, whatever its protocol, without keeping it."""

    def __init__(self, request_bytes: int) -> None:
        self._request_bytes, self._counts, self._tail = request_bytes, dict[bytes, int](), b""

    def read(self, piece: bytes) -> None:
        text = self._tail + piece
        for name, digits in _COUNT.findall(text):
            self._counts[name] = max(self._counts.get(name, 0), int(digits))
        self._tail = text[-_LONGEST_MATCH:]

    def usage(self) -> UsageRow:
        def count(*names: bytes) -> int:
            return sum(self._counts.get(name + b"_tokens", 0) for name in names)

        return UsageRow(
            requests=1,
            prompt_tokens=count(b"prompt", b"input", b"cache_read_input")
            or self._request_bytes // _BYTES_PER_TOKEN,
            cached_tokens=count(b"cached", b"cache_read_input"),
            completion_tokens=count(b"completion", b"output"),
        )
