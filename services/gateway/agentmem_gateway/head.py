"""A prompt's head: its tools and leading system messages, in canonical form."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from agentmem_gateway import recall_tool
from agentmem_gateway.backend import Backend
from agentmem_gateway.caller import Caller
from agentmem_gateway.messages import count_tokens, with_more_text
from agentmem_gateway.record import HeadCopy
from agentmem_gateway.request import ChatRequest
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.canonicalizer_pb2 import CanonicalizeRequest
from agentmem_kv.internal.v1.canonicalizer_pb2_grpc import CanonicalizerServiceStub
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, decode, dump_json
from agentmem_kv.tokens import TokenCounter

PART = "canonicalizer"
_CACHE_BYTES = 16 << 20
_TIMEOUT_S = 3.0
_PER_REQUEST_NOTE = {
    "role": "system",
    "content": "[Shown in canonical form: per-request text is not stored.]",
}
_UNSORTED_NOTE = {"role": "system", "content": "[Not stored, because the canonicalizer was down.]"}


@dataclass(frozen=True)
class Head:
    tools: list[JsonObject]
    messages: list[JsonObject]
    # How many of the client's messages it stands for.
    length: int
    # Empty when the recall tool is not among the tools.
    recall_name: str
    digest: str
    tokens_before: int
    tokens_after: int
    copy: HeadCopy


class Heads:
    """Agents send the same head on every turn, so the canonicalizer is asked once per spelling."""

    def __init__(self, settings: Settings, pinned: Callable[[Caller], str]) -> None:
        self._pinned = pinned
        self.backend = Backend(PART, settings, lambda channel: CanonicalizerServiceStub(channel))
        self._cache: Lru[tuple[str, str, bytes], Head] = Lru(_CACHE_BYTES)

    def forget(self, tenant: str) -> None:
        self._cache.discard_where(lambda key, _: key[0] == tenant)

    async def canonical(
        self, caller: Caller, request: ChatRequest, counter: TokenCounter
    ) -> tuple[Head, str]:
        """The head, and the text that has left it for this request only."""
        system = list(takewhile(lambda each: each["role"] in ("system", "developer"), request.messages))
        tools, recall_name, pinned = request.tools, "", ""
        if caller.mode != "canonical":
            pinned = self._pinned(caller)
            if request.offers_recall:
                recall_name = recall_tool.free_name(tools)
                tools = [*tools, recall_tool.definition(recall_name, with_memory=bool(caller.scope.name))]
        tools_json, messages_json, per_request = dump_json(tools), dump_json(system), []
        key = (
            caller.tenant,
            counter.name,
            _digest(recall_name, tools_json, messages_json, dump_json(pinned)),
        )
        if cached := self._cache.get(key):
            return cached, ""
        try:
            asked = CanonicalizeRequest(tools_json=tools_json, messages_json=messages_json)
            response = await self.backend.call(lambda stub: stub.Canonicalize, asked, _TIMEOUT_S)
            tools_json, messages_json = response.tools_json, response.messages_json
            per_request = [decode(each) for each in response.per_request]
        except Unavailable:
            caller.degraded.add(PART)
        tools, messages = json.loads(tools_json), json.loads(messages_json)
        if pinned:  # The volatile band is the end of the head.
            messages.append(with_more_text(messages.pop() if messages else {"role": "system"}, pinned))
        before, after = await asyncio.to_thread(
            lambda: (count_tokens(counter, system, request.tools), count_tokens(counter, messages, tools))
        )
        # Text that is for one request is not kept for the inspector either.
        sent = [*messages, _PER_REQUEST_NOTE] if per_request else system
        seen = messages
        if PART in caller.degraded:  # Nothing has told it from the rest.
            sent = seen = [_UNSORTED_NOTE]
        copy = dump_json({"sent": _listed(request.tools, sent), "seen": _listed(tools, seen)})
        digest, kept = _digest(tools_json, messages_json).hex(), HeadCopy(_digest(copy), copy.encode())
        head = Head(tools, messages, len(system), recall_name, digest, before, after, kept)
        if PART not in caller.degraded and not per_request:
            self._cache.put(key, head, 2 * len(copy) + 1000)
        return head, "\n".join(per_request)


def _listed(tools: list[JsonObject], messages: list[JsonObject]) -> list[JsonObject]:
    lines = "\n".join(json.dumps(each, ensure_ascii=False) for each in tools)
    return [*([{"role": "tools", "content": lines}] if tools else []), *messages]


def _digest(*texts: str) -> bytes:
    return hashlib.sha256("\n".join(texts).encode()).digest()
