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


class Library:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: Lru[tuple[str, str], Original] = Lru(_CACHE_BYTES)
        # Requests for one original wait for each other, so that it is parsed once.
        self._loading: WeakValueDictionary[tuple[str, str], threading.Semaphore] = WeakValueDictionary()
        self._in_use: WeakValueDictionary[tuple[str, str], Original] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, tenant: str, digest: str) -> Original:
        key = (tenant, digest)
        with self._lock:
            turn = self._loading.setdefault(key, threading.Semaphore())
        with turn:
            if (original := self._cache.get(key)) is None:
                text = self._store.original(tenant, digest)
                self._cache.make_room(len(text) * _BYTES_PER_CHAR)
                if len(text) > _LARGE_CHARS:
                    gc.collect()
                original = self._in_use[key] = Original(tenant, digest, text)
                self._cache.put(key, original, original.size_bytes)
            return original

    def text(self, tenant: str, digest: str) -> str:
        original = self._cache.get((tenant, digest))
        return original.text if original else self._store.original(tenant, digest)

    def forget(self, tenant: str, digest: str) -> None:
        if original := self._in_use.pop((tenant, digest), None):
            original.forgotten = True
        self._cache.discard((tenant, digest))
