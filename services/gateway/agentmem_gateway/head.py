"""A prompt's head: its tools and leading system messages, in canonical form."""

import asyncio
import hashlib
import json
from dataclasses import dataclass
from itertools import takewhile

import grpc

from agentmem_gateway import recall_tool
from agentmem_gateway.caller import Caller
from agentmem_gateway.messages import count_tokens
from agentmem_gateway.request import ChatRequest
from agentmem_kv import rpc
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.canonicalizer_pb2 import CanonicalizeRequest
from agentmem_kv.internal.v1.canonicalizer_pb2_grpc import CanonicalizerServiceStub
from agentmem_kv.lru import Lru
from agentmem_kv.text import JsonObject, dump_json
from agentmem_kv.tokens import TokenCounter

PART = "canonicalizer"
_CACHE_BYTES = 16 << 20
_TIMEOUT_S = 3.0


@dataclass(frozen=True)
class Head:
    tools: list[JsonObject]
    messages: list[JsonObject]
    # Empty when the recall tool is not among the tools.
    recall_name: str
    digest: str
    tokens_before: int
    tokens_after: int


class Heads:
    """Agents send the same head on every turn, so the canonicalizer is asked once per spelling."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = CanonicalizerServiceStub(channel)
        self._cache: Lru[tuple[str, str, bytes], Head] = Lru(_CACHE_BYTES)

    async def canonical(self, caller: Caller, request: ChatRequest, counter: TokenCounter) -> Head:
        system = list(takewhile(lambda each: each["role"] in ("system", "developer"), request.messages))
        recall_name = recall_tool.free_name(request.tools) if request.offers_recall else ""
        tools = [*request.tools, recall_tool.definition(recall_name)] if recall_name else request.tools
        tools_json, messages_json = dump_json(tools), dump_json(system)
        key = (caller.tenant, counter.name, _digest(recall_name, tools_json, messages_json))
        if cached := self._cache.get(key):
            return cached
        try:
            with rpc.calling(PART):
                response = await self._stub.Canonicalize(
                    CanonicalizeRequest(tools_json=tools_json, messages_json=messages_json),
                    timeout=_TIMEOUT_S,
                )
            tools_json, messages_json = response.tools_json, response.messages_json
        except Unavailable:
            caller.degraded.add(PART)
        tools, messages = json.loads(tools_json), json.loads(messages_json)
        before, after = await asyncio.to_thread(
            lambda: (count_tokens(counter, system, request.tools), count_tokens(counter, messages, tools))
        )
        head = Head(tools, messages, recall_name, _digest(tools_json, messages_json).hex(), before, after)
        if PART not in caller.degraded:
            self._cache.put(key, head, len(tools_json) + len(messages_json) + 1000)
        return head


def _digest(*texts: str) -> bytes:
    return hashlib.sha256("\n".join(texts).encode()).digest()
