"""Calls whose references the gateway expanded, when the client sends them back.

The engine must see the short references again. As a rule the reply's own node has them. The records
here are for when that node is not found, because the client has trimmed or edited its history.
"""

from collections.abc import Sequence
from dataclasses import replace

from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, Shown, expanded_call_ids
from agentmem_gateway.wire.message import Call, Message
from agentmem_gateway.wire.protocol import Wire


def records(conversation: Conversation, written: Call, expanded: Call, used: Sequence[Shown]) -> list[Draft]:
    """What to save for a call in the reply to this conversation."""
    counter = conversation.counter
    rendering = Rendering(
        [conversation.wire.make_call(written.id, written.name, written.arguments)],
        counter.size(expanded.arguments),
        counter.size(written.arguments),
        tuple(used),
    )
    ids = expanded_call_ids(conversation.namespace_id, conversation.tip_id, expanded)
    return [Draft(record_id, rendering, overwrite=True) for record_id in ids]


def record_ids(namespace_id: bytes, parent_id: bytes, message: Message) -> list[bytes]:
    """What `restore_references` looks up if this message is new."""
    return [one for call in message.calls for one in expanded_call_ids(namespace_id, parent_id, call)]


async def restore_references(conversation: Conversation, store: RequestStore) -> dict[int, Rendering]:
    """Renderings for the new messages that hold such calls, by position."""
    ids_by_position = {
        position: [
            expanded_call_ids(conversation.namespace_id, conversation.parent_id(position), call)
            for call in calls
        ]
        for position in conversation.new_positions
        if (calls := conversation.nodes[position].sent.calls)
    }
    known = await store.find_records(
        [one for pairs in ids_by_position.values() for pair in pairs for one in pair]
    )
    restored = {}
    for position, pairs in ids_by_position.items():
        found = [known.get(by_call) or known.get(by_parent) for by_call, by_parent in pairs]
        if any(found):
            restored[position] = _restored(conversation.wire, conversation.nodes[position].rendering, found)
    return restored


def _restored(wire: Wire, rendering: Rendering, found: list[Rendering | None]) -> Rendering:
    calls, tokens, shown = [], rendering.tokens_after, rendering.shown
    for call, record in zip(rendering.own.calls, found, strict=True):
        if record:
            call = wire.with_arguments(call, record.own.calls[0].arguments)
            tokens += record.tokens_after - record.tokens_before
            shown += record.shown
        calls.append(call)
    message = wire.with_calls(rendering.own, calls)
    return replace(rendering, messages=[message], tokens_after=max(tokens, 1), shown=shown)
