"""The segment store's client, with the cache of recent renderings that stands in when it is down."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import grpc

from agentmem_gateway.caller import Caller
from agentmem_gateway.messages import Call
from agentmem_gateway.rendering import Rendering, Shown
from agentmem_kv import rpc
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from agentmem_kv.lru import Lru
from agentmem_kv.references import SCHEME
from agentmem_kv.text import encode

PART = "segment_store"
_CACHE_BYTES = 64 << 20
_ENTRY_OVERHEAD_BYTES = 1000
_NODE_TIMEOUT_S = 10.0
_ORIGINAL_TIMEOUT_S = 60.0


@dataclass(frozen=True)
class Draft:
    """A node to be written. Without a parent, it is a record that is found by its content."""

    id: bytes
    rendering: Rendering
    parent_id: bytes = b""
    conversation_id: bytes = b""
    # For a tool result, the call that it answers.
    call: Call | None = None
    replace: bool = False


@dataclass(frozen=True)
class _Held:
    rendering: Rendering
    version: bytes = b""
    # Set while the store has not taken it.
    unsaved: Draft | None = None


class Store:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = SegmentStoreServiceStub(channel)
        self._cache: Lru[tuple[str, bytes], _Held] = Lru(_CACHE_BYTES)

    def held(self, caller: Caller, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """What the cache has, which may be out of date."""
        return {each: entry.rendering for each in ids if (entry := self._cache.get((caller.tenant, each)))}

    async def find(self, caller: Caller, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """The known renderings. The store is always asked, since another gateway may have replaced one."""
        if not ids:
            return {}
        held = {each: entry for each in ids if (entry := self._cache.get((caller.tenant, each)))}
        found = {each: entry.rendering for each, entry in held.items()}
        versions = [held[each].version if each in held else b"" for each in ids]
        request = pb.GetNodesRequest(tenant=caller.tenant, ids=ids, held_versions=versions)
        try:
            with _calling(caller):
                response = await self._stub.GetNodes(request, timeout=_NODE_TIMEOUT_S)
        except Unavailable:
            caller.degraded.add(PART)
            return found
        for node_id in response.missing_ids:
            if node_id in held and not held[node_id].unsaved:
                self._cache.discard((caller.tenant, node_id))
                del found[node_id]
        for node in response.changed:
            if not (node.id in held and held[node.id].unsaved):
                found[node.id] = self._adopt(caller, node)
        if unsaved := [entry.unsaved for entry in held.values() if entry.unsaved]:
            try:
                found |= await self.freeze(caller, unsaved)
            except NotFound:
                self._cache.discard_where(
                    lambda key, entry: key[0] == caller.tenant and entry.unsaved in unsaved
                )
                return await self.find(caller, ids)
        return found

    async def freeze(self, caller: Caller, drafts: Sequence[Draft]) -> dict[bytes, Rendering]:
        """Writes drafts and returns what stands, which is an earlier writer's where there was a race.

        Raises NotFound if a draft quotes an original that has just been deleted.
        """
        if not drafts:
            return {}
        nodes = [_node(draft) for draft in drafts]
        standing = {draft.id: draft.rendering for draft in drafts}
        try:
            with _calling(caller):
                response = await self._stub.PutNodes(
                    pb.PutNodesRequest(tenant=caller.tenant, nodes=nodes), timeout=_NODE_TIMEOUT_S
                )
        except Unavailable:
            caller.degraded.add(PART)
            for draft, node in zip(drafts, nodes, strict=True):
                self._hold(caller, node, _Held(draft.rendering, unsaved=draft))
            return standing
        for node, outcome in zip(nodes, response.nodes, strict=True):
            if outcome.rendering:
                standing[node.id] = self._adopt(caller, outcome)
            else:
                self._hold(caller, node, _Held(standing[node.id], outcome.version))
        return standing

    async def put_original(self, caller: Caller, text: str) -> Shown:
        pieces = (pb.PutOriginalRequest(tenant=caller.tenant, data=data) for data in rpc.chunks(encode(text)))
        with _calling(caller):
            response = await self._stub.PutOriginal(pieces, timeout=_ORIGINAL_TIMEOUT_S)
        return Shown(SCHEME + response.prefix, response.digest)

    async def read_original(self, caller: Caller, prefix: str) -> AsyncIterator[bytes]:
        call = self._stub.GetOriginal(
            pb.GetOriginalRequest(tenant=caller.tenant, prefix=prefix), timeout=_ORIGINAL_TIMEOUT_S
        )
        try:
            with rpc.calling(PART):
                async for response in call:
                    yield response.data
        finally:
            call.cancel()

    async def delete_original(self, caller: Caller, prefix: str) -> str:
        with rpc.calling(PART):
            response = await self._stub.DeleteOriginal(
                pb.DeleteOriginalRequest(tenant=caller.tenant, prefix=prefix), timeout=_ORIGINAL_TIMEOUT_S
            )
        self._cache.discard_where(
            lambda key, entry: (
                key[0] == caller.tenant
                and any(each.digest == response.digest for each in entry.rendering.shown)
            )
        )
        return response.digest

    def _adopt(self, caller: Caller, node: pb.Node) -> Rendering:
        rendering = Rendering.from_bytes(node.rendering)
        self._hold(caller, node, _Held(rendering, node.version))
        return rendering

    def _hold(self, caller: Caller, node: pb.Node, entry: _Held) -> None:
        self._cache.put((caller.tenant, node.id), entry, len(node.rendering) + _ENTRY_OVERHEAD_BYTES)


def _calling(caller: Caller) -> AbstractContextManager[None]:
    """A request waits for a store that is down only once."""
    if PART in caller.degraded:
        raise Unavailable(f"The {PART} service is unavailable")
    return rpc.calling(PART)


def _node(draft: Draft) -> pb.Node:
    call = draft.call or Call("", "", "")
    return pb.Node(
        id=draft.id,
        parent_id=draft.parent_id,
        conversation_id=draft.conversation_id,
        rendering=draft.rendering.to_bytes(),
        replace=draft.replace,
        sources=[
            pb.Source(digest=each.digest, tool=encode(call.name), call_id=encode(call.id))
            for each in draft.rendering.shown
        ],
    )
