"""Errors as JSON: reading the engine's, and writing the gateway's in OpenAI's shape.

Routes that belong to no protocol, such as those for memories, use OpenAI's shape too.
"""

import json
from collections.abc import Mapping

from agentmem_gateway.wire.sse import Event
from agentmem_kv.errors import AgentMemError, EngineUnreachable
from agentmem_kv.text import JsonObject, dump_json, shorten, valid

_JSON = {"content-type": "application/json"}
TYPES = {
    **dict.fromkeys((400, 408, 409, 413), "invalid_request_error"),
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}
# By an error's `type` or `code`, in the words of Anthropic, OpenAI and vLLM.
_STATUSES = {
    **{kind: status for status, kind in TYPES.items()},
    **dict.fromkeys(
        ("invalid_request_error", "BadRequestError", "invalid_prompt", "context_length_exceeded"), 400
    ),
    "request_too_large": 413,
    "rate_limit_exceeded": 429,
}


class EngineRefusal(AgentMemError):
    """The engine's own error, which reaches the client with its status and body."""

    def __init__(self, status: int, content: bytes, headers: Mapping[str, str] = _JSON) -> None:
        self.status, self.content = status, content
        self.headers = {name: headers[name] for name in ("content-type", "retry-after") if name in headers}
        # None if the content is not an error in JSON.
        self.body: JsonObject | None
        try:
            parsed = json.loads(content)
            self.body = parsed if "error" in parsed else {"error": parsed}
            message = str(self.body["error"]["message"])
        except (ValueError, KeyError, TypeError):
            self.body, message = None, shorten(content.decode(errors="replace"), 1000)
        super().__init__(message)

    def reworded(self, message: str) -> "EngineRefusal":
        body = error_body(self)
        reworded = body | {"error": body["error"] | {"message": message}}
        return EngineRefusal(self.status, dump_json(reworded).encode())


def read_payload(content: bytes) -> JsonObject:
    """Parses the engine's whole reply, or one event of it. Raises EngineRefusal if it is an error."""
    try:
        payload = json.loads(content)
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise EngineUnreachable("The engine's answer is not a JSON object")
    if (payload.get("error") or payload.get("object") == "error") and not payload.get("choices"):
        # vLLM refuses some prompts only after it has begun a stream with status 200.
        raise EngineRefusal(
            status_of(payload["error"] if isinstance(payload.get("error"), dict) else payload), content
        )
    return payload


def status_of(error: JsonObject) -> int:
    """For an error inside a stream. A client tries again after a 502, which is no use if it was at fault."""
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 500:
        return code
    return _STATUSES.get(str(code)) or _STATUSES.get(str(error.get("type"))) or 502


def event_name(payload: JsonObject) -> str:
    """For protocols that name each event by its type. A line break in a name would forge an event."""
    return "".join(valid(str(payload.get("type") or "")).split())


def error_body(error: AgentMemError) -> JsonObject:
    if isinstance(error, EngineRefusal) and error.body:
        return error.body
    return {
        "error": {
            "message": error.message,
            "type": TYPES.get(error.http_status, "server_error"),
            "param": error.param,
            "code": error.grpc_status.name.lower(),
            **error.facts,
        }
    }


def pass_through_error(error: AgentMemError) -> bytes:
    """The last event of a failed stream that was only passed through.

    Anthropic's and the Responses protocol recognise an error by the event's name and its `type`.
    """
    return Event(dump_json({"type": "error"} | error_body(error)).encode(), "error").to_bytes()
