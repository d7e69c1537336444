"""What a fold took out of the prompt, and what the engine then had to compute."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.tokens import count_chars
from agentmem_gateway.inspector.labels import label_of
from agentmem_gateway.reply.engine_calls import Round
from agentmem_gateway.reply.record import Result
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.reply import total
from agentmem_kv.text import JsonObject

_LISTED = 30


@dataclass(frozen=True)
class FoldReport:
    # The first of the client's messages that it changed.
    first_message: int
    # How many messages went into a segment, and how many gave way to a shorter one.
    stored: int
    shortened: int
    removed_tokens: int
    # The prompt from the first change on. It is the engine's count of what was not cached, if it gave one.
    cost_tokens: int
    is_measured: bool
    # The largest of those messages. Only this quotes the prompt.
    left: Sequence[JsonObject]


def report_fold(result: Result) -> FoldReport | None:
    """If the request made several folds, they are reported as one."""
    if not result.conversations or not (before := (after := result.conversations[-1]).unfolded):
        return None
    while before.unfolded:
        before = before.unfolded
    was, now = _message_sizes(before), _message_sizes(after)
    changed = [position for position in range(len(now)) if now[position] != was[position]] or [0]
    largest = sorted(changed, key=lambda position: now[position] - was[position])[:_LISTED]
    stored = sum(not now[position] for position in changed)
    return FoldReport(
        first_message=after.head.length + changed[0],
        stored=stored,
        shortened=len(changed) - stored,
        removed_tokens=before.used_tokens - after.used_tokens,
        cost_tokens=_changed_tokens(before, after, changed[0]),
        is_measured=False,
        left=[
            {
                "message": after.head.length + position,
                "label": label_of(after, position),
                "tokens": was[position],
                "tokens_left": now[position],
            }
            for position in sorted(largest)
        ],
    )


def paying_rounds(result: Result, folded_rounds: Iterable[int]) -> list[Round]:
    """For each fold, the first round that the engine answered from then on."""
    answered = [index for index, round_ in enumerate(result.rounds) if not round_.is_refused]
    paying = {next((index for index in answered if index >= folded), None) for folded in folded_rounds}
    return [result.rounds[index] for index in paying if index is not None]


def measured(fold: FoldReport, rounds: Sequence[Round]) -> FoldReport:
    cost_tokens = total(rounds, "uncached_tokens")
    return fold if cost_tokens is None else replace(fold, cost_tokens=cost_tokens, is_measured=True)


def place_opening(opening: Sequence[Message], folded: Sequence[Message]) -> list[int | None]:
    """For each message of a fold's opening: which of the folded messages it keeps, if it keeps one."""
    holders = defaultdict[Hashable, list[int]](list)
    for index, message in enumerate(folded):
        for mark in _marks(message):
            holders[mark].append(index)
    places, start = list[int | None](), 0
    for kept in opening:
        later = (indexes := holders[_marks(kept)[0]])[bisect_left(indexes, start) :]
        places.append(later[0] if later else None)
        start = later[0] + 1 if later else start
    return places


def _marks(message: Message) -> list[Hashable]:
    """A reply may be kept with only some of its calls, so each call marks it."""
    calls: list[Hashable] = [(call.id, call.name, call.arguments) for call in message.calls]
    return calls or [(message.role, message.call_id, message.text)]


def _message_sizes(conversation: Conversation) -> list[int]:
    """Each message's tokens in the prompt, or 0 if it is only in a segment."""
    fold, nodes = conversation.fold, conversation.nodes
    kept = set(place_opening(fold.opening, conversation.sent[: fold.cut]))
    sizes = [max(1, node.rendering.tokens_after) for node in nodes]
    for position in set(range(fold.cut)) - kept:
        sizes[position] = 0
    for position, stand_in in fold.stand_ins.items():
        sizes[position] = stand_in.tokens
    return sizes


def _changed_tokens(before: Conversation, after: Conversation, first_position: int) -> int:
    if after.fold.cut == before.fold.cut:
        return sum(after.sizes[first_position:])
    earlier = [*before.fold.opening, *after.sent[before.fold.cut : first_position]]
    pairs = enumerate(zip(earlier, after.fold.opening, strict=False))
    same = next((index for index, (old, new) in pairs if _marks(new) != _marks(old)), len(earlier))
    chars = [count_chars([message]) + 1 for message in after.fold.opening]
    return after.sizes[0] * sum(chars[same:]) // max(sum(chars), 1) + sum(after.sizes[1:])
