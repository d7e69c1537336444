"""Recorded agent runs: JSON Lines with `messages`, and perhaps `tools`, in OpenAI's form."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agentmem_bench import blind
from agentmem_bench.datasets.case import read_records
from agentmem_bench.prompts import tool
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Trace:
    tools: list[JsonObject]
    messages: list[JsonObject]

    @property
    def steps(self) -> list[int]:
        """Where the model replied."""
        return [at for at, message in enumerate(self.messages) if message["role"] == "assistant" and at]

    @cached_property
    def needs(self) -> dict[int, list[str]]:
        """By step: the words that the model took from a tool result."""
        return {step: blind.needs(self.request(step), self.messages[step]) for step in self.steps}

    def request(self, step: int) -> JsonObject:
        return {"messages": self.messages[:step]} | ({"tools": self.tools} if self.tools else {})


def read(path: Path) -> Iterator[Trace]:
    for number, record in enumerate(read_records(path), 1):
        messages = record.get("messages") if isinstance(record, dict) else None
        if not isinstance(messages, list) or not all(isinstance(m, dict) and "role" in m for m in messages):
            raise AgentMemError(f"{path}, run {number}: 'messages' must be a list of messages with roles")
        yield Trace(record.get("tools") or _tools_called(messages), messages)


def _tools_called(messages: list[JsonObject]) -> list[JsonObject]:
    functions = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    return list({each["name"]: tool(each["name"], _arguments(each)) for each in functions}.values())


def _arguments(function: JsonObject) -> JsonObject:
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:  # Models do write broken calls.
        return {}
    return arguments if isinstance(arguments, dict) else {}
