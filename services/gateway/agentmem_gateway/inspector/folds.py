"""What a fold took out of the prompt, and what the engine then had to compute."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS, count_tokens
from agentmem_gateway.inspector.labels import label_of
from agentmem_gateway.reply.record import Result
from agentmem_gateway.wire.message import Message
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
    computed = [result.rounds[index].uncached_tokens for index in result.folded_rounds]
    measured = [tokens for tokens in computed if tokens is not None]
    stored = sum(not now[position] for position in changed)
    return FoldReport(
        first_message=after.head.length + changed[0],
        stored=stored,
        shortened=len(changed) - stored,
        removed_tokens=before.used_tokens - after.used_tokens,
        cost_tokens=sum(measured) if measured else _changed_tokens(before, after, changed[0]),
        is_measured=bool(measured),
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


def place_opening(opening: Sequence[Message], folded: Sequence[Message]) -> list[int | None]:
    """For each message of a fold's opening: which of the folded messages it keeps, if it keeps one."""
    places, start = list[int | None](), 0
    for kept in opening:
        found = next((index for index in range(start, len(folded)) if _keeps(kept, folded[index])), None)
        places.append(found)
        start = start if found is None else found + 1
    return places


def _keeps(kept: Message, message: Message) -> bool:
    """A reply may be kept with only some of its calls."""
    if kept.calls:
        return {(call.id, call.name) for call in kept.calls} <= {
            (call.id, call.name) for call in message.calls
        }
    return (kept.role, kept.call_id, kept.text) == (message.role, message.call_id, message.text)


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
    same = next((index for index, (old, new) in pairs if not _keeps(new, old)), len(earlier))
    rest = after.fold.opening[same:]
    return count_tokens(after.counter, rest, ()) + TEMPLATE_TOKENS * len(rest) + sum(after.sizes[1:])
