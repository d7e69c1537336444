"""Measuring prompts.

A prompt's size is its tools as JSON, plus the text, call names and arguments of every message.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from os.path import commonprefix
from typing import Any

from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import ESTIMATE, load_tokenizer

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LONGEST_TOKEN_CHARS = 200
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
        """Without a tokenizer's name, counts are estimates."""
        self.counter = load_tokenizer(tokenizer) if tokenizer else ESTIMATE
        self._counts: dict[int, int] = {}

    def count(self, text: str) -> int:
        if (key := hash(text)) not in self._counts:
            self._counts[key] = self.counter.count(text)
        return self._counts[key]

    def size(self, request: JsonObject) -> int:
        return sum(map(self.count, texts(request)))

    def shared_tokens(self, text: str, others: Iterable[str]) -> int:
        """The tokens with which it starts like one of the others."""
        starts = ((len(commonprefix([text, other])), other) for other in others)  # noqa: RUF071 (no paths)
        chars, other = max(starts, default=(0, ""))
        if not (chars and self.counter.name):
            return self.counter.count(text[:chars])
        ours, theirs = (self.counter.ids(each[: chars + _LONGEST_TOKEN_CHARS]) for each in (text, other))
        return sum(1 for _ in takewhile(bool, map(eq, ours, theirs)))


@dataclass
class PrefixCache:
    """A perfect prefix cache: of unlimited size, and exact to the token."""

    meter: Meter
    uncached_tokens: int = 0
    sizes: list[int] = field(default_factory=list)
    _root: dict[str, Any] = field(default_factory=dict)

    def admit(self, request: JsonObject) -> None:
        self.admit_texts(texts(request))

    def admit_texts(self, prompt: Sequence[str]) -> None:
        node = self._root
        for text in prompt:
            if text not in node:
                self.uncached_tokens += self.meter.count(text) - self.meter.shared_tokens(text, node)
                node[text] = {}
            node = node[text]
        self.sizes.append(sum(map(self.meter.count, prompt)))

    @property
    def largest_prompt_tokens(self) -> int:
        return max(self.sizes, default=0)
