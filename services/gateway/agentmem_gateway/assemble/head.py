"""Putting a prompt's head, its tools and leading system messages, into canonical form."""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from agentmem_gateway.clients.canonicalizer import PART, Canonical, Canonicalizer
from agentmem_gateway.clients.engine_quirks import drops_unlisted_calls
from agentmem_gateway.conversation import catalogue, known_clients, recall_tool, stored
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.head import Head, HeadAdditions, HeadCopy
from agentmem_gateway.conversation.tokens import count_tokens
from agentmem_gateway.wire.message import Message, Tool
from agentmem_gateway.wire.protocol import Request, Wire
from agentmem_kv.errors import Unavailable
from agentmem_kv.lru import Lru
from agentmem_kv.text import JsonObject, dump_json
from agentmem_kv.tokens import TokenCounter

_CACHE_BYTES = 16 << 20
_PER_REQUEST_NOTE = "[Shown in canonical form: per-request text is not stored.]"
_UNSORTED_NOTE = "[Not stored, because the canonicalizer was down.]"


class Heads:
    """Agents send the same head on every turn, so the canonicalizer is asked once for each spelling."""

    def __init__(self, canonicalizer: Canonicalizer, tool_budget: int) -> None:
        self._canonicalizer, self._tool_budget = canonicalizer, tool_budget
        self._cache: Lru[tuple[str, str, bytes], Head] = Lru(_CACHE_BYTES)

    def forget_tenant(self, tenant: str) -> None:
        self._cache.discard_where(lambda key, _: key[0] == tenant)

    async def canonical(
        self,
        tenant: str,
        request: Request,
        additions: HeadAdditions | None,
        counter: TokenCounter,
        degraded: Degraded,
        edition: int = stored.EDITION,
    ) -> Head:
        """With None for `additions`, nothing is added to the head or left out of it."""
        wire, tools, recall_name = request.wire, request.tools, ""
        sent = list(takewhile(lambda message: message.role in ("system", "developer"), request.messages))
        system = known_clients.without_noise(wire, sent)
        added_text = additions.system_text if additions else ""
        late = catalogue.loaded_by_client(tools) if additions else []
        if additions and recall_tool.is_offered(request):
            recall_name = recall_tool.free_name(tools)
            tools = [*tools, wire.make_tool(recall_name, *stored.first_recall_tool(additions.recall_hint))]
            recall_text = additions.recall_text.replace(recall_tool.NAME, recall_name, 1)
            added_text = "\n\n".join(filter(None, (recall_text, added_text)))
        shaping = [wire.path, request.model, request.raw.get("tool_choice"), edition, bool(additions)]
        spelling = dump_json([shaping, len(sent), recall_name, added_text, _raws(tools), _raws(system)])
        key = tenant, counter.name, hashlib.sha256(spelling.encode()).digest()
        if cached := self._cache.get(key):
            return cached
        late_names = {tool.name for tool in late}
        tools = [tool for tool in tools if tool.name not in late_names]
        try:
            canonical = await self._canonicalizer.canonical(wire, tools, system)
        except Unavailable:
            degraded.add(PART)
            canonical = Canonical(tools, system)
        tools, per_request, deferred = canonical.tools, canonical.per_request, list[Tool]()
        digest = stored.head_digest(
            *(dump_json([*map(wire.without_marks, _raws(items))]) for items in (tools, canonical.messages))
        )
        if additions and recall_name and edition != stored.FIRST_EDITION:
            tools, deferred = await asyncio.to_thread(
                self._within_budget, request, tools, recall_name, additions.recall_hint, counter
            )
        if late and drops_unlisted_calls(request.model, counter):
            tools = [*tools, *(catalogue.stub(wire, tool) for tool in late)]
        messages = _with_added_text(wire, canonical.messages, added_text)
        before, after, per_request_tokens = await asyncio.to_thread(
            lambda: (
                count_tokens(counter, system, request.tools),
                count_tokens(counter, messages, tools),
                counter.size(per_request),
            )
        )
        copy = _copy(
            request, system, tools, messages, is_sorted=PART not in degraded, per_request=per_request
        )
        head = Head(
            tools=tools,
            messages=messages,
            length=len(sent),
            recall_name=recall_name,
            digest=digest,
            tokens_before=before,
            tokens_after=after,
            copy=copy,
            per_request=per_request,
            per_request_tokens=per_request_tokens,
            deferred=frozenset(tool.name for tool in deferred) | late_names,
        )
        if PART not in degraded and not per_request:
            self._cache.put(key, head, 2 * len(copy.content) + 1000)
        return head

    def _within_budget(
        self, request: Request, tools: Sequence[Tool], recall_name: str, hint: str, counter: TokenCounter
    ) -> tuple[list[Tool], list[Tool]]:
        """The tools as the engine gets them, and those of the client's that are listed briefly."""
        wire, count, deferred = request.wire, partial(count_tokens, counter, ()), list[Tool]()
        own = [tool for tool in tools if tool.name != recall_name]
        if count(own) > self._tool_budget:
            deferred = [tool for tool in catalogue.from_servers(own) if not request.forces(tool)]
        if deferred:
            tools = catalogue.listed_briefly(wire, tools, deferred, count)
            hint = f"{catalogue.HINT} {hint}"
        recall = recall_tool.definition(wire, recall_name, hint)
        return [recall if tool.name == recall_name else tool for tool in tools], deferred


def _copy(
    request: Request,
    sent: Sequence[Message],
    tools: Sequence[Tool],
    seen: Sequence[Message],
    *,
    is_sorted: bool,
    per_request: str,
) -> HeadCopy:
    """Per-request text is not stored, not even for the inspector."""
    wire = request.wire
    if not is_sorted:  # The canonicalizer was down, so per-request text was not separated out.
        sent = seen = [wire.make_text("system", _UNSORTED_NOTE)]
    elif per_request:
        sent = [*seen, wire.make_text("system", _PER_REQUEST_NOTE)]
    content = dump_json({"sent": _listed(wire, request.tools, sent), "seen": _listed(wire, tools, seen)})
    return HeadCopy(hashlib.sha256(content.encode()).digest(), content.encode())


def _with_added_text(wire: Wire, messages: Sequence[Message], text: str) -> list[Message]:
    """Added text may change, so it goes last in the head."""
    if not text:
        return list(messages)
    if not messages:
        return [wire.make_text("system", text)]
    return [*messages[:-1], wire.with_more_text(messages[-1], text)]


def _raws(items: Sequence[Tool | Message]) -> list[JsonObject]:
    return [item.raw for item in items]


def _listed(wire: Wire, tools: Sequence[Tool], messages: Sequence[Message]) -> list[object]:
    """A head as the inspector shows it: the tools are one message, with a line for each tool."""
    if tools:
        lines = "\n".join(json.dumps(tool.raw, ensure_ascii=False) for tool in tools)
        messages = [wire.make_text("tools", lines), *messages]
    return stored.write_messages(messages)
