"""Blind steps: those in which the recorded model used a word that the prompt no longer holds.

A step needs a word if its reply has the word, the word is rare, and the client's request has it in a tool
result and nowhere else. The same holds for each line that an edit quotes from a file.
This is a floor on harm, since an agent also needs what it reads and does not quote.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agentmem_cli.replaying.prompts import texts
from agentmem_kv.text import JsonObject

_WORD = re.compile(r"[A-Za-z0-9_][\w./-]{3,}\w")
_RARE = re.compile(r"[\d_/]|[a-z][A-Z]|\w\.\w")
_QUOTING_KEY = re.compile(r"old_?(?:str|string|text)", re.IGNORECASE)
_PATCH = "*** Begin Patch"


class Needs:
    """For a conversation that grows."""

    def __init__(self, request: JsonObject) -> None:
        self._results, self._others = "", "\n".join(texts(request | {"messages": []}))
        self.add(request["messages"])

    def add(self, messages: Sequence[JsonObject]) -> None:
        self._results += "\n" + "\n".join(
            texts({"messages": [each for each in messages if each["role"] == "tool"]})
        )
        self._others += "\n" + "\n".join(
            texts({"messages": [each for each in messages if each["role"] != "tool"]})
        )

    def of(self, reply: JsonObject) -> list[str]:
        written = [("", text) for text in texts({"messages": [reply | {"tool_calls": None}]})]
        for call in reply.get("tool_calls") or ():
            try:
                written += _leaves("", json.loads(call["function"]["arguments"]))
            except ValueError:
                written.append(("", call["function"]["arguments"]))
        words = filter(_RARE.search, set(_WORD.findall("\n".join(text for _, text in written))))
        rare = sorted({*words, *(line for key, text in written for line in _quoted_lines(key, text))} - {""})
        # A word was most often used just before, so the search goes backwards.
        return [word for word in rare if self._others.rfind(word) < 0 <= self._results.rfind(word)]


def needs(request: JsonObject, reply: JsonObject) -> list[str]:
    return Needs(request).of(reply)


@dataclass
class BlindSteps:
    blind: int = 0
    with_a_need: int = 0

    def admit(self, needed: list[str], prompt: JsonObject) -> None:
        if needed:
            shown = "\n".join(texts(prompt))
            self.with_a_need += 1
            self.blind += not all(shown.rfind(word) >= 0 for word in needed)

    @property
    def share(self) -> float:
        return self.blind / max(self.with_a_need, 1)

    def __str__(self) -> str:
        return f"{self.blind} of {self.with_a_need} ({self.share:.1%})"


def _quoted_lines(key: str, text: str) -> list[str]:
    """The lines that an edit takes from the file, without their indentation."""
    if _QUOTING_KEY.fullmatch(key):
        return [line.strip() for line in text.split("\n")]
    patch = text.partition(_PATCH)[2]
    return [line[1:].strip() for line in patch.split("\n") if line.startswith((" ", "-"))]


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each value with the name of its argument."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(name, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(key, item)
    else:
        yield key, str(value)
