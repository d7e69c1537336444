"""Caches that are bounded by the size of their values."""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable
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


class FairLru(Generic[K, V]):
    """One cache for all tenants. Room is taken from the tenant that holds the most. Thread-safe."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: defaultdict[str, OrderedDict[K, tuple[V, int]]] = defaultdict(OrderedDict)
        self._sizes, self._size = Counter[str](), 0
        self._lock = threading.Lock()

    def get(self, tenant: str, key: K) -> V | None:
        return self.get_many(tenant, [key]).get(key)

    def get_many(self, tenant: str, keys: Iterable[K]) -> dict[K, V]:
        """Those that it has, in the order of the keys."""
        with self._lock:
            entries = self._entries[tenant]
            found = {key: entries[key][0] for key in keys if key in entries}
            for key in found:
                entries.move_to_end(key)
        return found

    def put(self, tenant: str, key: K, value: V, size: int) -> None:
        """The new entry always stays, however large: it is about to be used."""
        with self._lock:
            self._remove(tenant, key)
            self._make_room(tenant, size)
            self._entries[tenant][key] = value, size
            self._sizes[tenant] += size
            self._size += size

    def make_room(self, tenant: str, size: int) -> None:
        """Evicts before a large value is built, so that both are never in memory at once."""
        with self._lock:
            self._make_room(tenant, size)

    def _make_room(self, tenant: str, size: int) -> None:
        """A tenant that would hold the most, with this entry alone, takes nothing from the others."""
        while self._size + size > self._capacity:
            largest = max(
                {tenant, *self._sizes}, key=lambda name: self._sizes[name] + size * (name == tenant)
            )
            if not self._entries[largest]:
                return
            self._remove(largest, next(iter(self._entries[largest])))

    def held(self, tenant: str) -> dict[K, V]:
        with self._lock:
            return {key: value for key, (value, _) in self._entries[tenant].items()}

    def discard(self, tenant: str, key: K) -> None:
        with self._lock:
            self._remove(tenant, key)

    def discard_where(self, tenant: str, doomed: Callable[[K, V], bool]) -> None:
        with self._lock:
            for key in [key for key, (value, _) in self._entries[tenant].items() if doomed(key, value)]:
                self._remove(tenant, key)

    def _remove(self, tenant: str, key: K) -> None:
        if entry := self._entries[tenant].pop(key, None):
            self._sizes[tenant] -= entry[1]
            self._size -= entry[1]
