"""Recorded agent runs: JSON Lines of request bodies, in any of the three protocols."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from agentmem_bench import blind, protocols
from agentmem_bench.datasets.case import read_records
from agentmem_cli.made_requests import tool
from agentmem_kv.errors import AgentMemError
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


def read(path: Path) -> Iterator[Trace]:
    for number, record in enumerate(read_records(path), 1):
        try:
            chat = _as_chat(record)
            trace = Trace(chat.get("tools") or tools_called(chat["messages"]), chat["messages"])
            trace.needs  # noqa: B018 (it looks at every message, so a bad one shows here)
        except (KeyError, TypeError, AttributeError) as error:
            raise AgentMemError(
                f"{path}, run {number}: 'messages' must be a list of messages with roles, as in a request of"
                f" chat or Messages, or 'input' a list of Responses items ({type(error).__name__}: {error})"
            ) from error
        yield trace


def _as_chat(body: Any) -> Any:
    if "input" in body:
        return protocols.responses.as_chat(body)
    contents = [message.get("content") for message in body["messages"]]
    kinds = {block["type"] for content in contents if isinstance(content, list) for block in content}
    has_schemas = any("input_schema" in each for each in body.get("tools") or ())
    is_messages = "system" in body or has_schemas or kinds & {"tool_use", "tool_result"}
    return protocols.messages.as_chat(body) if is_messages else body


def tools_called(messages: list[JsonObject]) -> list[JsonObject]:
    functions = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    return list({each["name"]: tool(each["name"], _arguments(each)) for each in functions}.values())


def _arguments(function: JsonObject) -> JsonObject:
    try:
        arguments = json.loads(function["arguments"])
    except ValueError:  # Models do write broken calls.
        return {}
    return arguments if isinstance(arguments, dict) else {}
