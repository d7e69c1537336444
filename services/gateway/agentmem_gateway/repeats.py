"""A long result that the prompt already shows a view of."""

from dataclasses import replace

from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.messages import text_of, with_text
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Excerpt, Retriever
from agentmem_gateway.shown import Shown
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import Addition

_NOTE_TOKENS = 40


def earlier_copies(conversation: Conversation, position: int) -> list[int]:
    """The same result's earlier places in the prompt, if one of them shows some of it."""
    fold, text = conversation.fold, text_of(conversation.sent[position])
    places = [
        at
        for at in conversation.results
        if fold.cut <= at < position and _shown(conversation, at) and text_of(conversation.sent[at]) == text
    ]
    return places if any(_shown(conversation, at)[0].units for at in places) else []


def _shown(conversation: Conversation, position: int) -> tuple[Shown, ...]:
    return (conversation.fold.stand_ins.get(position) or conversation.renderings[position]).shown


async def render_repeat(
    retriever: Retriever, conversation: Conversation, position: int, copies: list[int], budget_tokens: int
) -> Rendering:
    """Points to the view. It adds what another question needs, or more if the call was repeated at once."""
    setup, result, last = conversation.setup, conversation.results[position], conversation.results[copies[-1]]
    first = next(at for at in copies if _shown(conversation, at)[0].units)
    original = _shown(conversation, first)[0]
    units = [
        unit
        for at in range(first, position)
        for each in _shown(conversation, at)
        if each.digest == original.digest
        for unit in each.units
    ]
    same_call = result.call.signature == last.call.signature
    same_need, at_once = (
        same_call and result.question == last.question,
        same_call and result.step == last.step + 1,
    )
    more = Excerpt("", original.named_only())
    if at_once or not same_need:
        addition = Addition.ADDITION_MORE if at_once else Addition.ADDITION_RELEVANT
        style = setup.style(budget_tokens - _NOTE_TOKENS)
        try:
            more = await retriever.view(
                setup.caller, replace(original, units=tuple(units)), result.query(), style, addition
            )
        except (Unavailable, Corrupt):
            setup.caller.degraded.add(retriever_client.PART)
    note = (
        f"[{original.reference} again: the same result as shown at step {conversation.results[first].step}.]"
    )
    message = with_text(conversation.sent[position], f"{note}\n{more.text}".rstrip("\n"))
    (tokens,) = await setup.count_each([[message]])
    return Rendering([message], conversation.renderings[position].tokens_before, tokens, (more.shown,))
