"""The wire for OpenAI's chat completions."""

from typing import Any

from agentmem_gateway.wire.chat import reply, stream
from agentmem_gateway.wire.chat.messages import ChatMessages
from agentmem_gateway.wire.chat.request import LIMIT_KEYS, check_request
from agentmem_gateway.wire.errors import error_body
from agentmem_gateway.wire.plain import PlainRelay
from agentmem_gateway.wire.protocol import Relay, Request, StreamReader, Wire
from agentmem_gateway.wire.reply import Facts
from agentmem_gateway.wire.sse import Event
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject, dump_json

# These ask the model to continue the last message. After a hidden round, the last message is a result.
_CONTINUATION_KEYS = ("continue_final_message", "add_generation_prompt")


class ChatWire(ChatMessages, Wire):
    name = ""
    path = "/v1/chat/completions"
    # The order in which models met these keys in training.
    tool_key_order = ("type", "function", "name", "description", "parameters", "properties", "required")
    stream_end = Event(stream.DONE).to_bytes()

    def read_request(self, body: Any) -> Request:
        check_request(body)
        return Request(
            wire=self,
            model=body.get("model") or "",
            messages=[self.read_message(raw) for raw in body["messages"]],
            tools=[self.read_tool(raw) for raw in body.get("tools") or ()],
            stream=bool(body.get("stream")),
            single=(body.get("n") or 1) == 1,
            free_to_call=body.get("tool_choice") in (None, "auto", "required"),
            max_tokens=next(iter(_limits(body).values()), None),
            user=body.get("user"),
            cache_salt=body.get("cache_salt"),
            raw=body,
        )

    def write_request(self, request: Request, spent_tokens: int = 0) -> JsonObject:
        body: JsonObject = request.raw | {"messages": [message.raw for message in request.messages]}
        if request.tools:
            body["tools"] = [tool.raw for tool in request.tools]
        limits = _limits(body)
        if request.max_tokens is None:
            return {key: value for key, value in body.items() if key not in limits}
        if request.max_tokens != next(iter(limits.values())):
            body |= dict.fromkeys(limits, request.max_tokens)
            if isinstance(body.get("min_tokens"), int):
                body["min_tokens"] = min(request.max_tokens, max(0, body["min_tokens"] - spent_tokens))
        return body

    def for_round(self, body: JsonObject, *, after_hidden_round: bool) -> JsonObject:
        if body.get("stream"):
            body = body | {"stream_options": _stream_options(body) | {"include_usage": True}}
        if after_hidden_round:
            return {key: value for key, value in body.items() if key not in _CONTINUATION_KEYS}
        return body

    def read_facts(self, payload: JsonObject) -> Facts:
        reasons = [
            reason for choice in payload.get("choices") or () if (reason := choice.get("finish_reason"))
        ]
        return Facts(payload.get("id"), payload.get("model"), reasons, reply.read_usage(payload))

    def stream_reader(self) -> StreamReader:
        return stream.ChunkReader()

    def relay(self, request: Request, hidden_tool: str) -> Relay:
        if request.stream:
            return stream.StreamRelay(_stream_options(request.raw), hidden_tool)
        return PlainRelay(reply.read_reply, reply.write_reply, reply.NAMING_KEYS)

    def write_event(self, payload: JsonObject) -> bytes:
        return Event(dump_json(payload).encode()).to_bytes()

    def write_error(self, error: AgentMemError) -> JsonObject:
        return error_body(error)


def _limits(body: JsonObject) -> dict[str, int]:
    return {key: body[key] for key in LIMIT_KEYS if body.get(key) is not None}


def _stream_options(body: JsonObject) -> JsonObject:
    return body.get("stream_options") or {}


CHAT: Wire = ChatWire()
