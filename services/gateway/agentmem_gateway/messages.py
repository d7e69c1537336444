"""Reading and making chat messages."""

import json
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agentmem_kv.text import JsonObject, dump_json
from agentmem_kv.tokens import TokenCounter

REASONING_FIELDS = ("reasoning", "reasoning_content")
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_MEDIA_TOKENS = 500
_ID_ALPHABET = string.ascii_letters + string.digits


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str

    @classmethod
    def of(cls, call: JsonObject) -> "Call":
        function = call.get("function") or {"arguments": {key: call[key] for key in call if key != "id"}}
        arguments = function.get("arguments") or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return cls(call.get("id") or "", function.get("name") or "", text)

    @cached_property
    def values(self) -> Any:
        """The parsed arguments, or their text if they are not JSON."""
        try:
            return json.loads(self.arguments or "{}", parse_float=_plain_number)
        except (ValueError, RecursionError):
            return self.arguments

    @cached_property
    def signature(self) -> str:
        """Equal for calls that differ only in their id, or in how their arguments were serialised."""
        try:
            return dump_json([self.name, self.values], sort_keys=True)
        except RecursionError:
            return dump_json([self.name, self.arguments])

    def as_json(self) -> JsonObject:
        return {
            "id": self.id,
            "type": "function",
            "function": {"name": self.name, "arguments": self.arguments},
        }


def _plain_number(spelling: str) -> float:
    # JavaScript writes 1.0 back as 1.
    number = float(spelling)
    return int(number) if number.is_integer() else number


def calls_of(message: JsonObject) -> list[Call]:
    return [Call.of(call) for call in message.get("tool_calls") or ()]


def with_arguments(call: JsonObject, arguments: str) -> JsonObject:
    if not call.get("function"):  # Another type of call, whose members count as its arguments.
        return {**call, **json.loads(arguments)}
    return {**call, "function": {**call["function"], "arguments": arguments}}


def text_of(message: JsonObject, joint: str = "\n") -> str:
    """Text parts are joined as vLLM joins them."""
    content = message.get("content")
    if isinstance(content, list):
        return joint.join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def without_thinking(reply: JsonObject) -> str:
    return _THINKING.sub("", text_of(reply, ""))


def media_of(message: JsonObject) -> list[JsonObject]:
    content = message.get("content")
    return [part for part in content if part.get("type") != "text"] if isinstance(content, list) else []


def media_tokens(message: JsonObject) -> int:
    """A low guess: what an image or a recording takes depends on the model, and only the engine knows."""
    return _MEDIA_TOKENS * len(media_of(message)) if isinstance(message.get("content"), list) else 0


def with_text(message: JsonObject, text: str) -> JsonObject:
    media = media_of(message)
    return {**message, "content": [{"type": "text", "text": text}, *media] if media else text}


def with_more_text(message: JsonObject, text: str) -> JsonObject:
    content = message.get("content")
    if isinstance(content, list):
        return {**message, "content": [*content, {"type": "text", "text": text}]}
    return {**message, "content": f"{content}\n\n{text}" if content else text}


def tool_result(call_id: str, text: str) -> JsonObject:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def made_call_id(seed: bytes) -> str:
    """Nine letters and digits, the only form that Mistral's templates accept."""
    return "".join(_ID_ALPHABET[byte % len(_ID_ALPHABET)] for byte in seed[:9])


def count_tokens(
    counter: TokenCounter, messages: Sequence[JsonObject], tools: Sequence[JsonObject] = ()
) -> int:
    """Tools as JSON, text, reasoning, call names and arguments, but not the chat template's own tokens."""
    texts = [json.dumps(tools, ensure_ascii=False)] if tools else []
    for message in messages:
        texts += [text_of(message), next((message[key] for key in REASONING_FIELDS if message.get(key)), "")]
        texts += [text for call in calls_of(message) for text in (call.name, call.arguments)]
    return sum(counter.size(text) for text in texts if text and isinstance(text, str))
