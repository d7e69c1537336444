"""A lock under which small work goes ahead of large."""

import heapq
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

# About how fast a core parses. Work is ordered by when it would be done alone, so none waits for ever.
_CHARS_PER_S = 2_000_000


class SmallestFirst:
    def __init__(self) -> None:
        self._changed, self._numbers = threading.Condition(), count()
        self._waiting: list[tuple[float, int]] = []
        self._is_held = False

    @contextmanager
    def turn(self, chars: int) -> Iterator[None]:
        ticket = time.monotonic() + chars / _CHARS_PER_S, next(self._numbers)
        with self._changed:
            heapq.heappush(self._waiting, ticket)
            self._changed.wait_for(lambda: not self._is_held and self._waiting[0] == ticket)
            heapq.heappop(self._waiting)
            self._is_held = True
        try:
            yield
        finally:
            with self._changed:
                self._is_held = False
                self._changed.notify_all()
