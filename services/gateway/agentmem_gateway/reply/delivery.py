"""The model's last round, as the client gets it and as it is saved for the next prompt."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentmem_gateway.assemble import echoed_calls
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, node_id
from agentmem_gateway.conversation.tokens import count_each
from agentmem_gateway.reply.references import Expansion
from agentmem_gateway.reply.window import Window
from agentmem_gateway.wire.message import Call, Message
from agentmem_gateway.wire.reply import Choice
from agentmem_kv.errors import NotFound


@dataclass(frozen=True)
class Delivery:
    # For the client: the text of all rounds, and its own calls with their references expanded.
    choice: Choice
    # For the engine's next prompt: the hidden rounds, and the reply as the model wrote it.
    node: Draft
    records: Sequence[Draft]

    async def save(self, store: RequestStore) -> bool:
        """Returns False if the reply quotes something that was deleted meanwhile, and so must not be kept."""
        try:
            await store.save([self.node, *self.records])
        except NotFound:
            return False
        return True


async def prepare_delivery(
    window: Window,
    choice: Choice,
    recalls: Sequence[Call],
    recall_results: Sequence[Message],
    for_client: Sequence[Expansion],
    uncounted_tokens: int,
) -> Delivery:
    conversation, wire = window.conversation, window.conversation.wire
    # Results must follow in the order of their calls. The recall results are here already, and the
    # client's come later, so the recall calls go first.
    written = wire.as_history(choice.message, [*recalls, *(expansion.written for expansion in for_client)])
    hidden_replies = [message for message in window.hidden if message.role == "assistant"]
    visible = wire.join_rounds(
        hidden_replies, choice.message, [expansion.expanded for expansion in for_client]
    )
    is_same = (visible.text, visible.reasoning, visible.calls) == (
        written.text,
        written.reasoning,
        written.calls,
    )
    sizes = await count_each(conversation.counter, [visible] if is_same else [visible, written])
    visible_tokens, written_tokens = sizes[0], sizes[-1]
    rendering = Rendering(
        [*window.hidden, written, *recall_results],
        visible_tokens,
        window.hidden_tokens + written_tokens,
        (*window.shown, *(original for expansion in for_client for original in expansion.used)),
        own_index=len(window.hidden),
        memories=tuple(window.memories),
        uncounted_tokens=uncounted_tokens,
    )
    # The client will echo the visible message, so that gives the id. A regenerated reply replaces this one.
    reply_id = node_id(conversation.tip_id, wire.identity(visible))
    node = Draft(reply_id, rendering, conversation.tip_id, conversation.id, overwrite=True)
    records = []
    for expansion in for_client:
        if expansion.used:
            records += await asyncio.to_thread(
                echoed_calls.records, conversation, expansion.written, expansion.expanded, expansion.used
            )
    hides_calls = len(for_client) < len(choice.message.calls)
    return Delivery(replace(choice, message=visible, hides_calls=hides_calls), node, records)
