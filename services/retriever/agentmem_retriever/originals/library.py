"""The parsed originals. Each can be rebuilt from the store, and each tenant has a fair share of all."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from agentmem_kv.erasures import WHOLE_TENANT
from agentmem_kv.lru import FairLru
from agentmem_kv.references import LARGE_CHARS
from agentmem_retriever.originals.helper import Helper
from agentmem_retriever.originals.original import Key, Original
from agentmem_retriever.originals.packed import pack
from agentmem_retriever.originals.shelf import Shelf
from agentmem_retriever.originals.store import Store
from agentmem_retriever.originals.turns import SmallestFirst
from agentmem_retriever.telemetry import indexing, stage

T = TypeVar("T")
_CACHE_BYTES = 96 << 20
# About the most that a packed original takes.
_PACKED_BYTES_PER_CHAR = 16


class Library:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._shelf, self._helper = store, Shelf(folder), Helper()
        self._cache: FairLru[Key, Original] = FairLru(_CACHE_BYTES)
        # By tenant, and by whether the original is large. So no tenant parses more than two at a time.
        self._turns = defaultdict[tuple[str, bool], SmallestFirst](SmallestFirst)
        # Requests for one original wait for each other, so that it is parsed once.
        self._loading: WeakValueDictionary[Key, threading.Semaphore] = WeakValueDictionary()
        self._in_use: WeakValueDictionary[Key, Original] = WeakValueDictionary()
        self._deleted_meanwhile = set[Key]()
        self._lock = threading.Lock()

    def get(self, key: Key, text: str = "") -> Original:
        """A large original comes packed. `text` spares reading it from the store."""
        if original := self._cache.get(key.tenant, key):
            return original
        with self._lock:
            loading = self._loading.setdefault(key, threading.Semaphore())
        with loading:
            if (original := self._cache.get(key.tenant, key)) is None:
                self._deleted_meanwhile.discard(key)
                original = self._load(key, text)
                with self._lock:
                    self._in_use[key] = original
                self._cache.put(key.tenant, key, original, original.size_bytes)
                if key in self._deleted_meanwhile:
                    self.forget(key.tenant, key.digest)
                    self._deleted_meanwhile.discard(key)
            return original

    def apply(self, original: Original, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work` with the whole original, for what a packed one lacks."""
        if not original.is_packed:
            return work(original, *arguments)
        with self._turn(original.tenant, original.text):
            return self._helper.run(original.key, original.text, work, *arguments)

    def text(self, tenant: str, digest: str) -> str:
        original = self._cache.get(tenant, Key(tenant, digest))
        return original.text if original else self._store.original(tenant, digest)

    def forget(self, tenant: str, digest: str) -> None:
        def is_meant(key: Key) -> bool:
            return key.tenant == tenant and digest in (key.digest, WHOLE_TENANT)

        with self._lock:
            in_use = dict(self._in_use)
            self._deleted_meanwhile.update(filter(is_meant, self._loading))
        for key in {*in_use, *self._shelf.keys(tenant)}:
            if is_meant(key):
                if key not in in_use or in_use[key].is_packed:
                    self._helper.forget_all()
                if key in in_use:
                    in_use[key].forgotten = True
                self._cache.discard(tenant, key)
                self._shelf.discard(key)

    def _load(self, key: Key, text: str) -> Original:
        if (original := self._shelf.get(key)) is None:
            text = text or self._store.original(key.tenant, key.digest)
            with self._turn(key.tenant, text):
                original = self._parse(key, text)
            if original.is_packed:
                self._shelf.put(original)
        return original

    @stage("parse")
    @indexing(time.thread_time)
    def _parse(self, key: Key, text: str) -> Original:
        if len(text) <= LARGE_CHARS:
            return Original(key.tenant, key.digest, text, key.first_line)
        self._cache.make_room(key.tenant, len(text) * _PACKED_BYTES_PER_CHAR)
        return self._helper.run(key, text, pack)

    def _turn(self, tenant: str, text: str) -> AbstractContextManager[None]:
        with self._lock:
            return self._turns[tenant, len(text) > LARGE_CHARS].turn(len(text))
