"""Reading the engine's chat completions, and writing the client's."""

from agentmem_gateway.wire.chat.messages import read_message
from agentmem_gateway.wire.reply import Choice, Reply, Report, Usage, token_count
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject

# The members of a choice that describe its tokens one by one.
PER_TOKEN_KEYS = ("logprobs", "token_ids")
# The members that name a reply. The client gets those of the first round.
NAMING_KEYS = ("id", "created")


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


def write_reply(reply: Reply, report: Report) -> JsonObject:
    completion = reply.raw | {"choices": [_write_choice(choice) for choice in reply.choices]}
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
