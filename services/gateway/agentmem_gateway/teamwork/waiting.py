"""Waiting for a scope to change. One call to the store serves all of this gateway's waiters."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from typing import TypeVar

from agentmem_gateway.clients.features import Features
from agentmem_gateway.reply.extension import Extension
from agentmem_kv.errors import AgentMemError
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.internal.v1.teamwork_pb2 import Changes, ChangesQuery

T = TypeVar("T")
_TIMEOUT_S = 30.0
_RETRY_S = 0.5


class Waiting(Extension):
    def __init__(self, store: Features) -> None:
        self._store, self._known = store, ChangesQuery()
        self._waiters = defaultdict[str, set[asyncio.Event]](set)
        self._following: asyncio.Task[None] | None = None

    async def until(self, topic: str, wait_s: float, attempt: Callable[[], Awaitable[tuple[T, float]]]) -> T:
        """An attempt gives its answer, and how long it would wait for a better one. 0 means not at all."""
        if not wait_s:
            return (await attempt())[0]
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        deadline = loop.time() + wait_s
        self._waiters[topic].add(changed)
        if not self._following or self._following.done():
            self._following = asyncio.create_task(self._follow(), context=Context())
        try:
            while True:
                changed.clear()  # Before the attempt, so that no change is missed.
                answer, patience_s = await attempt()
                if not patience_s or (left_s := deadline - loop.time()) <= 0:
                    return answer
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), min(patience_s, left_s))
        finally:
            self._waiters[topic].discard(changed)
            if not self._waiters[topic]:
                del self._waiters[topic]

    async def _follow(self) -> None:
        while self._waiters:
            try:
                changes = await self._store.perform(Actor(), self._known, Changes, _TIMEOUT_S, b"changes")
            except AgentMemError:
                changes = Changes()
                await asyncio.sleep(_RETRY_S)
            is_whole = changes.epoch and changes.epoch == self._known.epoch
            self._known = ChangesQuery(epoch=changes.epoch, position=changes.position)
            for topic in changes.topics if is_whole else self._waiters:
                for waiter in self._waiters.get(topic, ()):
                    waiter.set()

    async def close(self) -> None:
        if self._following:
            self._following.cancel()
