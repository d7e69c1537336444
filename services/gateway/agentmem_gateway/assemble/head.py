"""Putting a prompt's head, its tools and leading system messages, into canonical form."""

import asyncio
import hashlib
import json
from collections.abc import Sequence
from itertools import takewhile

from agentmem_gateway.clients.canonicalizer import PART, Canonical, Canonicalizer
from agentmem_gateway.conversation import known_clients, recall_tool, stored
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

    def __init__(self, canonicalizer: Canonicalizer) -> None:
        self._canonicalizer = canonicalizer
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
    ) -> Head:
        """With None for `additions`, nothing is added to the head, not even the recall tool."""
        wire, tools, recall_name = request.wire, request.tools, ""
        system = list(takewhile(lambda message: message.role in ("system", "developer"), request.messages))
        length, system = len(system), known_clients.without_noise(wire, system)
        added_text = additions.system_text if additions else ""
        if additions and recall_tool.is_offered(request):
            recall_name = recall_tool.free_name(tools)
            tools = [*tools, recall_tool.definition(wire, recall_name, additions.recall_hint)]
            recall_text = additions.recall_text.replace(recall_tool.NAME, recall_name, 1)
            added_text = "\n\n".join(filter(None, (recall_text, added_text)))
        spelling = dump_json([wire.path, length, recall_name, added_text, _raws(tools), _raws(system)])
        key = tenant, counter.name, hashlib.sha256(spelling.encode()).digest()
        if cached := self._cache.get(key):
            return cached
        try:
            canonical = await self._canonicalizer.canonical(wire, tools, system)
        except Unavailable:
            degraded.add(PART)
            canonical = Canonical(tools, system)
        tools, per_request = canonical.tools, canonical.per_request
        messages = _with_added_text(wire, canonical.messages, added_text)
        before, after, per_request_tokens = await asyncio.to_thread(
            lambda: (
                count_tokens(counter, system, request.tools),
                count_tokens(counter, messages, tools),
                counter.size(per_request),
            )
        )
        # Per-request text is not stored, not even for the inspector.
        sent, seen = system, messages
        if PART in degraded:  # The canonicalizer was down, so per-request text was not separated out.
            sent = seen = [wire.make_text("system", _UNSORTED_NOTE)]
        elif per_request:
            sent = [*messages, wire.make_text("system", _PER_REQUEST_NOTE)]
        copy = dump_json(
            {"sent": _listed(wire, request.tools, sent), "seen": _listed(wire, tools, seen)}
        ).encode()
        head = Head(
            tools=tools,
            messages=messages,
            length=length,
            recall_name=recall_name,
            digest=stored.head_digest(
                *(
                    dump_json([*map(wire.without_marks, _raws(items))])
                    for items in (tools, canonical.messages)
                )
            ),
            tokens_before=before,
            tokens_after=after,
            copy=HeadCopy(hashlib.sha256(copy).digest(), copy),
            per_request=per_request,
            per_request_tokens=per_request_tokens,
        )
        if PART not in degraded and not per_request:
            self._cache.put(key, head, 2 * len(copy) + 1000)
        return head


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
