"""A thread that runs the models. It batches across requests, and serves the most urgent work first."""

import heapq
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count
from typing import Any

from agentmem_retriever.vectors.store import Vectors

# Background work waits for this much quiet, but not for ever.
_QUIET_S = 0.05
_MAX_YIELD_S = 2.0

Run = Callable[[Sequence[Any]], Vectors]


class Urgency(IntEnum):
    question = 0
    # A request waits for it, but for long anyway.
    awaited = 1
    background = 2


@dataclass(order=True)
class _Job:
    urgency: Urgency
    number: int
    run: Run = field(compare=False)
    items: Sequence[Any] = field(compare=False)
    # How many items one call of `run` should get.
    capacity: int = field(compare=False)
    future: Future[Vectors] = field(compare=False, default_factory=Future)


class Batcher:
    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._numbers = count()
        self._changed = threading.Condition()
        self._live_requests = 0
        self._last_live = self._last_background = time.monotonic()
        self._closed = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, run: Run, items: Sequence[Any], capacity: int, urgency: Urgency) -> Future[Vectors]:
        """Its result has a row for each item. A job that is cancelled in time is not run."""
        job = _Job(urgency, next(self._numbers), run, items, capacity)
        with self._changed:
            if self._closed:
                job.future.cancel()
            heapq.heappush(self._jobs, job)
            self._changed.notify()
        return job.future

    @contextmanager
    def live(self) -> Iterator[None]:
        """Holds background work back while a request is served."""
        with self._changed:
            self._live_requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._live_requests -= 1
                self._last_live = time.monotonic()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for job in self._jobs:
                job.future.cancel()
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while (batch := self._next_batch()) is not None:
            if not (batch := [job for job in batch if job.future.set_running_or_notify_cancel()]):
                continue
            try:
                rows = batch[0].run([item for job in batch for item in job.items])
            except Exception as error:
                for job in batch:
                    job.future.set_exception(error)
                continue
            for job in batch:
                job.future.set_result(rows[: len(job.items)])
                rows = rows[len(job.items) :]

    def _next_batch(self) -> list[_Job] | None:
        with self._changed:
            while not self._closed and not self._is_due():
                self._changed.wait(_QUIET_S if self._jobs else None)
            if self._closed:
                return None
            batch = [heapq.heappop(self._jobs)]
            first, size = batch[0], len(batch[0].items)
            while self._jobs and self._jobs[0].run == first.run and self._jobs[0].urgency == first.urgency:
                if (size := size + len(self._jobs[0].items)) > first.capacity:
                    break
                batch.append(heapq.heappop(self._jobs))
            if first.urgency == Urgency.background:
                self._last_background = time.monotonic()
            return batch

    def _is_due(self) -> bool:
        if not self._jobs:
            return False
        now = time.monotonic()
        quiet = not self._live_requests and now - self._last_live >= _QUIET_S
        return (
            self._jobs[0].urgency != Urgency.background or quiet or now - self._last_background > _MAX_YIELD_S
        )
