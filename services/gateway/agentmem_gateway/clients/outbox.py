"""Nodes on their way to the store. Each tenant's go in order, and all that wait share one commit."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field

from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.internal.v1.segment_store_pb2 import Node

# How long a write that nobody waits for may wait for company.
_WAIT_S = 0.05
_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class _Write:
    nodes: Sequence[Node]
    size_bytes: int
    # Set if a request waits for it. The store's span then joins that request's trace.
    context: Context | None
    done: asyncio.Future[Sequence[Node]] = field(default_factory=asyncio.Future)


@dataclass
class _Queue:
    writes: deque[_Write] = field(default_factory=deque)
    size_bytes: int = 0
    is_due: asyncio.Event = field(default_factory=asyncio.Event)
    worker: asyncio.Task[None] | None = None
    last: _Write | None = None

    def take(self) -> list[_Write]:
        """A second write of a node must see the first, so it waits for the next batch."""
        batch, ids, size_bytes = list[_Write](), set[bytes](), 0
        while self.writes and size_bytes < _BATCH_BYTES:
            if not ids.isdisjoint(own := [node.id for node in self.writes[0].nodes]):
                break
            batch.append(self.writes.popleft())
            ids.update(own)
            size_bytes += batch[-1].size_bytes
        self.size_bytes -= size_bytes
        if not self.writes:
            self.is_due.clear()
        return batch


class Outbox:
    def __init__(self, put: Callable[[str, Sequence[Node]], Awaitable[Sequence[Node]]]) -> None:
        self._put, self._queues = put, dict[str, _Queue]()

    def add(self, tenant: str, nodes: Sequence[Node], *, awaited: bool) -> asyncio.Future[Sequence[Node]]:
        """The future gives the nodes that stand. Wait for it through a shield."""
        size_bytes = sum(len(node.rendering) for node in nodes)
        if (queue := self._queues.get(tenant)) is None:
            queue = self._queues[tenant] = _Queue()
            queue.worker = asyncio.create_task(self._drain(tenant, queue), context=Context())
        queue.last = _Write(nodes, size_bytes, copy_context() if awaited else None)
        queue.writes.append(queue.last)
        queue.size_bytes += size_bytes
        if awaited:
            queue.is_due.set()
        return queue.last.done

    def is_behind(self, tenant: str) -> bool:
        return tenant in self._queues and self._queues[tenant].size_bytes > _BATCH_BYTES

    async def flush(self, tenant: str | None = None) -> None:
        """Returns once all that waits now, for one tenant or for all, has been written or has failed."""
        queues = [queue for name, queue in self._queues.items() if tenant in (None, name)]
        for queue in queues:
            queue.is_due.set()
        if last := [queue.last.done for queue in queues if queue.last]:
            await asyncio.wait(last)

    async def _drain(self, tenant: str, queue: _Queue) -> None:
        while queue.writes:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_S):
                    await queue.is_due.wait()
            batch = queue.take()
            context = next((write.context for write in batch if write.context is not None), None)
            if error := await asyncio.create_task(self._send(tenant, batch), context=context):
                while queue.writes:  # They have waited for the store long enough.
                    for write in queue.take():
                        write.done.set_exception(error)
        del self._queues[tenant]

    async def _send(self, tenant: str, batch: Sequence[_Write]) -> Unavailable | None:
        """Returns the error if the store is down."""
        try:
            standing = iter(await self._put(tenant, [node for write in batch for node in write.nodes]))
        except Exception as error:
            if isinstance(error, NotFound) and len(batch) > 1:  # One of them quotes what has been deleted.
                return next(filter(None, [await self._send(tenant, [write]) for write in batch]), None)
            for write in batch:
                write.done.set_exception(error)
            return error if isinstance(error, Unavailable) else None
        for write in batch:
            write.done.set_result([next(standing) for _ in write.nodes])
        return None
