"""What the gateway knows of particular engines: the words of their errors, and their odd habits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.wire.errors import EngineRefusal
from agentmem_gateway.wire.message import Message
from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import TokenCounter

# vLLM takes this member on every route that generates text. Prompts with different salts share no cache.
SALT_KEY = "cache_salt"
# How vLLM, SGLang, llama.cpp and OpenAI say that a prompt is too long.
_TOO_LONG = re.compile(
    r"maximum (?:context|model) length|max_model_len|context[_ ]length[_ ]exceeded|model's context length"
    r"|exceeds the available context size",
    re.IGNORECASE,
)
_WINDOW = re.compile(r"(?:context length|model length|max_model_len|context size)\D{1,8}(\d{3,9})")
_PROMPT_ONLY = re.compile(r"without any output tokens|prompt \(length \d+\) is longer than")
_REPLY_ONLY = re.compile(r"max_(?:completion_)?tokens=\d+ cannot be greater")
_SMALLEST_WINDOW = 1024
_MOST_CHARS_PER_TOKEN = 6
_UNKNOWN_MEMBER_WORDS = (b"unexpected", b"unrecognized", b"unknown", b"not permitted")
# vLLM's parsers for these models drop a call whose name is not among the request's tools.
_CHECKS_NAMES = re.compile(r"glm|minimax|minicpm|<arg_key>", re.IGNORECASE)


@dataclass(frozen=True)
class Overflow:
    """An engine's refusal of a request as too long."""

    window_tokens: int | None
    # Whether the cause may be, or surely is, the room that the request asks for its reply.
    may_be_the_reply: bool
    is_the_reply: bool


def read_overflow(refusal: EngineRefusal) -> Overflow | None:
    if refusal.status not in (400, 413, 422) or not _TOO_LONG.search(
        refusal.content.decode(errors="replace")
    ):
        return None
    window = _WINDOW.search(refusal.message)
    return Overflow(
        int(window[1]) if window else None,
        not _PROMPT_ONLY.search(refusal.message),
        bool(_REPLY_ONLY.search(refusal.message)),
    )


def has_dropped_history(
    messages: Sequence[Message], sent_tokens: int, counted_tokens: int, *, lists_window: bool
) -> bool:
    """Ollama cuts a prompt to its window without a word. Only its count of the prompt tells.

    A template may leave out reasoning, and the engine's tokenizer may be thriftier than the gateway's.
    """
    if not _SMALLEST_WINDOW <= counted_tokens < sent_tokens * 0.8:
        return False
    said = sum(
        len(one.text_without_thinking) + sum(len(call.arguments) for call in one.calls) for one in messages
    )
    thought = sum(len(one.reasoning) + len(one.text) - len(one.text_without_thinking) for one in messages)
    kept_tokens = sent_tokens * said / max(said + thought, 1)
    if counted_tokens.bit_count() == 1:  # Windows are powers of two, and prompts seldom are.
        return counted_tokens < kept_tokens * 0.8
    # An engine that lists a window is believed, unless its count is just short of a power of two.
    if lists_window and counted_tokens < 0.97 * (1 << counted_tokens.bit_length()):
        return False
    return counted_tokens < min(kept_tokens / 2, said / _MOST_CHARS_PER_TOKEN)


def drops_unlisted_calls(model: str, counter: TokenCounter) -> bool:
    """An alias may hide the model's family, so its tokenizer's name and marks count too."""
    return bool(_CHECKS_NAMES.search(" ".join([model, counter.name, *counter.control_tokens])))


def refuses_salt(refusal: EngineRefusal) -> bool:
    """Whether the engine seems not to know the salt's member."""
    return (
        refusal.status in (400, 422)
        and SALT_KEY.encode() in refusal.content
        and any(word in refusal.content.lower() for word in _UNKNOWN_MEMBER_WORDS)
    )


def request_id_header(body: JsonObject, request_id: str) -> dict[str, str]:
    """vLLM names a request by this header, in its reply and its block trace, unless the body names it."""
    return {} if "request_id" in body else {"x-request-id": request_id}
