"""A request of the gateway's own, for JSON under a schema."""

from collections.abc import Sequence
from dataclasses import replace

from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.message import Message, Tool
from agentmem_gateway.wire.protocol import Request
from agentmem_gateway.wire.reply import Reply
from agentmem_kv.text import JsonObject

# Of a client's members, only these shape the prompt, and so its cached prefix.
_SHAPING = ("cache_salt", "chat_template_kwargs", "reasoning_effort")


def json_request(
    model: str,
    messages: Sequence[Message],
    schema: JsonObject,
    max_tokens: int,
    tools: Sequence[Tool] = (),
    like: Request | None = None,
) -> Request:
    """The tools stay in the prompt, but cannot be called."""
    body = {name: like.raw[name] for name in _SHAPING if like and name in like.raw} | {
        "model": model,
        "messages": [message.raw for message in messages],
        "temperature": 0,
        "max_tokens": max_tokens,
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
    }
    if tools:
        body |= {"tools": [tool.raw for tool in tools], "tool_choice": "none"}
    return replace(CHAT.read_request(body), tools=tools)


def read_reply(request: Request, payload: JsonObject) -> Reply:
    relay = CHAT.relay(request, "")
    relay.start_round()
    relay.add(payload)
    return relay.end_round()
