"""The wire for Anthropic's Messages."""

from typing import Any

from agentmem_gateway.wire import errors
from agentmem_gateway.wire.json_body import check_items, check_limit, member, objects
from agentmem_gateway.wire.messages import blocks, reply
from agentmem_gateway.wire.plain import PlainRelay
from agentmem_gateway.wire.protocol import Relay, Request, StreamReader, Wire
from agentmem_gateway.wire.reply import Facts
from agentmem_gateway.wire.sse import Event
from agentmem_gateway.wire.typed_events import EventReader
from agentmem_kv.errors import AgentMemError, InvalidRequest
from agentmem_kv.text import JsonObject, dump_json

# The protocol has no way to say "as much as there is room for".
_FALLBACK_REPLY_TOKENS = 2048
_SMALLEST_THINKING_TOKENS = 1024
_ERROR_TYPES = {413: "request_too_large", 503: "overloaded_error", 504: "timeout_error"}


class MessagesWire(blocks.Blocks, Wire):
    name = blocks.NAME
    path = "/v1/messages"
    count_path = "/v1/messages/count_tokens"
    tool_key_order = ("type", "name", "description", "input_schema", "properties", "required")
    stream_end = b""

    def read_request(self, body: Any) -> Request:
        _check(body)
        system = (
            [{"role": "system", "content": body["system"], blocks.JOIN: blocks.SYSTEM}]
            if body.get("system")
            else []
        )
        pieces = [piece for raw in body["messages"] for piece in blocks.split(raw)]
        return Request(
            wire=self,
            model=body.get("model") or "",
            messages=[self.read_message(raw) for raw in (*system, *pieces)],
            tools=[self.read_tool(raw) for raw in body.get("tools") or ()],
            stream=bool(body.get("stream")),
            single=True,
            free_to_call=(body.get("tool_choice") or {}).get("type") in (None, "auto", "any"),
            max_tokens=body.get("max_tokens"),
            # Clients put a session's id in `metadata.user_id`, so that does not part conversations.
            user=None,
            cache_salt=body.get("cache_salt"),
            raw=body,
        )

    def write_request(self, request: Request, spent_tokens: int = 0) -> JsonObject:
        body, messages = dict(request.raw), request.messages
        if messages and messages[0].raw.get(blocks.JOIN) == blocks.SYSTEM:
            body["system"], messages = messages[0].raw["content"], messages[1:]
        elif body.get("system"):
            del body["system"]
        body["messages"] = blocks.join(messages)
        if request.tools:
            body["tools"] = [tool.raw for tool in request.tools]
        if (asked := body.get("max_tokens")) and request.max_tokens != asked:
            body["max_tokens"] = limit = request.max_tokens or min(asked, _FALLBACK_REPLY_TOKENS)
            # The budget for thinking must stay below the limit.
            if (body.get("thinking") or {}).get("budget_tokens", 0) >= limit:
                lowered = body["thinking"] | {"budget_tokens": limit - 1}
                body["thinking"] = lowered if limit > _SMALLEST_THINKING_TOKENS else {"type": "disabled"}
        return body

    def for_round(self, body: JsonObject, *, after_hidden_round: bool) -> JsonObject:
        return body

    def read_facts(self, payload: JsonObject) -> Facts:
        message = payload.get("message") or payload
        reason = (payload.get("delta") or message).get("stop_reason")
        usage = reply.read_usage(message.get("usage"))
        return Facts(message.get("id"), message.get("model"), [reason] if reason else [], usage)

    def stream_reader(self) -> StreamReader:
        return EventReader(("message_delta", "message_stop"))

    def relay(self, request: Request, hidden_tool: str) -> Relay:
        return (
            reply.StreamRelay(hidden_tool)
            if request.stream
            else PlainRelay(reply.read_reply, reply.write_reply)
        )

    def write_event(self, payload: JsonObject) -> bytes:
        return Event(dump_json(payload).encode(), errors.event_name(payload)).to_bytes()

    def write_error(self, error: AgentMemError) -> JsonObject:
        body = errors.error_body(error)
        # vLLM's errors have this shape, but names of their own, such as BadRequestError.
        if body.get("type") == "error" and str(body["error"].get("type")).endswith("_error"):
            return body
        status = error.status if isinstance(error, errors.EngineRefusal) else error.http_status
        kind = _ERROR_TYPES.get(status) or errors.TYPES.get(status, "api_error")
        # OpenAI's members stay, for programs that read them on this route.
        return {"type": "error", "error": body["error"] | {"type": kind}}


def _check(body: Any) -> None:
    check_items(body, "messages")
    check_limit(body, "max_tokens")
    member(body, "tool_choice", dict)
    member(member(body, "thinking", dict) or {}, "budget_tokens", int, at="thinking.")
    _check_content(body, "system", "")
    if not member(body, "messages", list, required=True):
        raise InvalidRequest("'messages' must hold at least one message", param="messages")
    for place, message in objects(body, "messages"):
        member(message, "role", str, at=place, required=True)
        member(message, "content", str, list, at=place, required=True)
        _check_content(message, "content", place)
    for place, tool in objects(body, "tools"):
        member(tool, "name", str, at=place)
        member(tool, "input_schema", dict, at=place)


def _check_content(holder: JsonObject, name: str, at: str) -> None:
    if not isinstance(member(holder, name, str, list, at=at), list):
        return
    for place, block in objects(holder, name, at):
        kind = member(block, "type", str, at=place)
        if kind == "text":
            member(block, "text", str, at=place, required=True)
        elif kind == "tool_use":
            member(block, "id", str, at=place)
            member(block, "name", str, at=place, required=True)
        elif kind == "tool_result":
            member(block, "tool_use_id", str, at=place)
            _check_content(block, "content", place)


MESSAGES: Wire = MessagesWire()
