"""Making a fold: plan it, store what it takes out of the prompt, and save it with a node."""

import asyncio
from dataclasses import replace

from agentmem_gateway.assemble.fold.plan import STUB_TOKENS, Plan, Planner
from agentmem_gateway.assemble.fold.stand_ins import make_stand_in, plain_message, texts_to_store
from agentmem_gateway.assemble.fold.transcript import Transcript
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.stored import Fold, Segment, Shown, StandIn
from agentmem_gateway.conversation.tokens import Limits, count_all
from agentmem_gateway.wire.message import Message
from agentmem_kv.errors import Unavailable
from agentmem_kv.references import GAP

_PARALLEL_WRITES = 4
# A deeper fold costs less prefill, because folds are rarer and smaller, but hides more.
TARGET_SHARE = 0.45
# A fold that cannot reach the limit must still save this share of it. Otherwise every request would fold.
_WORTHWHILE_SHARE = 0.25


async def fold(
    conversation: Conversation,
    store: RequestStore,
    limits: Limits,
    limit: int,
    hidden_tokens: int = 0,
    wanted_tokens: int = 0,
) -> Conversation:
    """Folds to well under `limit` tokens, with the hidden rounds. If it can, it leaves `wanted_tokens` free.

    Returns the conversation unchanged if no fold is worthwhile, or if the store is down. Raises
    NotFound if an original is deleted meanwhile.
    """
    if not conversation.nodes:
        return conversation
    limit, target = limit - hidden_tokens - wanted_tokens, int(limit * TARGET_SHARE) - hidden_tokens
    fold_tokens, window, used = limits.fold_tokens or 0, limits.window_tokens, conversation.used_tokens
    plan = await asyncio.to_thread(Planner(conversation, limit, target, fold_tokens).plan)
    makes_it_fit = plan.tokens <= limit or (window is not None and plan.tokens < window <= used)
    if plan.tokens >= used or not (makes_it_fit or used - plan.tokens >= limit * _WORTHWHILE_SHARE):
        return conversation
    try:
        made = await _carry_out(conversation, store, plan, fold_tokens)
    except Unavailable:
        return conversation
    position = _position_to_save_at(conversation, made)
    draft = conversation.draft(position)
    holders = tuple(
        (conversation.nodes[shortened].id, shown.digest)
        for shortened, stand_in in made.stand_ins.items()
        for shown in stand_in.shown
    )
    # If two requests fold here at once, the first one wins.
    draft = replace(
        draft, rendering=replace(draft.rendering, fold=made), expected=draft.rendering, holders=holders
    )
    folded = conversation.with_renderings({position: (await store.save([draft]))[draft.id]})
    return folded if folded.sizes == conversation.sizes else replace(folded, unfolded=conversation)


def _position_to_save_at(conversation: Conversation, made: Fold) -> int:
    """The fold is saved on the earliest new message that can hold it.

    Some clients drop their last message on the next turn, and the fold must survive that. An older
    message will not do, because another branch of the conversation may share it.
    """
    nodes = conversation.nodes
    last = first_new = len(nodes) - 1
    while first_new and nodes[first_new].is_new and nodes[first_new - 1].is_new:
        first_new -= 1
    earlier_folds = (position for position, node in enumerate(nodes) if node.rendering.fold)
    return min(last, max(first_new, made.cut, *(position + 1 for position in made.stand_ins), *earlier_folds))


async def _carry_out(conversation: Conversation, store: RequestStore, plan: Plan, fold_tokens: int) -> Fold:
    earlier = conversation.fold
    stand_ins = {position: kept for position, kept in earlier.stand_ins.items() if position >= plan.cut}
    stand_ins |= plan.moved_views | await _stand_ins(conversation, store, plan.shortened, fold_tokens)
    if plan.cut == earlier.cut:
        return replace(earlier, stand_ins=stand_ins)
    transcript = Transcript(conversation)
    kept, start, text = await asyncio.to_thread(transcript.next_segment, earlier.segments, plan.cut)
    absorbed = [segment.original.digest for segment in earlier.segments[len(kept) :]]
    original = await store.put_original(text, [*absorbed, *_held_originals(conversation, start, plan.cut)])
    segments = (*kept, Segment(original, start, plan.cut, len(text)))
    opening = _kept_messages(conversation, plan)
    opening += await asyncio.to_thread(transcript.outline_round, segments, plan.outline_tokens)
    if conversation.sent[plan.cut].role != "assistant":
        opening.append(_reply_stub(conversation, plan.cut))
    return Fold(plan.cut, opening, await count_all(conversation.counter, opening), segments, stand_ins)


async def _stand_ins(
    conversation: Conversation, store: RequestStore, positions: list[int], fold_tokens: int
) -> dict[int, StandIn]:
    stored: dict[str, Shown] = {}
    slots = asyncio.Semaphore(_PARALLEL_WRITES)

    async def put(text: str) -> None:
        async with slots:
            stored[text] = await store.put_original(text)

    def make_all() -> dict[int, StandIn]:
        return {
            position: stand_in
            for position in positions
            if (stand_in := make_stand_in(conversation, position, stored.__getitem__, fold_tokens))
        }

    await asyncio.gather(*map(put, await asyncio.to_thread(texts_to_store, conversation, positions)))
    return await asyncio.to_thread(make_all)


def _held_originals(conversation: Conversation, start: int, end: int) -> list[str]:
    """The digests of the originals whose text these messages hold."""
    held = [shown for node in conversation.nodes[start:end] for shown in node.rendering.shown]
    for earlier in filter(None, (node.rendering.fold for node in conversation.nodes[start:])):
        for position, stand_in in earlier.stand_ins.items():
            if start <= position < end:
                held += stand_in.shown
    return sorted({shown.digest for shown in held})


def _kept_messages(conversation: Conversation, plan: Plan) -> list[Message]:
    """The messages before the cut that stay, in their order. So the prompt starts as it did before."""
    results: dict[int, list[int]] = {}
    for position in sorted(plan.carried):
        results.setdefault(conversation.origins[position].called_at, []).append(position)
    messages, previous = list[Message](), -1
    for position in sorted([*plan.instructions, *results]):
        if position in results:
            messages.append(_with_calls_of(conversation, position, results[position]))
            messages += [conversation.in_full(result) for result in results[position]]
            previous = results[position][-1]
            continue
        if messages and position > previous + 1:
            messages.append(_reply_stub(conversation, position))
        messages.append(conversation.sent[position])
        previous = position
    return messages


def _with_calls_of(conversation: Conversation, position: int, results: list[int]) -> Message:
    """The assistant's message, with only the calls that these results answer."""
    node, wire = conversation.nodes[position], conversation.wire
    message = plain_message(wire, node)
    indexes = [node.sent.calls.index(conversation.origins[result].call) for result in results]
    return wire.with_calls(message, [message.calls[index] for index in indexes])


def _reply_stub(conversation: Conversation, position: int) -> Message:
    """The start of the reply that stood before this position. Some templates need the roles to alternate."""
    before = conversation.sent[position - 1]
    text = before.text.strip() if before.role == "assistant" else ""
    kept = text[: conversation.counter.fitting_chars(text, STUB_TOKENS - 8)]
    return conversation.wire.make_text(
        "assistant", kept if kept and kept == text else f"{kept} {GAP}".lstrip()
    )
