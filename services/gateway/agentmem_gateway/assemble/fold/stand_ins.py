"""The first stage of a fold: replacing a message's long result or long arguments by references."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentmem_gateway.conversation.conversation import Conversation, Node
from agentmem_gateway.conversation.own_tools import keeps_references
from agentmem_gateway.conversation.stored import Shown, StandIn
from agentmem_gateway.conversation.tokens import count_tokens
from agentmem_gateway.conversation.tool_schema import Schema
from agentmem_gateway.wire.message import Call, Message, Tool
from agentmem_gateway.wire.protocol import Wire
from agentmem_kv import exact_json
from agentmem_kv.references import ANY_REFERENCE, SCHEME, WHOLE_REFERENCE, omission

# Shorter text is left alone. A reference and its note take about a third of this.
_SHORT_TOKENS = 90
_SHORT_CHARS = 300
# Stands for the reference of a text that is not stored yet. Digits take the most tokens.
UNSTORED = Shown(SCHEME + "0" * 12, "")


def plain_message(wire: Wire, node: Node) -> Message:
    """The client's message without the gateway's recall rounds, and with its references not expanded."""
    if node.sent.role != "assistant":
        return node.sent
    own = wire.replay(node.rendering.own, node.sent)
    message = wire.with_calls(own, [])
    if node.rendering.own_index:  # There were hidden rounds, and the client's message has all their text.
        message = wire.with_words_of(message, node.sent)
    # If a round mixed recall calls with the client's calls, the recall calls come first.
    return wire.with_calls(message, own.calls[-len(node.sent.calls) :]) if node.sent.calls else message


def texts_to_store(conversation: Conversation, positions: Iterable[int]) -> list[str]:
    """The texts that need a reference before these messages can have stand-ins."""
    texts: dict[str, Shown] = {}
    for position in positions:
        make_stand_in(conversation, position, lambda text: texts.setdefault(text, UNSTORED), 0)
    return list(texts)


def make_stand_in(
    conversation: Conversation, position: int, stored_as: Callable[[str], Shown], limit_tokens: int
) -> StandIn | None:
    """None if the stand-in would be no smaller than the message. `limit_tokens` is for the whole prompt."""
    wire, node = conversation.wire, conversation.nodes[position]
    rendering = node.rendering
    if (rendering.tokens_after <= _SHORT_TOKENS and not rendering.pointers) or wire.loads_tools(node.sent):
        return None
    message, shown = plain_message(wire, node), list[Shown]()

    def reference(text: str) -> str:
        shown.append(original := stored_as(text))
        return original.reference

    if message.role == "tool":
        shown += [original.named_only() for original in rendering.shown]
        stored = shown[0].reference if shown else reference(message.text)
        note = omission(f"{rendering.tokens_before} tokens folded into {stored}")
        message = wire.with_text(
            message, f"{_kept_start(conversation, position, limit_tokens)}\n{note}".lstrip("\n")
        )
    elif conversation.is_output(position):
        marker = next(filter(message.text.lstrip().startswith, conversation.output_markers))
        start, stored = _kept_start(conversation, position, limit_tokens) or marker, reference(message.text)
        advice = f"{rendering.tokens_before} tokens of output folded into {stored}"
        advice += "; run the step again if you need it"
        message = wire.with_text(message, f"{start}\n{omission(advice)}")
    elif message.calls:
        shown += [original.named_only() for original in rendering.shown]
        tools = conversation.request.tools
        message = wire.with_calls(
            message, [_shorter_call(wire, call, tools, reference) for call in message.calls]
        )
    elif len(rendering.messages) == 1:
        return None
    tokens = count_tokens(conversation.counter, [message])
    is_smaller = tokens < (rendering.tokens_before if rendering.pointers else rendering.tokens_after)
    return StandIn(message, tokens, tuple(shown)) if is_smaller else None


def _kept_start(conversation: Conversation, position: int, limit_tokens: int) -> str:
    """A result that the model has not seen yet keeps its start. All such results share half of the limit."""
    if position < conversation.last_reply:
        return ""
    unanswered = len(conversation.nodes) - 1 - conversation.last_reply
    share = max(limit_tokens - conversation.head.used_tokens, 0) // (2 * unanswered)
    rendering = conversation.nodes[position].rendering
    text = conversation.in_full(position).text
    tokens = min(rendering.tokens_after // 2, share - _SHORT_TOKENS)
    return text[: conversation.counter.fitting_chars(text, tokens)] if tokens > 0 else ""


def _shorter_call(wire: Wire, call: Call, tools: Sequence[Tool], reference: Callable[[str], str]) -> Call:
    """Each long value becomes a bare reference. If the model copies that, it expands to the same value."""
    if len(call.arguments) <= _SHORT_CHARS or not call.is_function or keeps_references(tools, call.name):
        return call

    def shorter(value: Any, schema: Schema, *, is_root: bool = False) -> Any:
        if exact_json.is_text(value):
            stays = len(value) <= _SHORT_CHARS or schema.wants_structure()
            return value if stays or WHOLE_REFERENCE.fullmatch(value.strip()) else reference(value)
        # A reference expands to an object or an array only where the schema asks for one.
        if isinstance(value, dict | list) and schema.wants_structure() and not is_root:
            if len(text := exact_json.dumps(value)) <= _SHORT_CHARS:
                return value
            if not ANY_REFERENCE.search(text):  # A reference inside a stored text would not be expanded.
                return reference(text)
        if isinstance(value, dict):
            return {key: shorter(item, schema.member(key)) for key, item in value.items()}
        if isinstance(value, list):
            return [shorter(item, schema.item(index)) for index, item in enumerate(value)]
        return value

    try:
        values = exact_json.loads(call.arguments)
        if not isinstance(values, dict):
            return call
        values = shorter(values, Schema.for_tool(tools, call.name), is_root=True)
        return wire.with_arguments(call, exact_json.dumps(values, spaced=True))
    except (ValueError, RecursionError):
        return call
