"""Making a fold: plan it, store what it takes out of the prompt, and freeze it."""

import asyncio
from dataclasses import replace
from itertools import pairwise, takewhile

from agentmem_gateway import store as store_client
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.fold import Fold, Segment, StandIn
from agentmem_gateway.fold_plan import PARTING_TOKENS, Plan, Planner
from agentmem_gateway.messages import text_of
from agentmem_gateway.segments import Transcript
from agentmem_gateway.shown import Shown
from agentmem_gateway.shrinking import shrink
from agentmem_gateway.store import Store
from agentmem_kv.errors import Unavailable
from agentmem_kv.references import GAP
from agentmem_kv.text import JsonObject

_PARALLEL_WRITES = 4
# A fold that cannot reach its limit must gain this share of it, or each request would make one.
_WORTHWHILE_SHARE = 0.25


async def fold(conversation: Conversation, store: Store, limit: int, target: int) -> bool:
    """Folds towards `target` tokens, keeping within `limit` if that can be done. False if it made no fold.

    Raises NotFound if an original is deleted meanwhile.
    """
    if not conversation.sent:
        return False
    plan = await asyncio.to_thread(Planner(conversation, limit, target).plan)
    used, window = conversation.used_tokens(), conversation.setup.model.window_tokens
    needed = plan.tokens <= limit or (window is not None and plan.tokens < window <= used)
    if plan.tokens >= used or not (needed or used - plan.tokens >= limit * _WORTHWHILE_SHARE):
        return False
    try:
        made = await _carry_out(conversation, store, plan)
    except Unavailable:
        conversation.setup.caller.degraded.add(store_client.PART)
        return False
    before, anchor = conversation.sizes(), _anchor(conversation, made)
    draft = conversation.draft(anchor)
    holders = tuple(
        (conversation.ids[at], each.digest) for at, one in made.stand_ins.items() for each in one.shown
    )
    # Of two requests that fold here at once, the first wins.
    draft = replace(
        draft, rendering=replace(draft.rendering, fold=made), replaces=draft.rendering, holders=holders
    )
    conversation.renderings[anchor] = (await store.freeze(conversation.setup.caller, [draft]))[draft.id]
    changed = [
        at for at, (old, new) in enumerate(zip(before, conversation.sizes(), strict=True)) if old != new
    ]
    conversation.folded_from = min(changed, default=conversation.folded_from)
    return bool(changed)


def _anchor(conversation: Conversation, made: Fold) -> int:
    """The node to freeze it with: the earliest that will do, of those that no other branch can share.

    Many clients add a reminder to their last messages, and leave it out the next time.
    """
    last, new = len(conversation.sent) - 1, set(conversation.new)
    unshared = min(takewhile(new.__contains__, range(last, -1, -1)), default=last)
    earlier = (at for at, each in enumerate(conversation.renderings) if each.fold)
    return min(last, max(unshared, made.cut, *(at + 1 for at in made.stand_ins), *earlier))


async def _carry_out(conversation: Conversation, store: Store, plan: Plan) -> Fold:
    earlier = conversation.fold
    stand_ins = {at: each for at, each in earlier.stand_ins.items() if at >= plan.cut}
    stand_ins |= plan.moved | await _stand_ins(conversation, store, plan.shrunk)
    if plan.cut == earlier.cut:
        return replace(earlier, stand_ins=stand_ins)
    transcript = Transcript(conversation)
    kept, start, text = await asyncio.to_thread(transcript.next_segment, earlier.segments, plan.cut)
    absorbed = [each.original.digest for each in earlier.segments[len(kept) :]]
    original = await store.put_original(
        conversation.setup.caller, text, [*absorbed, *_originals(conversation, start, plan.cut)]
    )
    segments = (*kept, Segment(original, start, plan.cut, len(text)))
    opening = _instructions(conversation, plan.instructions)
    opening += await asyncio.to_thread(transcript.exchange, segments, plan.outline_tokens)
    if conversation.sent[plan.cut]["role"] != "assistant":
        opening.append(_parting(conversation, plan.cut))
    (tokens,) = await conversation.setup.count_each([opening])
    return Fold(plan.cut, opening, tokens, segments, stand_ins)


async def _stand_ins(conversation: Conversation, store: Store, positions: list[int]) -> dict[int, StandIn]:
    """A reference is known only once its text is stored, so the messages are shrunk twice."""
    stored: dict[str, Shown] = {}
    slots = asyncio.Semaphore(_PARALLEL_WRITES)

    def shrink_all() -> dict[int, StandIn]:
        made = {
            at: shrink(conversation, at, lambda text: stored.setdefault(text, Shown("", "")))
            for at in positions
        }
        return {at: each for at, each in made.items() if each}

    async def put(text: str) -> None:
        async with slots:
            stored[text] = await store.put_original(conversation.setup.caller, text)

    await asyncio.to_thread(shrink_all)
    await asyncio.gather(*map(put, list(stored)))
    return await asyncio.to_thread(shrink_all)


def _originals(conversation: Conversation, start: int, end: int) -> list[str]:
    """All that has a reference of its own and whose text these messages hold."""
    shown = [each for rendering in conversation.renderings[start:end] for each in rendering.shown]
    for made in filter(None, (each.fold for each in conversation.renderings[start:])):
        shown += [one for at, each in made.stand_ins.items() if start <= at < end for one in each.shown]
    return sorted({each.digest for each in shown})


def _instructions(conversation: Conversation, positions: list[int]) -> list[JsonObject]:
    messages = [conversation.sent[at] for at in positions[:1]]
    for before, at in pairwise(positions):
        messages += [*([_parting(conversation, at)] if at > before + 1 else []), conversation.sent[at]]
    return messages


def _parting(conversation: Conversation, position: int) -> JsonObject:
    """The start of the assistant's turn that was here, since some templates want the roles to alternate."""
    before = conversation.sent[position - 1]
    text = text_of(before).strip() if before["role"] == "assistant" else ""
    kept = text[: conversation.setup.model.counter.fitting_chars(text, PARTING_TOKENS - 8)]
    return {"role": "assistant", "content": kept if kept and kept == text else f"{kept} {GAP}".lstrip()}
