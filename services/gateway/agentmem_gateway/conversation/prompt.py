"""Laying a conversation out as the messages that the engine gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.tokens import TEMPLATE_HEAD_TOKENS, TEMPLATE_TOKENS, media_tokens
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Wire


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    # The size of the client's prompt, and of this one.
    tokens_before: int
    tokens_after: int
    # `tokens_after`, with a guess at images and at the chat template's tokens.
    used_tokens: int


def lay_out(conversation: Conversation) -> Prompt:
    head, fold, wire = conversation.head, conversation.fold, conversation.wire
    messages, newest = [*head.messages, *fold.opening], len(head.messages) - 1
    tokens_after = head.tokens_after + head.per_request_tokens + fold.opening_tokens
    for position, node in enumerate(conversation.nodes[fold.cut :], fold.cut):
        if stand_in := fold.stand_ins.get(position):
            own_at = len(messages)
            messages.append(stand_in.message)
            tokens_after += stand_in.tokens
        else:
            rendering, sent = node.rendering, node.sent
            own_at = len(messages) + rendering.own_index
            messages += rendering.messages
            # The model continues a last message of its own, so even the white space must stay as sent.
            is_continued = node is conversation.nodes[-1] and sent.role == "assistant" and not sent.calls
            messages[own_at] = sent if is_continued else wire.replay(rendering.own, sent)
            tokens_after += rendering.tokens_after
        if messages[own_at].role != "assistant":
            newest = own_at
    guessed_tokens = TEMPLATE_HEAD_TOKENS + sum(map(media_tokens, messages[len(head.messages) :]))
    guessed_tokens += sum(node.rendering.uncounted_tokens for node in conversation.nodes[fold.cut :])
    messages = with_per_request_text(wire, messages, newest, head.per_request)
    return Prompt(
        messages,
        head.tokens_before + sum(node.rendering.tokens_before for node in conversation.nodes),
        tokens_after,
        tokens_after + guessed_tokens + TEMPLATE_TOKENS * len(messages),
    )


def with_per_request_text(wire: Wire, messages: list[Message], newest: int, text: str) -> list[Message]:
    """Puts the text as late as it can go, so that everything before it stays cached.

    `newest` is the index of the client's latest message that is not a reply, or -1 if there is none.
    """
    if not text:
        return messages
    if newest < 0:
        return [wire.make_text("system", text), *messages]
    return [*messages[:newest], wire.with_more_text(messages[newest], text), *messages[newest + 1 :]]
