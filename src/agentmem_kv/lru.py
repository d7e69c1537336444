"""A cache bounded by the size of its values."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Lru(Generic[K, V]):
    """Thread-safe. The newest entry always stays, however large: it is about to be used."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._size = 0
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: K, value: V, size: int = 1) -> None:
        with self._lock:
            self._remove(key)
            self._entries[key] = (value, size)
            self._size += size
            while self._size > self._capacity and len(self._entries) > 1:
                self._remove(next(iter(self._entries)))

    def values(self) -> list[V]:
        with self._lock:
            return [value for value, _ in self._entries.values()]

    def make_room(self, size: int) -> None:
        """Evicts before a large value is built, so that both are never in memory at once."""
        with self._lock:
            while self._entries and self._size + size > self._capacity:
                self._remove(next(iter(self._entries)))

    def discard(self, key: K) -> None:
        with self._lock:
            self._remove(key)

    def discard_where(self, doomed: Callable[[K, V], bool]) -> None:
        with self._lock:
            for key in [key for key, (value, _) in self._entries.items() if doomed(key, value)]:
                self._remove(key)

    def _remove(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= entry[1]
