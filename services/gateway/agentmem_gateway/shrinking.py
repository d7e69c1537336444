"""The first stage of a fold: a message with its long result, or its long arguments, as references."""

from collections.abc import Callable
from typing import Any

from agentmem_gateway.conversation import Conversation
from agentmem_gateway.fold import StandIn
from agentmem_gateway.memory.mcp_listing import keeps_references
from agentmem_gateway.messages import REASONING_FIELDS, Call, count_tokens, text_of, with_arguments, with_text
from agentmem_gateway.schema import Schema
from agentmem_gateway.shown import Shown
from agentmem_kv import exact_json
from agentmem_kv.references import ANY_REFERENCE, WHOLE_REFERENCE, omission
from agentmem_kv.text import JsonObject

# A reference and its note take about a third of this.
_SHORT_TOKENS = 90
_SHORT_CHARS = 300

# Gives a text its reference.
Naming = Callable[[str], Shown]


def plain_message(conversation: Conversation, position: int) -> JsonObject:
    """The client's message without the gateway's recall rounds, and with its references not filled in."""
    sent, rendering = conversation.sent[position], conversation.renderings[position]
    if sent["role"] != "assistant":
        return sent
    own = rendering.replay(sent)[rendering.own_index]
    message = {key: value for key, value in own.items() if key != "tool_calls"}
    if rendering.own_index:  # The client has the text of all rounds.
        message |= {key: sent[key] for key in ("content", *REASONING_FIELDS) if sent.get(key)}
    # In a mixed round, the recall calls come first.
    calls = own["tool_calls"][-len(sent["tool_calls"]) :] if sent.get("tool_calls") else []
    return message | {"tool_calls": calls} if calls else message


def shrink(conversation: Conversation, position: int, name: Naming) -> StandIn | None:
    """None if the message would be no smaller."""
    rendering, message = conversation.renderings[position], plain_message(conversation, position)
    if rendering.tokens_after <= _SHORT_TOKENS:
        return None
    shown: list[Shown] = []

    def reference(text: str) -> str:
        shown.append(original := name(text))
        return original.reference

    if message["role"] == "tool":
        shown += [each.named_only() for each in rendering.shown]
        stored = shown[0].reference if shown else reference(text_of(message))
        note = omission(f"{rendering.tokens_before} tokens folded into {stored}")
        message = with_text(message, f"{_opening(conversation, position)}\n{note}".lstrip("\n"))
    elif message.get("tool_calls"):
        shown += [each.named_only() for each in rendering.shown]
        tools = conversation.setup.request.tools
        message = message | {
            "tool_calls": [_shrunk_call(each, tools, reference) for each in message["tool_calls"]]
        }
    elif len(rendering.messages) == 1:
        return None
    tokens = count_tokens(conversation.setup.model.counter, [message])
    return StandIn(message, tokens, tuple(shown)) if tokens < rendering.tokens_after else None


def _opening(conversation: Conversation, position: int) -> str:
    """A result that the model has yet to see keeps its start. All of those share a part of the limit."""
    sent, setup, rendering = conversation.sent, conversation.setup, conversation.renderings[position]
    if position < (replied := conversation.last_reply):
        return ""
    share = max((setup.limit_tokens or 0) - setup.head_tokens, 0) // (2 * (len(sent) - 1 - replied))
    text, tokens = text_of(rendering.messages[0]), min(rendering.tokens_after // 2, share - _SHORT_TOKENS)
    return text[: setup.model.counter.fitting_chars(text, tokens)] if tokens > 0 else ""


def _shrunk_call(call: JsonObject, tools: list[JsonObject], reference: Callable[[str], str]) -> JsonObject:
    """A long value becomes a bare reference. Copied into a new call, that expands to the very same value."""
    parsed = Call.of(call)
    if (
        len(parsed.arguments) <= _SHORT_CHARS
        or not call.get("function")
        or keeps_references(tools, parsed.name)
    ):
        return call

    def shrunk(value: Any, schema: Schema, *, is_root: bool = False) -> Any:
        if exact_json.is_text(value):
            stays = len(value) <= _SHORT_CHARS or schema.wants_structure()
            return value if stays or WHOLE_REFERENCE.fullmatch(value.strip()) else reference(value)
        # Only a schema that asks for an object or an array gets one back.
        if isinstance(value, dict | list) and schema.wants_structure() and not is_root:
            if len(text := exact_json.dumps(value)) <= _SHORT_CHARS:
                return value
            if not ANY_REFERENCE.search(text):  # One inside stored text would not be filled in.
                return reference(text)
        if isinstance(value, dict):
            return {key: shrunk(item, schema.member(key)) for key, item in value.items()}
        return (
            [shrunk(item, schema.item(at)) for at, item in enumerate(value)]
            if isinstance(value, list)
            else value
        )

    try:
        values = exact_json.loads(parsed.arguments)
        if not isinstance(values, dict):
            return call
        return with_arguments(
            call,
            exact_json.dumps(shrunk(values, Schema.for_tool(tools, parsed.name), is_root=True), spaced=True),
        )
    except (ValueError, RecursionError):
        return call
