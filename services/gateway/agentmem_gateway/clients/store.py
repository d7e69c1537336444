"""The segment store's client."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.conversation.stored import Shown
from agentmem_kv import rpc
from agentmem_kv.errors import DiskFull
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1 import segment_store_pb2_grpc as pb_grpc
from agentmem_kv.references import SCHEME
from agentmem_kv.text import encode

PART = "segment_store"
_NODE_TIMEOUT_S = 5.0
_NODES_PER_S = 2000
_ORIGINAL_TIMEOUT_S = 60.0
_DELETION_TIMEOUT_S = 300.0


class Store:
    """Each call raises Unavailable if the store is down."""

    def __init__(self, replicas: Replicas) -> None:
        self._backend = Backend(replicas, lambda channel: pb_grpc.SegmentStoreServiceStub(channel))
        # As of the latest write that failed, or the latest list of erasures.
        self.is_full = False

    async def get_nodes(
        self, tenant: str, held: Mapping[bytes, bytes], conversation_id: bytes
    ) -> pb.GetNodesResponse:
        """`held` has the version that the caller holds of each node, or nothing."""
        request = pb.GetNodesRequest(
            tenant=tenant, ids=held, held_versions=held.values(), conversation_id=conversation_id
        )
        return await self._backend.call(lambda stub: stub.GetNodes, request, _NODE_TIMEOUT_S)

    async def put_nodes(self, tenant: str, nodes: Sequence[pb.Node]) -> Sequence[pb.Node]:
        request = pb.PutNodesRequest(tenant=tenant, nodes=nodes)
        timeout_s = _NODE_TIMEOUT_S + len(nodes) / _NODES_PER_S
        with self._writing():
            return (await self._backend.call(lambda stub: stub.PutNodes, request, timeout_s)).nodes

    async def put_original(
        self, tenant: str, text: str, reader: bytes, parts: Sequence[str] = ()
    ) -> tuple[Shown, bool]:
        """Also says whether it is new. `parts` are the digests of the originals whose text this one holds."""
        pieces = [pb.PutOriginalRequest(tenant=tenant, data=data) for data in rpc.chunks(encode(text))]
        pieces[0].parts[:], pieces[0].reader = parts, reader
        timeout_s = _NODE_TIMEOUT_S + len(pieces)
        with self._writing():
            response = await self._backend.upload(lambda stub: stub.PutOriginal, pieces, timeout_s)
        return Shown(SCHEME + response.prefix, response.digest), response.is_new

    async def read_original(self, tenant: str, prefix: str, reader: bytes = b"") -> AsyncIterator[bytes]:
        request = pb.GetOriginalRequest(tenant=tenant, prefix=prefix, reader=reader)
        async with aclosing(
            self._backend.stream(lambda stub: stub.GetOriginal, request, _ORIGINAL_TIMEOUT_S)
        ) as pieces:
            async for response in pieces:
                yield response.data

    async def delete_original(self, tenant: str, prefix: str) -> Sequence[str]:
        """Returns the digests of all that was deleted: the original, and the segments that held it."""
        request = pb.DeleteOriginalRequest(tenant=tenant, prefix=prefix)
        return (
            await self._backend.call(lambda stub: stub.DeleteOriginal, request, _DELETION_TIMEOUT_S)
        ).digests

    async def delete_conversation(self, tenant: str, id_start: bytes) -> Sequence[str]:
        """Returns the digests of the originals that went with it."""
        request = pb.DeleteConversationRequest(tenant=tenant, id_start=id_start)
        response = await self._backend.call(
            lambda stub: stub.DeleteConversation, request, _DELETION_TIMEOUT_S
        )
        return response.digests

    async def delete_tenant(self, tenant: str) -> None:
        request = pb.DeleteTenantRequest(tenant=tenant)
        await self._backend.call(lambda stub: stub.DeleteTenant, request, _DELETION_TIMEOUT_S)

    async def erasures(self, since_ms: int) -> pb.ListErasuresResponse:
        request = pb.ListErasuresRequest(since_ms=since_ms)
        listed = await self._backend.call(lambda stub: stub.ListErasures, request, _NODE_TIMEOUT_S)
        self.is_full = listed.disk_is_full
        return listed

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except DiskFull:
            self.is_full = True
            raise
