"""One recorded run of an agent, as chat messages."""

import json
from dataclasses import dataclass, field
from functools import cached_property

from agentmem_cli.made_requests import tool
from agentmem_cli.replaying import blind
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Trace:
    tools: list[JsonObject]
    messages: list[JsonObject]
    # So many messages come from an earlier run, as after a rewind. They were not asked for again.
    inherited: int = 0
    # By step, where a transcript tells: the time since the last reply, and the tokens written.
    pauses_s: dict[int, float] = field(default_factory=dict)
    output_tokens: dict[int, int] = field(default_factory=dict)

    @property
    def steps(self) -> list[int]:
        """Where the model replied."""
        return [
            at
            for at, message in enumerate(self.messages)
            if message["role"] == "assistant" and at > self.inherited
        ]

    @cached_property
    def needs(self) -> dict[int, list[str]]:
        """By step: the words that the model took from a tool result."""
        return {step: blind.needs(self.request(step), self.messages[step]) for step in self.steps}

    def request(self, step: int) -> JsonObject:
        return {"messages": self.messages[:step]} | ({"tools": self.tools} if self.tools else {})


def tools_called(messages: list[JsonObject]) -> list[JsonObject]:
    functions = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    return list({each["name"]: tool(each["name"], _arguments(each)) for each in functions}.values())


def _arguments(function: JsonObject) -> JsonObject:
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:  # Models do write broken calls.
        return {}
    return arguments if isinstance(arguments, dict) else {}
