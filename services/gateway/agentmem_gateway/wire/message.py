"""The message model: what the gateway knows of a message, whichever protocol it came in.

Each object keeps the JSON that it was read from in `raw`. Only a wire may look inside `raw`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentmem_kv.text import JsonObject, dump_json

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


@dataclass(frozen=True)
class Call:
    """A model's call to a tool."""

    id: str
    name: str
    arguments: str
    # False for other types of call. Their arguments are a summary of the call, and follow no schema.
    is_function: bool = True
    raw: JsonObject = field(default_factory=dict)

    @cached_property
    def values(self) -> Any:
        """The parsed arguments, or their text if they are not JSON."""
        try:
            return _ARGUMENTS.decode(self.arguments or "{}")
        except (ValueError, RecursionError):
            return self.arguments

    @cached_property
    def signature(self) -> str:
        """Equal for calls that differ only in their id, or in how their arguments were serialised."""
        try:
            return dump_json([self.name, self.values], sort_keys=True)
        except RecursionError:
            return dump_json([self.name, self.arguments])


def _plain_number(spelling: str) -> float:
    # A JavaScript client echoes 1.0 as 1, so both must give the same signature.
    number = float(spelling)
    return int(number) if number.is_integer() else number


_ARGUMENTS = json.JSONDecoder(parse_float=_plain_number)


@dataclass(frozen=True, slots=True)
class Part:
    """One item of a message whose content is a list."""

    # None for an image, a recording or anything else that is not text.
    text: str | None
    # The protocol's name for this type of part.
    kind: str = ""
    # Whether a text part carries more than its text, such as a cache mark.
    has_options: bool = False
    raw: JsonObject = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Message:
    """One message. A tool message holds exactly one result."""

    # "system", "developer", "user", "assistant", "tool", or a role that the gateway does not know.
    role: str
    # Text parts are joined by a line feed, as vLLM joins them.
    text: str
    reasoning: str
    calls: tuple[Call, ...]
    # For a tool result: the id of the call that it answers.
    call_id: str
    # The speaker's name, or for a tool result the tool's. Most clients send none.
    name: str
    # None if the content is not a list.
    parts: tuple[Part, ...] | None
    media: tuple[Part, ...]
    raw: JsonObject
    # The name of the wire that can read `raw`. Chat's is empty.
    wire: str = ""

    @property
    def text_without_thinking(self) -> str:
        """A reply's text without the <think> block that an engine with no reasoning parser leaves in it."""
        text = "".join(part.text or "" for part in self.parts) if self.parts else self.text
        return _THINKING.sub("", text)


@dataclass(frozen=True, slots=True)
class Tool:
    # Empty for a tool that is not a function.
    name: str
    description: str
    # A JSON Schema.
    parameters: JsonObject | None
    raw: JsonObject
    # The tools inside it, if it is only a group.
    members: tuple["Tool", ...] = ()
    # Whether the client wants it left out of the prompt until a search for tools has loaded it.
    loads_late: bool = False


def each_tool(tools: Sequence[Tool]) -> Iterator[Tool]:
    """The tools, with each group's members in place of the group."""
    return (inner for tool in tools for inner in tool.members or (tool,))


def find_tool(tools: Sequence[Tool], name: str) -> Tool:
    """A tool that is not listed has no description and no schema."""
    return next((tool for tool in each_tool(tools) if tool.name == name), None) or Tool(name, "", None, {})
