"""The segment store's client, with the cache of recent renderings that stands in when it is down."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from agentmem_gateway.backend import Backend
from agentmem_gateway.caller import Caller
from agentmem_gateway.messages import Call
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.shown import Shown
from agentmem_kv import rpc
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1 import segment_store_pb2_grpc as pb_grpc
from agentmem_kv.lru import Lru
from agentmem_kv.references import SCHEME, rendering_version
from agentmem_kv.settings import Settings
from agentmem_kv.text import encode

StoreBackend = Backend["pb_grpc.SegmentStoreServiceAsyncStub"]
PART = "segment_store"
_CACHE_BYTES = 32 << 20
_ENTRY_OVERHEAD_BYTES = 1000
_NODE_TIMEOUT_S = 5.0
_ORIGINAL_TIMEOUT_S = 60.0
_TENANT_TIMEOUT_S = 300.0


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
    # It takes the place of this rendering, but not of another writer's.
    replaces: Rendering | None = None
    # Other nodes, each with an original whose text it holds. They go when that is deleted.
    holders: tuple[tuple[bytes, str], ...] = ()


@dataclass(frozen=True)
class _Held:
    rendering: Rendering
    version: bytes = b""
    # Set while the store has not taken it.
    unsaved: Draft | None = None


class Store:
    def __init__(self, settings: Settings) -> None:
        self.backend: StoreBackend = Backend(
            PART, settings, lambda channel: pb_grpc.SegmentStoreServiceStub(channel)
        )
        self._cache: Lru[tuple[str, bytes], _Held] = Lru(_CACHE_BYTES)

    def held(self, caller: Caller, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """What the cache has, which may be out of date."""
        return {each: entry.rendering for each, entry in self._held(caller, ids).items()}

    def _held(self, caller: Caller, ids: Sequence[bytes]) -> dict[bytes, _Held]:
        return {each: entry for each in ids if (entry := self._cache.get((caller.tenant, each)))}

    async def find(
        self, caller: Caller, ids: Sequence[bytes], conversation_id: bytes = b""
    ) -> dict[bytes, Rendering]:
        """The known renderings. The store is always asked, since another gateway may have replaced one."""
        if not ids:
            return {}
        held = self._held(caller, ids)
        found = {each: entry.rendering for each, entry in held.items()}
        versions = [held[each].version if each in held else b"" for each in ids]
        request = pb.GetNodesRequest(
            tenant=caller.tenant, ids=ids, held_versions=versions, conversation_id=conversation_id
        )
        try:
            response = await self._for(caller).call(lambda stub: stub.GetNodes, request, _NODE_TIMEOUT_S)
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
            request = pb.PutNodesRequest(tenant=caller.tenant, nodes=nodes)
            response = await self._for(caller).call(lambda stub: stub.PutNodes, request, _NODE_TIMEOUT_S)
        except Unavailable:
            caller.degraded.add(PART)
            # By the time these are written, another gateway may have gone on without them. Its nodes stay.
            for draft, node in zip(drafts, nodes, strict=True):
                self._hold(
                    caller, node, _Held(draft.rendering, unsaved=replace(draft, replace=False, replaces=None))
                )
            return standing
        for node, outcome in zip(nodes, response.nodes, strict=True):
            if outcome.rendering:
                standing[node.id] = self._adopt(caller, outcome)
            else:
                self._hold(caller, node, _Held(standing[node.id], outcome.version))
        return standing

    async def put_original(self, caller: Caller, text: str, parts: Sequence[str] = ()) -> Shown:
        """`parts` are the digests of the originals whose text this one holds."""
        pieces = [pb.PutOriginalRequest(tenant=caller.tenant, data=data) for data in rpc.chunks(encode(text))]
        pieces[0].parts.extend(parts)
        response = await self._for(caller).upload(
            lambda stub: stub.PutOriginal, pieces, _NODE_TIMEOUT_S + len(pieces)
        )
        return Shown(SCHEME + response.prefix, response.digest)

    async def read_original(self, caller: Caller, prefix: str) -> AsyncIterator[bytes]:
        request = pb.GetOriginalRequest(tenant=caller.tenant, prefix=prefix)
        async with aclosing(
            self.backend.stream(lambda stub: stub.GetOriginal, request, _ORIGINAL_TIMEOUT_S)
        ) as pieces:
            async for response in pieces:
                yield response.data

    async def delete_original(self, caller: Caller, prefix: str) -> list[str]:
        """Returns the digests that went."""
        request = pb.DeleteOriginalRequest(tenant=caller.tenant, prefix=prefix)
        response = await self.backend.call(lambda stub: stub.DeleteOriginal, request, _ORIGINAL_TIMEOUT_S)
        self.forget(caller.tenant, set(response.digests))
        return list(response.digests)

    async def delete_tenant(self, caller: Caller) -> None:
        request = pb.DeleteTenantRequest(tenant=caller.tenant)
        await self.backend.call(lambda stub: stub.DeleteTenant, request, _TENANT_TIMEOUT_S)

    async def erasures(self, since_ms: int) -> pb.ListErasuresResponse:
        request = pb.ListErasuresRequest(since_ms=since_ms)
        return await self.backend.call(lambda stub: stub.ListErasures, request, _NODE_TIMEOUT_S)

    def forget(self, tenant: str, digests: set[str] | None) -> None:
        """Drops cached renderings that quote these originals or memories, or with None all the tenant's."""
        self._cache.discard_where(
            lambda key, entry: (
                key[0] == tenant
                and (
                    digests is None
                    or not digests.isdisjoint(
                        [*entry.rendering.memories, *(each.digest for each in entry.rendering.quoted)]
                    )
                )
            )
        )

    def _adopt(self, caller: Caller, node: pb.Node) -> Rendering:
        rendering = Rendering.from_bytes(node.rendering)
        self._hold(caller, node, _Held(rendering, node.version))
        return rendering

    def _hold(self, caller: Caller, node: pb.Node, entry: _Held) -> None:
        self._cache.put((caller.tenant, node.id), entry, len(node.rendering) + _ENTRY_OVERHEAD_BYTES)

    def is_down_for(self, caller: Caller) -> bool:
        return PART in caller.degraded

    def _for(self, caller: Caller) -> StoreBackend:
        """A request waits for a store that is down only once."""
        if self.is_down_for(caller):
            raise Unavailable(f"The {PART} service is unavailable")
        return self.backend


def _node(draft: Draft) -> pb.Node:
    call = draft.call or Call("", "", "")
    return pb.Node(
        id=draft.id,
        parent_id=draft.parent_id,
        conversation_id=draft.conversation_id,
        rendering=draft.rendering.to_bytes(),
        replace=draft.replace,
        memories=draft.rendering.memories,
        replaces_version=rendering_version(draft.replaces.to_bytes()) if draft.replaces else b"",
        sources=[
            pb.Source(digest=each.digest, tool=encode(call.name), call_id=encode(call.id))
            for each in draft.rendering.quoted
        ]
        + [pb.Source(holder_id=node_id, digest=digest) for node_id, digest in draft.holders],
    )
