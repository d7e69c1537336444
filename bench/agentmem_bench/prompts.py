"""Making requests, and measuring them.

A prompt's size is its tools as JSON, plus the text, call names and arguments of every message.
"""

import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import load_tokenizer

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CACHE_KEY_FIELDS = ("model", "cache_salt", "tools", "messages")


def texts(request: JsonObject) -> list[str]:
    found = [json.dumps(request["tools"], ensure_ascii=False)] if request.get("tools") else []
    for message in request["messages"]:
        content = message.get("content") or ""
        found.append(
            content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        )
        found += [
            call["function"][key] for call in message.get("tool_calls") or () for key in ("name", "arguments")
        ]
    return [text for text in found if text]


def extends(later: JsonObject, earlier: JsonObject) -> bool:
    """Whether an engine that has cached the earlier prompt can reuse all of it for the later one.

    The prompts are compared as JSON text, because a chat template prints keys in the order given.
    """
    prefix = later | {"messages": later["messages"][: len(earlier["messages"])]}
    return all(json.dumps(prefix.get(name)) == json.dumps(earlier.get(name)) for name in _CACHE_KEY_FIELDS)


class Meter:
    def __init__(self, tokenizer: str) -> None:
        self.counter = load_tokenizer(tokenizer)
        self.ids = lru_cache(4096)(self.counter.ids)

    def size(self, request: JsonObject) -> int:
        return sum(len(self.ids(text)) for text in texts(request))


@dataclass
class PrefixCache:
    """A perfect prefix cache: of unlimited size, and exact to the token."""

    meter: Meter
    uncached_tokens: int = 0
    sizes: list[int] = field(default_factory=list)
    _root: dict[str, Any] = field(default_factory=dict)

    def admit(self, request: JsonObject) -> None:
        node = self._root
        for text in texts(request):
            if text not in node:
                ids = self.meter.ids(text)
                rivals = [self.meter.ids(each) for each in node if each[0] == text[0]]
                self.uncached_tokens += len(ids) - max((_shared(ids, each) for each in rivals), default=0)
                node[text] = {}
            node = node[text]
        self.sizes.append(self.meter.size(request))

    @property
    def largest_prompt_tokens(self) -> int:
        return max(self.sizes, default=0)


def _shared(first: list[int], second: list[int]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
