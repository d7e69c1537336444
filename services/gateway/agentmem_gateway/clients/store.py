"""The segment store's client, with a cache of recent renderings that stands in while the store is down."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, Shown
from agentmem_kv import rpc
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1 import segment_store_pb2_grpc as pb_grpc
from agentmem_kv.lru import Lru
from agentmem_kv.references import SCHEME, rendering_version
from agentmem_kv.text import encode

PART = "segment_store"
_CACHE_BYTES = 32 << 20
_ENTRY_OVERHEAD_BYTES = 1000
_NODE_TIMEOUT_S = 5.0
_ORIGINAL_TIMEOUT_S = 60.0
_TENANT_TIMEOUT_S = 300.0


@dataclass(frozen=True)
class _Cached:
    rendering: Rendering
    version: bytes = b""
    # Set until the store has taken the node.
    unsaved: Draft | None = None


class Store:
    """Each call raises Unavailable if the store is down."""

    def __init__(self, replicas: Replicas) -> None:
        self._backend = Backend(replicas, lambda channel: pb_grpc.SegmentStoreServiceStub(channel))
        self._cache: Lru[tuple[str, bytes], _Cached] = Lru(_CACHE_BYTES)

    def cached(self, tenant: str, ids: Sequence[bytes]) -> dict[bytes, Rendering]:
        """The renderings that the cache has. They may be out of date."""
        return {node_id: entry.rendering for node_id, entry in self._entries(tenant, ids).items()}

    async def find(self, tenant: str, ids: Sequence[bytes], conversation_id: bytes) -> dict[bytes, Rendering]:
        """The stored renderings. The store is always asked, because another gateway may have replaced one."""
        entries = self._entries(tenant, ids)
        found = {node_id: entry.rendering for node_id, entry in entries.items()}
        unsaved = {node_id: entry.unsaved for node_id, entry in entries.items() if entry.unsaved}
        versions = [entries[node_id].version if node_id in entries else b"" for node_id in ids]
        request = pb.GetNodesRequest(
            tenant=tenant, ids=ids, held_versions=versions, conversation_id=conversation_id
        )
        response = await self._backend.call(lambda stub: stub.GetNodes, request, _NODE_TIMEOUT_S)
        for node_id in response.missing_ids:
            if node_id in entries and node_id not in unsaved:
                self._cache.discard((tenant, node_id))
                del found[node_id]
        for node in response.changed:
            if node.id not in unsaved:
                found[node.id] = self._adopt(tenant, node)
        if not unsaved:
            return found
        try:
            return found | await self.save(tenant, list(unsaved.values()))
        except NotFound:  # An unsaved node quotes an original that has been deleted.
            for node_id in unsaved:
                self._cache.discard((tenant, node_id))
            return await self.find(tenant, ids, b"")

    async def save(self, tenant: str, drafts: Sequence[Draft]) -> dict[bytes, Rendering]:
        """Writes the drafts, and returns what is stored. After a race, that is the earlier writer's node.

        Raises NotFound if a draft quotes an original that has just been deleted.
        """
        nodes = [_node(draft) for draft in drafts]
        request = pb.PutNodesRequest(tenant=tenant, nodes=nodes)
        try:
            response = await self._backend.call(lambda stub: stub.PutNodes, request, _NODE_TIMEOUT_S)
        except Unavailable:
            self.save_later(tenant, drafts)
            raise
        standing = {draft.id: draft.rendering for draft in drafts}
        for node, outcome in zip(nodes, response.nodes, strict=True):
            if outcome.rendering:
                standing[node.id] = self._adopt(tenant, outcome)
            else:
                self._keep(tenant, node, _Cached(standing[node.id], outcome.version))
        return standing

    def save_later(self, tenant: str, drafts: Sequence[Draft]) -> None:
        """Keeps the drafts in the cache. The next lookup that finds them there writes them."""
        for draft in drafts:
            # By then another gateway may have gone on without these drafts. Its nodes must stay.
            unsaved = replace(draft, overwrite=False, expected=None)
            self._keep(tenant, _node(draft), _Cached(draft.rendering, unsaved=unsaved))

    async def put_original(self, tenant: str, text: str, parts: Sequence[str] = ()) -> Shown:
        """`parts` are the digests of the originals whose text this original holds."""
        pieces = [pb.PutOriginalRequest(tenant=tenant, data=data) for data in rpc.chunks(encode(text))]
        pieces[0].parts.extend(parts)
        timeout_s = _NODE_TIMEOUT_S + len(pieces)
        response = await self._backend.upload(lambda stub: stub.PutOriginal, pieces, timeout_s)
        return Shown(SCHEME + response.prefix, response.digest)

    async def read_original(self, tenant: str, prefix: str) -> AsyncIterator[bytes]:
        request = pb.GetOriginalRequest(tenant=tenant, prefix=prefix)
        async with aclosing(
            self._backend.stream(lambda stub: stub.GetOriginal, request, _ORIGINAL_TIMEOUT_S)
        ) as pieces:
            async for response in pieces:
                yield response.data

    async def delete_original(self, tenant: str, prefix: str) -> list[str]:
        """Returns the digests of all that was deleted: the original, and the segments that held it."""
        request = pb.DeleteOriginalRequest(tenant=tenant, prefix=prefix)
        response = await self._backend.call(lambda stub: stub.DeleteOriginal, request, _ORIGINAL_TIMEOUT_S)
        self.forget_quoting(tenant, set(response.digests))
        return list(response.digests)

    async def delete_tenant(self, tenant: str) -> None:
        request = pb.DeleteTenantRequest(tenant=tenant)
        await self._backend.call(lambda stub: stub.DeleteTenant, request, _TENANT_TIMEOUT_S)

    async def erasures(self, since_ms: int) -> pb.ListErasuresResponse:
        request = pb.ListErasuresRequest(since_ms=since_ms)
        return await self._backend.call(lambda stub: stub.ListErasures, request, _NODE_TIMEOUT_S)

    def forget_tenant(self, tenant: str) -> None:
        self._cache.discard_where(lambda key, _: key[0] == tenant)

    def forget_quoting(self, tenant: str, erased: set[str]) -> None:
        """Drops the cached renderings that quote any of these originals or memories."""

        def quotes(rendering: Rendering) -> bool:
            return not erased.isdisjoint([*rendering.memories, *(shown.digest for shown in rendering.quoted)])

        self._cache.discard_where(lambda key, entry: key[0] == tenant and quotes(entry.rendering))

    def _entries(self, tenant: str, ids: Sequence[bytes]) -> dict[bytes, _Cached]:
        return {node_id: entry for node_id in ids if (entry := self._cache.get((tenant, node_id)))}

    def _adopt(self, tenant: str, node: pb.Node) -> Rendering:
        rendering = Rendering.from_bytes(node.rendering)
        self._keep(tenant, node, _Cached(rendering, node.version))
        return rendering

    def _keep(self, tenant: str, node: pb.Node, entry: _Cached) -> None:
        self._cache.put((tenant, node.id), entry, len(node.rendering) + _ENTRY_OVERHEAD_BYTES)


def _node(draft: Draft) -> pb.Node:
    tool, call_id = (encode(draft.call.name), encode(draft.call.id)) if draft.call else (b"", b"")
    return pb.Node(
        id=draft.id,
        parent_id=draft.parent_id,
        conversation_id=draft.conversation_id,
        rendering=draft.rendering.to_bytes(),
        replace=draft.overwrite,
        memories=draft.rendering.memories,
        replaces_version=rendering_version(draft.expected.to_bytes()) if draft.expected else b"",
        sources=[
            *(pb.Source(digest=shown.digest, tool=tool, call_id=call_id) for shown in draft.rendering.quoted),
            *(pb.Source(holder_id=node_id, digest=digest) for node_id, digest in draft.holders),
        ],
    )
