"""What each protocol must provide. `tests/gateway/wire/test_contract.py` holds a wire to it.

A wire is a lens over the client's own JSON. It never translates: it edits only the members that it is
asked to, so members that the gateway does not know pass through in both directions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agentmem_gateway.wire.message import Call, Message, Part, Tool
from agentmem_gateway.wire.reply import Facts, Reply, Report
from agentmem_gateway.wire.sse import Event
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject, dump_json


@dataclass(frozen=True)
class Request:
    """A request for a reply. To edit one, replace its messages, tools or `max_tokens`, and write it."""

    wire: "Wire"
    model: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    stream: bool
    # Whether it asks for one answer, and not for several alternatives.
    single: bool
    # False if the client forbids tool calls, or forces a call to one tool.
    free_to_call: bool
    max_tokens: int | None
    # The client's own name for its end user, and its own cache salt.
    user: str | None
    cache_salt: str | None
    raw: JsonObject

    def forces(self, tool: Tool) -> bool:
        """Whether the client's choice of tools names this one. The engine then decodes by its schema."""
        choice = self.raw.get("tool_choice")
        return isinstance(choice, dict) and f'{tool.name.rpartition("__")[2]}"' in dump_json(choice)

    def with_model(self, model: str) -> "Request":
        return replace(self, model=model, raw=self.raw | {"model": model})


class MessageLens(Protocol):
    """Reads, edits and makes one protocol's messages. An edit returns a new object."""

    def read_message(self, raw: JsonObject) -> Message: ...

    def read_tool(self, raw: JsonObject) -> Tool: ...

    def without_marks(self, raw: JsonObject) -> JsonObject:
        """A tool or a message of the head, without the members that differ between equal requests."""

    def identity(self, message: Message) -> bytes:
        """Equal for a reply and for any client's echo of it. These bytes are part of the stored format."""

    def replay(self, stored: Message, sent: Message) -> Message:
        """The stored message, with the members that the gateway does not know taken from the sent one."""

    def make_text(self, role: str, text: str) -> Message: ...

    def make_call(self, call_id: str, name: str, arguments: str) -> Message:
        """An assistant message that holds only this call."""

    def make_result(self, call_id: str, text: str) -> Message: ...

    def make_tool(self, name: str, description: str, parameters: JsonObject) -> Tool: ...

    def with_definition(self, tool: Tool, description: str, parameters: JsonObject) -> Tool:
        """The same function with another description and schema, which the engine need not enforce."""

    def with_members(self, group: Tool, members: Sequence[Tool]) -> Tool:
        return group

    def loads_tools(self, message: Message) -> bool:
        """Whether the message is part of the client's own search for tools, and so must outlast folds."""
        return False

    def with_loaded_tools(self, message: Message, describe: Callable[[str], str]) -> Message:
        """Where the message only names the tools that it loads, it gets each tool's text instead."""
        return message

    def with_text(self, message: Message, text: str) -> Message:
        """Replaces all the text. Media stay."""

    def with_more_text(self, message: Message, text: str) -> Message: ...

    def with_words_of(self, message: Message, source: Message) -> Message:
        """Takes the text and the reasoning from `source`, where `source` has them."""

    def with_calls(self, message: Message, calls: Sequence[Call]) -> Message: ...

    def with_arguments(self, call: Call, arguments: str) -> Call: ...

    def with_id(self, call: Call, call_id: str) -> Call: ...

    def as_canonical(self, message: Message, content: str | Sequence[Part]) -> Message:
        """A system message with this content, and with its members in one fixed order."""

    def as_history(self, reply: Message, calls: Sequence[Call]) -> Message:
        """A reply with these calls, in the form in which it goes back into a prompt."""

    def join_rounds(self, hidden: Sequence[Message], last: Message, calls: Sequence[Call]) -> Message:
        """The client's reply: the text and reasoning of all the model's rounds, and these calls."""


class StreamReader(Protocol):
    """Reads the events of one engine round."""

    def read(self, event: Event) -> JsonObject | None:
        """The event's payload, if it has one. Raises EngineRefusal if the event is an error."""

    def check_complete(self) -> None:
        """Raises EngineUnreachable if the stream has ended before the reply did."""


class Relay(Protocol):
    """Turns the engine's rounds into one reply for the client. Its state lasts over all the rounds.

    A payload is the JSON of a whole reply, or of one event of a stream.
    """

    def start_round(self) -> None: ...

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        """Returns what the client may see at once. Calls are held back, because they may stay hidden."""

    def keep_alive(self) -> Sequence[JsonObject]:
        """What tells a waiting client that its reply is still coming. If nothing, it gets a comment."""

    def end_round(self) -> Reply: ...

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        """Returns all that the client has not yet seen of its reply."""


class Wire(MessageLens, Protocol):
    # Part of the stored format. Chat's is empty, because released stores have none.
    name: str
    # The route, which is the same on the gateway and on the engine.
    path: str
    # The route that counts a request's tokens, if the protocol has one.
    count_path: str = ""
    # The keys of a tool's definition that come first in its canonical form.
    tool_key_order: Sequence[str]
    # What follows the last event of a stream.
    stream_end: bytes

    def why_passed_through(self, body: Any) -> str:
        """The member by which the request leans on state in the engine, which hides its prompt. Or empty."""
        return ""

    def read_request(self, body: Any) -> Request:
        """Raises InvalidRequest if a member that the gateway relies on is wrong."""

    def with_tools_in_head(self, request: Request) -> Request:
        """Moves the tools that messages declare into the request's own list."""
        return request

    def write_request(self, request: Request, spent_tokens: int = 0) -> JsonObject:
        """`spent_tokens` is how much the model has already written, in hidden rounds."""

    def for_round(self, body: JsonObject, *, after_hidden_round: bool) -> JsonObject:
        """Adds to a written request what the gateway itself needs from the round, such as usage."""

    def read_facts(self, payload: JsonObject) -> Facts: ...

    def stream_reader(self) -> StreamReader: ...

    def relay(self, request: Request, hidden_tool: str) -> Relay:
        """A call to `hidden_tool` is kept from the client, even if the engine streams it as text."""

    def write_event(self, payload: JsonObject) -> bytes: ...

    def write_error(self, error: AgentMemError) -> JsonObject:
        """The body of an error response, which is also the payload of an error in a stream."""
