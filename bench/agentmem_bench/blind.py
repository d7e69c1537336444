"""Blind steps: those in which the recorded model used a word that the prompt no longer holds.

A step needs a word if its reply has the word, the word is rare, and the client's request has it in a tool
result and nowhere else. This is a floor on harm, since an agent also needs what it reads and does not quote.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentmem_bench.prompts import texts
from agentmem_kv.text import JsonObject

_WORD = re.compile(r"[A-Za-z0-9_][\w./-]{3,}\w")
_RARE = re.compile(r"[\d_/]|[a-z][A-Z]|\w\.\w")


def needs(request: JsonObject, reply: JsonObject) -> list[str]:
    written = texts({"messages": [reply | {"tool_calls": None}]})
    for call in reply.get("tool_calls") or ():
        try:
            written += _leaves(json.loads(call["function"]["arguments"]))
        except ValueError:
            written.append(call["function"]["arguments"])
    rare = sorted(filter(_RARE.search, set(_WORD.findall("\n".join(written)))))
    results = [message for message in request["messages"] if message["role"] == "tool"]
    others = request | {"messages": [message for message in request["messages"] if message["role"] != "tool"]}
    in_results, elsewhere = "\n".join(texts({"messages": results})), "\n".join(texts(others))
    return [word for word in rare if word not in elsewhere and word in in_results]


@dataclass
class BlindSteps:
    blind: int = 0
    with_a_need: int = 0

    def admit(self, needed: list[str], prompt: JsonObject) -> None:
        if needed:
            shown = "\n".join(texts(prompt))
            self.with_a_need += 1
            self.blind += not all(word in shown for word in needed)

    @property
    def share(self) -> float:
        return self.blind / max(self.with_a_need, 1)

    def __str__(self) -> str:
        return f"{self.blind} of {self.with_a_need} ({self.share:.1%})"


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield str(value)
