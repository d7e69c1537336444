"""Expanding the references in the model's calls, so that the client's tools get the real content."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from agentmem_gateway.assemble.repair import repairing
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.own_tools import keeps_references
from agentmem_gateway.conversation.stored import Shown
from agentmem_gateway.conversation.tool_schema import Schema
from agentmem_gateway.reply import deferred_tools, quotes
from agentmem_gateway.reply.file_text import text_to_pass_on
from agentmem_gateway.reply.window import Window
from agentmem_gateway.wire.message import Call
from agentmem_kv import exact_json
from agentmem_kv.errors import Corrupt, InvalidRequest, NotFound, Unavailable
from agentmem_kv.references import ANY_REFERENCE, OMISSION_MARKER, WHOLE_REFERENCE
from agentmem_kv.text import decode, shorten

# For all the calls of one reply together.
MAX_EXPANDED_CHARS = 32 << 20
_BESIDE_CHARS = 12
# Arguments without any of these hold neither a reference nor an omission marker, not even an escaped one.
_SIGNS = ("mem:", "⋯", "\\u")


class BadCall(Exception):
    """A call that must not reach the client. The message is for the model."""


@dataclass
class Expansion:
    """One call, as the model wrote it and as the client gets it."""

    written: Call
    expanded: Call
    # How many more characters the call's references may add.
    allowed_chars: int
    added_chars: int = 0
    used: list[Shown] = field(default_factory=list)


class Expander:
    def __init__(self, window: Window, store: RequestStore, retriever: Retriever, degraded: Degraded) -> None:
        self._window, self._store, self._retriever, self._degraded = window, store, retriever, degraded
        self._tenant, self._request = window.conversation.tenant, window.conversation.request

    async def expand(self, call: Call, added_chars: int) -> Expansion:
        """`added_chars` is what the reply's earlier calls have expanded to. Raises BadCall."""
        mended, conversation = call, self._window.conversation
        if quotes.may_quote(conversation, call):
            mended = await asyncio.to_thread(quotes.restored, conversation, call)
        expansion = await self._filled_in(mended, MAX_EXPANDED_CHARS - added_chars)
        with suppress(ValueError, RecursionError):
            expansion.expanded = deferred_tools.typed(self._window, expansion.expanded)
        return replace(expansion, written=call)

    async def _filled_in(self, call: Call, allowed_chars: int) -> Expansion:
        expansion, tools = Expansion(call, call, allowed_chars), self._request.tools
        if not any(sign in call.arguments for sign in _SIGNS) or keeps_references(tools, call.name):
            return expansion
        try:
            value = await self._walk(
                exact_json.loads(call.arguments), Schema.for_tool(tools, call.name), expansion
            )
        except (ValueError, RecursionError):
            self._check_text(call.arguments, "The arguments are not valid JSON, so {} cannot be filled in.")
            return Expansion(call, call, allowed_chars)
        if expansion.used:
            arguments = await asyncio.to_thread(exact_json.dumps, value, spaced=True)
            expansion.expanded = self._request.wire.with_arguments(call, arguments)
        return expansion

    async def _walk(self, value: Any, schema: Schema, expansion: Expansion) -> Any:
        if isinstance(value, dict):
            for key in value:
                self._check_text(key, "{} cannot be the name of a member.")
            return {key: await self._walk(item, schema.member(key), expansion) for key, item in value.items()}
        if isinstance(value, list):
            return [await self._walk(item, schema.item(index), expansion) for index, item in enumerate(value)]
        if not exact_json.is_text(value):
            return value
        if whole := WHOLE_REFERENCE.fullmatch(value.strip()):
            return await self._resolve(whole[1], whole[2] or "", schema, expansion)
        self._check_text(
            value,
            "{} stands inside longer text, where the tool cannot read it. Pass it as the whole value of an"
            " argument, or read the part that you need and write that.",
        )
        return value

    def _check_text(self, text: str, complaint: str) -> None:
        """Refuses text that holds a known reference, or a marker that the model copied from a view."""
        if not self._window.known.by_digest and not self._window.conversation.pointers:
            return
        for found in ANY_REFERENCE.finditer(text):
            if self._window.known.find(found[1]):
                raise BadCall(complaint.format(found[0]))
        for marker in OMISSION_MARKER.finditer(text):
            if not self._is_from_client(marker):
                raise BadCall(
                    f"The arguments hold {marker[0]}, which marks text that an excerpt left out. Writing it"
                    " would lose that text. Pass the reference itself, or read the missing part first."
                )

    def _is_from_client(self, marker: re.Match[str]) -> bool:
        """Whether a user wrote the marker, or a tool's result has it with the same text beside it."""
        text, (start, end) = marker.string, marker.span()
        sides = {text[max(0, start - _BESIDE_CHARS) : end].strip(), text[start : end + _BESIDE_CHARS].strip()}
        sides = (sides - {marker[0]}) or sides
        return any(
            any(side in message.text for side in (sides if message.role == "tool" else [marker[0]]))
            for message in self._request.messages
            if message.role != "assistant"
        )

    async def _resolve(self, digits: str, fragment: str, schema: Schema, expansion: Expansion) -> Any:
        if (original := await self._window.find_original(digits)) is None:
            raise BadCall(unknown_reference(self._window, digits))
        conversation = self._window.conversation
        try:
            if fragment or schema.wants_structure():
                text = await repairing(conversation, self._store, lambda: self._part(original, fragment))
                value = await asyncio.to_thread(_as_wanted, text, schema)
            else:
                result = await repairing(conversation, self._store, lambda: self._whole(original))
                value = text = await asyncio.to_thread(text_to_pass_on, conversation, result)
        except (InvalidRequest, NotFound, Corrupt, ValueError) as error:
            written = f"{original.reference}#{shorten(fragment, 100)}".rstrip("#")
            raise BadCall(f"{written}: {error}") from error
        expansion.added_chars += len(text)
        if expansion.added_chars > expansion.allowed_chars:
            raise BadCall(f"The references expand to more than the limit of {MAX_EXPANDED_CHARS} characters.")
        expansion.used.append(original.named_only())
        return value

    async def _whole(self, original: Shown) -> str:
        return decode(b"".join([piece async for piece in self._store.read_original(original.digest)]))

    async def _part(self, original: Shown, fragment: str) -> str:
        """The part that the fragment names, as JSON."""
        try:
            return await self._retriever.resolve(self._tenant, original, fragment)
        except Unavailable:
            self._degraded.add(retriever_client.PART)
        # The retriever also fails when the store is down. In that case this read tells the client so.
        text = await self._whole(original)
        if fragment:
            raise ValueError("a part of it cannot be read right now. Write the value itself")
        return text


def _as_wanted(value_json: str, schema: Schema) -> Any:
    """Parses a text where the schema wants structure, and serialises structure where it wants a text."""
    value = exact_json.loads(value_json)
    if schema.wants_structure() and exact_json.is_text(value):
        try:
            return exact_json.loads(value)
        except ValueError as error:
            raise ValueError("it is text, but this argument takes an object or an array") from error
    if schema.types() - {"null"} == {"string"} and value is not None and not exact_json.is_text(value):
        return exact_json.dumps(value, spaced=True)
    return value


def unknown_reference(window: Window, written: str) -> str:
    """What the model is told about a reference that the conversation does not have."""
    known = ", ".join(shown.reference for shown in list(window.known.by_digest.values())[-10:])
    advice = f"Use one of: {known}. " if known else ""
    advice += (
        "If you saw it before the history was shortened, it can no longer be read here. Then call the tool"
        " that gave that result again."
    )
    tools = window.conversation.request.tools
    for tool in tools:
        if tool.name.endswith("recall") and keeps_references(tools, tool.name):
            advice = f"The tool {tool.name} reads what was offloaded elsewhere. {advice}"
    return f"{shorten(written, 80)!r} is not a reference of this conversation. {advice}"
