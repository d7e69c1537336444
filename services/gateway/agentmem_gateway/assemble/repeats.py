"""A long result that comes again while the prompt still shows a view of it."""

from dataclasses import replace

from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Excerpt, Retriever
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.stored import Rendering
from agentmem_gateway.conversation.tokens import count_all
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import Addition

_NOTE_TOKENS = 40


def earlier_copies(conversation: Conversation, position: int) -> list[int]:
    """The earlier positions of the same result. Empty unless the prompt shows some of its text there."""
    text = conversation.nodes[position].sent.text
    copies = [
        earlier
        for earlier in conversation.origins
        if conversation.fold.cut <= earlier < position
        and conversation.shown_at(earlier)
        and conversation.nodes[earlier].sent.text == text
    ]
    return copies if any(conversation.shown_at(earlier)[0].units for earlier in copies) else []


async def render_repeat(
    conversation: Conversation,
    position: int,
    copies: list[int],
    budget_tokens: int,
    retriever: Retriever,
    degraded: Degraded,
) -> Rendering:
    """A note that points to the earlier view.

    For a new question or call, the note is followed by what that question needs. If the model repeated
    its call at once, it probably missed something, so the note is followed by more of the result.
    """
    origin, last = conversation.origins[position], conversation.origins[copies[-1]]
    first = next(earlier for earlier in copies if conversation.shown_at(earlier)[0].units)
    original = conversation.shown_at(first)[0]
    seen_units = tuple(
        unit
        for earlier in range(first, position)
        for shown in conversation.shown_at(earlier)
        if shown.digest == original.digest
        for unit in shown.units
    )
    same_call = origin.call.signature == last.call.signature
    same_need = same_call and origin.question == last.question
    at_once = same_call and origin.step == last.step + 1
    more = Excerpt("", original.named_only())
    if at_once or not same_need:
        addition = Addition.ADDITION_MORE if at_once else Addition.ADDITION_RELEVANT
        style = conversation.style(budget_tokens - _NOTE_TOKENS)
        try:
            more = await retriever.view(
                conversation.tenant, replace(original, units=seen_units), origin.query(), style, addition
            )
            degraded.update(more.degraded)
        except (Unavailable, Corrupt):
            degraded.add(retriever_client.PART)
    node, step = conversation.nodes[position], conversation.origins[first].step
    note = f"[{original.reference} again: the same result as shown at step {step}.]"
    messages = [conversation.wire.with_text(node.sent, f"{note}\n{more.text}".rstrip("\n"))]
    tokens = await count_all(conversation.counter, messages)
    return Rendering(messages, node.rendering.tokens_before, tokens, (more.shown,))
