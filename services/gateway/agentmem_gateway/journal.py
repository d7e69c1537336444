"""The inspector's log. Entries go to the store in batches, behind the requests' backs."""

import asyncio
from collections import deque
from contextlib import suppress
from contextvars import Context
from dataclasses import asdict

from opentelemetry import trace

from agentmem_gateway.record import Record
from agentmem_gateway.store import StoreBackend
from agentmem_kv import tracing
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.internal.v1 import segment_store_pb2 as pb
from agentmem_kv.text import JsonObject, dump_json

_FLUSH_S = 0.5
_TIMEOUT_S = 10.0
# While the store is down, the oldest entries give way.
_MAX_WAITING = 1000
_BATCH = 200


class Journal:
    def __init__(self, store: StoreBackend, kept_requests: int) -> None:
        self._store, self._kept_requests = store, kept_requests
        self._waiting: deque[tuple[Record, float]] = deque(maxlen=_MAX_WAITING)
        self._expected: dict[str, asyncio.Future[None]] = {}
        self._flushing = asyncio.Lock()
        self._timer: asyncio.Task[None] | None = None

    def expect(self, record: Record) -> None:
        """Its client is about to have the whole response, and may ask for the entry before it is added."""
        self._expected[record.id] = asyncio.get_running_loop().create_future()

    def add(self, record: Record) -> None:
        if expected := self._expected.pop(record.id, None):
            expected.set_result(None)
        if record.tenant and self._kept_requests:
            self._waiting.append((record, record.elapsed_ms()))
            if not self._timer or self._timer.done():
                self._timer = asyncio.create_task(self._keep_flushing(), context=Context())

    async def _keep_flushing(self) -> None:
        while self._waiting:
            await asyncio.sleep(_FLUSH_S)
            await self.flush()

    async def flush(self) -> None:
        if self._expected:
            await asyncio.wait(self._expected.values(), timeout=_FLUSH_S)
        async with self._flushing:
            for _ in range(-(-len(self._waiting) // _BATCH)):
                batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
                heads = {(each.tenant, each.head.id): each.head.content for each, _ in batch if each.head}
                request = pb.PutRequestsRequest(
                    requests=[_entry(*each) for each in batch],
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

    async def list(self, request: pb.ListRequestsRequest) -> pb.ListRequestsResponse:
        await self.flush()
        return await self._store.call(lambda stub: stub.ListRequests, request, _TIMEOUT_S)

    async def get(self, tenant: str, request_id: str) -> pb.GetRequestResponse:
        await self.flush()
        request = pb.GetRequestRequest(tenant=tenant, id=request_id)
        return await self._store.call(lambda stub: stub.GetRequest, request, _TIMEOUT_S)

    async def close(self) -> None:
        with suppress(AgentMemError, TimeoutError):
            await asyncio.wait_for(self.flush(), 2.0)
        if self._timer:
            self._timer.cancel()


def _entry(record: Record, duration_ms: float) -> pb.LoggedRequest:
    ids = record.span.get_span_context()
    summary: JsonObject = {
        "status": record.status,
        "model": record.model,
        "mode": record.mode,
        "degraded": sorted(record.degraded),
        "rounds": [asdict(each) for each in record.rounds],
        "trace_id": trace.format_trace_id(ids.trace_id),
        "traced": tracing.is_exporting() and ids.trace_flags.sampled,
    }
    if broken := record.prefix_break:
        summary["prefix_break"] = {
            "cause": broken.cause,
            "place": broken.place,
            "cost_tokens": broken.cost_tokens,
        }
    # An error's message may quote the prompt, so it goes with the text.
    detail = {"error": record.error, "hidden": record.hidden, "reply": record.reply}
    diagnosis = {"diagnosis": {"text": broken.text, "advice": broken.advice}} if broken else {}
    return pb.LoggedRequest(
        tenant=record.tenant,
        id=record.id,
        started_ms=record.started_ms,
        duration_ms=duration_ms,
        engine_ms=sum(each.duration_ms for each in record.rounds),
        tokens_before=record.tokens_before,
        tokens_after=record.tokens_after,
        prompt_tokens=record.total("prompt_tokens"),
        cached_tokens=record.total("cached_tokens"),
        summary_json=dump_json(summary),
        detail_json=dump_json(detail | diagnosis | {"reply_id": record.reply_id.hex()}),
        head_id=record.head.id if record.head else b"",
        conversation_id=record.conversation_id,
        tip_id=record.tip_id,
        digests=record.digests,
    )
