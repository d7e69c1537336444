"""What one request has used."""

import re
from collections.abc import Sequence

from agentmem_gateway.access import harm
from agentmem_gateway.engines.asks import BYTES_PER_TOKEN
from agentmem_gateway.reply.engine_calls import Round
from agentmem_gateway.reply.record import CLIENT_LEFT, Record, Result
from agentmem_kv.v1.access_pb2 import UsageRow

# Inside a string, a quote has a backslash before it, so the text of a reply cannot match.
_COUNT = re.compile(rb'"((?:prompt|completion|input|output|cached|cache_read_input)_tokens)": ?(\d{1,12})')
_LONGEST_MATCH = 48


def of_result(record: Record, result: Result) -> UsageRow:
    """Where the engine gave no count, as when a client leaves in mid-reply, the gateway's own stands in."""
    rounds = [
        each
        for each in result.rounds
        if not each.is_refused and (each.is_answered or each.has_begun or record.status == CLIENT_LEFT)
    ]
    if not rounds:
        return UsageRow()
    own_count = result.first_tokens_after or 0
    saved, kept = _saved_prefill(result, rounds), _kept_prefill(result, rounds[0])
    return UsageRow(
        owner=result.owner,
        model=result.model,
        client=result.client,
        requests=1,
        prompt_tokens=sum(own_count if each.prompt_tokens is None else each.prompt_tokens for each in rounds),
        cached_tokens=sum(each.cached_tokens or 0 for each in rounds),
        completion_tokens=sum(each.completion_tokens or 0 for each in rounds),
        held_ms=result.held_ms,
        tokens_before=result.tokens_before or 0,
        tokens_after=result.tokens_after or 0,
        prefill_tokens=sum(each.uncached_tokens or 0 for each in rounds),
        requests_without_cached_count=int(any(each.uncached_tokens is None for each in rounds)),
        saved_prefill_tokens=saved,
        saved_gpu_ms=round(1000 * saved * result.grant.prefill_s),
        kept_prefill_tokens=kept,
        kept_gpu_ms=round(1000 * kept * result.grant.prefill_s),
        hidden_rounds=len(rounds) - 1,
        hidden_prefill_tokens=sum(each.uncached_tokens or 0 for each in rounds[1:]),
        hidden_ms=round(sum(each.duration_ms for each in rounds[:-1])),
        folds=int(any(each.unfolded for each in result.conversations)),
        signs=harm.signs_of(record.id, result),
    )


def _saved_prefill(result: Result, rounds: Sequence[Round]) -> int:
    """The client's own prompt would have cost its new messages, and the same share of its older ones."""
    if not result.conversations:
        return 0
    conversation = result.conversations[0]
    nodes, before, after = conversation.nodes, result.tokens_before or 0, result.first_tokens_after or 0
    new = [node.rendering for node in nodes[max(conversation.last_reply, 0) :]]
    new_before = sum(each.tokens_before for each in new)
    # A reply's hidden rounds were computed when they were made.
    new_after = sum(each.tokens_before if each.own.role == "assistant" else each.tokens_after for each in new)
    spent, later = rounds[0].uncached_tokens, sum(each.uncached_tokens or 0 for each in rounds[1:])
    if conversation.unfolded:  # It was the gateway that broke the prefix.
        return new_before - (after if spent is None else spent) - later
    lost_share = min(max((spent or 0) - new_after, 0) / max(after - new_after, 1), 1)
    saved = new_before - new_after
    return round(saved + lost_share * (before - after - saved)) - later


def _kept_prefill(result: Result, first: Round) -> int:
    """The head stays cached in any crowd."""
    head_tokens = result.conversations[0].head.used_tokens if result.conversations else 0
    return max((first.cached_tokens or 0) - head_tokens, 0) if result.grant.is_crowded else 0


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

        prompt = count(b"prompt", b"input", b"cache_read_input") or self._request_bytes // BYTES_PER_TOKEN
        cached, is_told = (
            count(b"cached", b"cache_read_input"),
            any(b"cache" in name for name in self._counts),
        )
        return UsageRow(
            requests=1,
            prompt_tokens=prompt,
            cached_tokens=cached,
            prefill_tokens=max(prompt - cached, 0) if is_told else 0,
            requests_without_cached_count=int(not is_told),
            completion_tokens=count(b"completion", b"output"),
        )
