"""The parsed originals in memory. Each can be rebuilt from the store."""

import gc
import threading
from weakref import WeakValueDictionary

from agentmem_kv.lru import Lru
from agentmem_retriever.originals.original import Original
from agentmem_retriever.originals.store import Store

_CACHE_BYTES = 160 << 20
_LARGE_CHARS = 2_000_000
# About the most that a text takes while it is parsed.
_BYTES_PER_CHAR = 30


# The tenant, the digest, and the number of the first line.
_Key = tuple[str, str, int]


class Library:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: Lru[_Key, Original] = Lru(_CACHE_BYTES)
        # Requests for one original wait for each other, so that it is parsed once.
        self._loading: WeakValueDictionary[_Key, threading.Semaphore] = WeakValueDictionary()
        self._in_use: WeakValueDictionary[_Key, Original] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, tenant: str, digest: str, first_line: int = 1) -> Original:
        key = (tenant, digest, first_line)
        with self._lock:
            turn = self._loading.setdefault(key, threading.Semaphore())
        with turn:
            if (original := self._cache.get(key)) is None:
                text = self._store.original(tenant, digest)
                self._cache.make_room(len(text) * _BYTES_PER_CHAR)
                if len(text) > _LARGE_CHARS:
                    gc.collect()
                original = Original(tenant, digest, text, first_line)
                with self._lock:
                    self._in_use[key] = original
                self._cache.put(key, original, original.size_bytes)
            return original

    def text(self, tenant: str, digest: str) -> str:
        original = self._cache.get((tenant, digest, 1))
        return original.text if original else self._store.original(tenant, digest)

    def forget(self, tenant: str, digest: str) -> None:
        with self._lock:
            in_use = list(self._in_use.items())
        for key, original in in_use:
            if key[:2] == (tenant, digest):
                original.forgotten = True
                self._cache.discard(key)
