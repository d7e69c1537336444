"""The log of requests. Entries go to the store in batches, so that no request waits for the log."""

import asyncio
from collections import deque
from contextlib import suppress
from contextvars import Context

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.nodes import Nodes
from agentmem_gateway.clients.replicas import Replicas
from agentmem_gateway.conversation.head import HeadCopy
from agentmem_gateway.inspector.entries import Findings, make_entry
from agentmem_gateway.reply.record import Record, Result
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from agentmem_kv.lru import Lru

_FLUSH_S = 0.5
_TIMEOUT_S = 10.0
# While the store is down, this many entries wait. The oldest are dropped first.
_MAX_WAITING = 1000
_BATCH = 200
_PER_REQUEST_BYTES = 4 << 20


class RequestLog:
    def __init__(self, store: Replicas, nodes: Nodes, kept_requests: int) -> None:
        self._store = Backend(store, lambda channel: SegmentStoreServiceStub(channel))
        self._nodes, self._kept_requests = nodes, kept_requests
        self._waiting: deque[tuple[pb.LoggedRequest, HeadCopy | None]] = deque(maxlen=_MAX_WAITING)
        # Per-request text is never stored, so only the gateway that served it can show it.
        self._per_request: Lru[tuple[str, str], str] = Lru(_PER_REQUEST_BYTES)
        self._flushing = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None

    def add(self, record: Record, result: Result, findings: Findings) -> None:
        if not self._kept_requests:
            return
        head = result.conversations[0].head if result.conversations else None
        self._waiting.append((make_entry(record, result, findings), head.copy if head else None))
        if head and head.per_request:
            self._per_request.put((result.tenant, record.id), head.per_request, 200 + len(head.per_request))
        if not self._timer or self._timer.done():
            self._timer = asyncio.create_task(self._keep_flushing(), context=Context())

    async def _keep_flushing(self) -> None:
        while self._waiting:
            await asyncio.sleep(_FLUSH_S)
            await self.flush()

    async def flush(self) -> None:
        """Writes the entries that are waiting now. If the store is down, they go on waiting."""
        async with self._flushing:
            for _ in range(0, len(self._waiting), _BATCH):
                batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
                heads = {(entry.tenant, head.id): head.content for entry, head in batch if head}
                request = pb.PutRequestsRequest(
                    requests=[entry for entry, _ in batch],
                    heads=[
                        pb.Head(tenant=tenant, id=id_, content=data) for (tenant, id_), data in heads.items()
                    ],
                    kept_details=self._kept_requests,
                )
                try:
                    await self._store.call(lambda stub: stub.PutRequests, request, _TIMEOUT_S)
                except Unavailable:
                    self._waiting = deque([*batch, *self._waiting], _MAX_WAITING)
                    return

    def forget_per_request_text(self, tenant: str) -> None:
        self._per_request.discard_where(lambda key, _: key[0] == tenant)

    async def flush_or_drop(self, tenant: str) -> None:
        self.forget_per_request_text(tenant)
        ids = {entry.id for entry, _ in self._waiting if entry.tenant == tenant}
        await self.flush()
        self._waiting = deque((kept for kept in self._waiting if kept[0].id not in ids), _MAX_WAITING)

    async def list(self, request: pb.ListRequestsRequest) -> pb.ListRequestsResponse:
        await self.flush()
        return await self._store.call(lambda stub: stub.ListRequests, request, _TIMEOUT_S)

    async def sum(self, request: pb.SumRequestsRequest) -> pb.SumRequestsResponse:
        await self.flush()
        return await self._store.call(lambda stub: stub.SumRequests, request, _TIMEOUT_S)

    def per_request_text(self, tenant: str, request_id: str) -> str | None:
        return self._per_request.get((tenant, request_id))

    async def get(self, tenant: str, request_id: str) -> pb.GetRequestResponse:
        await asyncio.gather(self.flush(), self._nodes.flush(tenant))
        request = pb.GetRequestRequest(tenant=tenant, id=request_id)
        return await self._store.call(lambda stub: stub.GetRequest, request, _TIMEOUT_S)

    async def close(self) -> None:
        with suppress(AgentMemError, TimeoutError):
            await asyncio.wait_for(self.flush(), 2.0)
        if self._timer:
            self._timer.cancel()
