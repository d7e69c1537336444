"""References in the arguments of the client's tools: expanded on the way out, folded back on the way in."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from typing import Any

from agentmem_gateway import retriever as retriever_client
from agentmem_gateway.chain import derive
from agentmem_gateway.context import Context
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.memory.mcp_listing import keeps_references
from agentmem_gateway.messages import Call, calls_of, text_of, with_arguments
from agentmem_gateway.prompt import Prompt
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Retriever
from agentmem_gateway.schema import Schema
from agentmem_gateway.shown import Shown
from agentmem_gateway.store import Draft, Store
from agentmem_kv import exact_json
from agentmem_kv.errors import Corrupt, InvalidRequest, NotFound, Unavailable
from agentmem_kv.references import ANY_REFERENCE, OMISSION_MARKER, WHOLE_REFERENCE
from agentmem_kv.text import decode, shorten

MAX_EXPANDED_CHARS = 32 << 20
_BESIDE_CHARS = 12


class BadCall(Exception):
    """A call that must not reach the client. The message is for the model."""


@dataclass
class Expansion:
    """One call, as the model made it and as the client gets it."""

    call: Call
    arguments: str
    used: list[Shown] = field(default_factory=list)


class Expander:
    def __init__(self, context: Context, store: Store, retriever: Retriever) -> None:
        self._context, self._store, self._retriever = context, store, retriever
        self._prompt, self._caller = context.prompt, context.prompt.setup.caller
        # By all the calls of one reply.
        self._added_chars = 0

    async def expand(self, call: Call) -> Expansion:
        expansion = Expansion(call, call.arguments)
        if not any(sign in call.arguments for sign in ("mem:", "⋯", "\\u")):
            return expansion
        if keeps_references(self._prompt.setup.request.tools, call.name):
            return expansion
        try:
            value = await self._walk(
                exact_json.loads(call.arguments),
                Schema.for_tool(self._prompt.setup.request.tools, call.name),
                expansion,
            )
        except (ValueError, RecursionError):
            self._check_text(call.arguments, "The arguments are not valid JSON, so {} cannot be filled in.")
            return Expansion(call, call.arguments)
        if expansion.used:
            expansion.arguments = await asyncio.to_thread(exact_json.dumps, value, spaced=True)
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
        if not self._prompt.shown:
            return
        for found in ANY_REFERENCE.finditer(text):
            if self._prompt.find(found[1]):
                raise BadCall(complaint.format(found[0]))
        for marker in OMISSION_MARKER.finditer(text):
            if not self._is_ordinary(marker):
                raise BadCall(
                    f"The arguments hold {marker[0]}, which marks text that an excerpt left out. Writing it"
                    " would lose that text. Pass the reference itself, or read the missing part first."
                )

    def _is_ordinary(self, marker: re.Match[str]) -> bool:
        """Whether a user wrote it, or it is copied from a tool's result with the text beside it."""
        text, (start, end) = marker.string, marker.span()
        sides = {text[max(0, start - _BESIDE_CHARS) : end].strip(), text[start : end + _BESIDE_CHARS].strip()}
        sides = (sides - {marker[0]}) or sides
        return any(
            any(side in text_of(each) for side in (sides if each["role"] == "tool" else [marker[0]]))
            for each in self._prompt.setup.request.messages
            if each["role"] != "assistant"
        )

    async def _resolve(self, digits: str, fragment: str, schema: Schema, expansion: Expansion) -> Any:
        original = self._prompt.find(digits)
        if original is None:
            raise BadCall(unknown_reference(self._prompt, digits))
        types, wants_structure = schema.types(), schema.wants_structure()
        try:
            if fragment or wants_structure:
                text = await self._context.repairing(lambda: self._part(original, fragment))
                value = await asyncio.to_thread(_converted, text, types, wants_structure)
            else:
                value = text = await self._context.repairing(lambda: self._whole(original))
        except (InvalidRequest, NotFound, Corrupt, ValueError) as error:
            raise BadCall(
                f"{original.reference}#{shorten(fragment, 100)}".rstrip("#") + f": {error}"
            ) from None
        self._added_chars += len(text)
        if self._added_chars > MAX_EXPANDED_CHARS:
            raise BadCall(f"The references expand to more than the limit of {MAX_EXPANDED_CHARS} characters.")
        expansion.used.append(replace(original, units=()))
        return value

    async def _whole(self, original: Shown) -> str:
        return decode(
            b"".join([piece async for piece in self._store.read_original(self._caller, original.digest)])
        )

    async def _part(self, original: Shown, fragment: str) -> str:
        """As JSON."""
        try:
            return await self._retriever.resolve(self._caller, original, fragment)
        except Unavailable:
            self._caller.degraded.add(retriever_client.PART)
        text = await self._whole(original)  # If it is the store that is down, this says so to the client.
        if fragment:
            raise ValueError("a part of it cannot be read right now. Write the value itself")
        return text


def _converted(value_json: str, types: set[str], wants_structure: bool) -> Any:
    value = exact_json.loads(value_json)
    if wants_structure and exact_json.is_text(value):
        try:
            return exact_json.loads(value)
        except ValueError:
            raise ValueError("it is text, but this argument takes an object or an array") from None
    if types - {"null"} == {"string"} and value is not None and not exact_json.is_text(value):
        return exact_json.dumps(value, spaced=True)
    return value


def unknown_reference(prompt: Prompt, written: str) -> str:
    known = ", ".join(each.reference for each in list(prompt.shown.values())[-10:])
    advice = f"Use one of: {known}." if known else "Every tool result so far is shown whole."
    tools = prompt.setup.request.tools
    for name in (str((each.get("function") or {}).get("name")) for each in tools):
        if name.endswith("recall") and keeps_references(tools, name):
            advice = f"The tool {name} reads what was offloaded elsewhere. {advice}"
    return f"{shorten(written, 80)!r} is not a reference of this conversation. {advice}"


def record_ids(scope_id: bytes, parent_id: bytes, expanded: Call) -> list[bytes]:
    """One holds where a client has trimmed its history, the other where it renames its calls."""
    return [
        derive(scope_id, "arguments", expanded.id, expanded.signature),
        derive(parent_id, "arguments", expanded.signature),
    ]


def records(prompt: Prompt, expansion: Expansion) -> list[Draft]:
    """They let an echo of the expanded call be folded back even where its node is not found."""
    counter, call = prompt.setup.model.counter, expansion.call
    message = {"role": "assistant", "tool_calls": [call.as_json()]}
    sizes = counter.size(expansion.arguments), counter.size(call.arguments)
    rendering = Rendering([message], *sizes, tuple(expansion.used))
    expanded = replace(call, arguments=expansion.arguments)
    ids = record_ids(prompt.setup.scope_id, prompt.tip_id, expanded)
    return [Draft(each, rendering, replace=True) for each in ids]


async def fold_back(conversation: Conversation, store: Store) -> None:
    """Puts the model's references back into the calls that are new to the conversation."""
    setup, parents = conversation.setup, [conversation.root_id, *conversation.ids]
    wanted = {
        at: [record_ids(setup.scope_id, parents[at], call) for call in calls]
        for at in conversation.new
        if (calls := calls_of(conversation.sent[at]))
    }
    if known := await store.find(
        setup.caller, [one for each in wanted.values() for ids in each for one in ids]
    ):
        for at, each in wanted.items():
            found = [next(filter(None, map(known.get, ids)), None) for ids in each]
            conversation.renderings[at] = _folded_back(conversation.renderings[at], found)


def _folded_back(rendering: Rendering, recorded: list[Rendering | None]) -> Rendering:
    message = rendering.messages[0]
    calls, tokens, shown = [], rendering.tokens_after, rendering.shown
    for call, found in zip(message["tool_calls"], recorded, strict=True):
        if found:
            call = with_arguments(call, calls_of(found.messages[0])[0].arguments)
            tokens += found.tokens_after - found.tokens_before
            shown += found.shown
        calls.append(call)
    return replace(
        rendering, messages=[message | {"tool_calls": calls}], tokens_after=max(tokens, 1), shown=shown
    )
