"""Reading the engine's chat completions, and writing the client's."""

import json
from collections.abc import Sequence

from agentmem_gateway.wire.chat.messages import read_message
from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.protocol import Relay
from agentmem_gateway.wire.reply import Choice, Reply, Report, Usage, token_count
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject

# The members of a choice that describe its tokens one by one.
PER_TOKEN_KEYS = ("logprobs", "token_ids")


def read_payload(content: bytes) -> JsonObject:
    """Parses a whole completion or one chunk."""
    try:
        payload = json.loads(content)
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise EngineUnreachable("The engine's answer is not a JSON object")
    if (payload.get("error") or payload.get("object") == "error") and not payload.get("choices"):
        # vLLM refuses some prompts only after it has begun a stream with status 200.
        code = (payload["error"] if isinstance(payload.get("error"), dict) else payload).get("code")
        raise EngineRefusal(code if isinstance(code, int) and 400 <= code < 500 else 502, content)
    return payload


def read_usage(payload: JsonObject) -> Usage | None:
    if not (usage := payload.get("usage")):
        return None
    return Usage(
        prompt_tokens=token_count(usage.get("prompt_tokens")),
        cached_tokens=token_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
        completion_tokens=token_count(usage.get("completion_tokens")),
        reasoning_tokens=token_count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens")),
        raw=usage,
    )


def read_reply(completion: JsonObject) -> Reply:
    listed = completion.get("choices")
    if not listed or not all(isinstance(raw.get("message"), dict) for raw in listed):
        raise EngineUnreachable("The engine's reply holds no message")
    choices = [
        Choice(read_message(raw["message"]), raw.get("finish_reason") == "length", raw) for raw in listed
    ]
    return Reply(choices, read_usage(completion), completion)


def reply_identity(payload: JsonObject) -> JsonObject:
    """The members that name a reply. The client gets those of the first round."""
    return {key: payload[key] for key in ("id", "created") if key in payload}


def write_reply(reply: Reply, report: Report, identity: JsonObject) -> JsonObject:
    completion = reply.raw | identity | {"choices": [_write_choice(choice) for choice in reply.choices]}
    if last := report.last_usage:
        completion["usage"] = _write_usage(last, report)
    return completion


def _write_choice(choice: Choice) -> JsonObject:
    reason = "length" if choice.cut_short else choice.raw.get("finish_reason") or "tool_calls"
    if reason == "tool_calls" and not choice.message.calls:
        reason = "stop"
    dropped = {key: None for key in PER_TOKEN_KEYS if key in choice.raw and choice.hides_calls}
    return choice.raw | dropped | {"message": choice.message.raw, "finish_reason": reason}


def _write_usage(last: Usage, report: Report) -> JsonObject:
    """Agents read `prompt_tokens` as the size of their context, so it stays the last round's count."""
    completion_tokens = report.total("completion_tokens") or 0
    usage = last.raw | {
        "completion_tokens": completion_tokens,
        "total_tokens": (last.prompt_tokens or 0) + completion_tokens,
        "agentmem": report.as_json(),
    }
    if (reasoning_tokens := report.total("reasoning_tokens")) is not None:
        details = last.raw.get("completion_tokens_details") or {}
        usage["completion_tokens_details"] = details | {"reasoning_tokens": reasoning_tokens}
    return usage


class PlainRelay(Relay):
    """For a reply that is not streamed. The client sees nothing until the last round has ended."""

    def __init__(self) -> None:
        self._identity: JsonObject = {}
        self._completion: JsonObject = {}

    def start_round(self) -> None:
        self._completion = {}

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        self._identity = self._identity or reply_identity(payload)
        self._completion = payload
        return ()

    def end_round(self) -> Reply:
        return read_reply(self._completion)

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        return [write_reply(reply, report, self._identity)]
