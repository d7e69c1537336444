"""The indexes that are in memory, and the builds that are under way."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress

from agentmem_kv.assets import erasure_digest
from agentmem_kv.erasures import WHOLE_TENANT
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.internal.v1.assets_pb2 import Edition
from agentmem_kv.lru import FairLru
from agentmem_kv.settings import Settings
from agentmem_retriever.assets.building import Build
from agentmem_retriever.assets.index import Index
from agentmem_retriever.assets.search import Search
from agentmem_retriever.originals.helper import Helper
from agentmem_retriever.originals.library import Library
from agentmem_retriever.originals.original import Key, Original
from agentmem_retriever.originals.store import Store

log = logging.getLogger(__name__)

_HELPERS = 2
# Less than the gateway's deadline, which would take this retriever for dead.
_WAIT_S = 45.0
# Once a build has been reported, what the first search would wait for is made.
_WARM_AFTER_S = 0.3


class Indexes:
    def __init__(self, store: Store, library: Library, search: Search, settings: Settings) -> None:
        self.search = search
        self._store, self.library, self._helpers = store, library, [Helper() for _ in range(_HELPERS)]
        self._cache: FairLru[tuple[str, int], Index] = FairLru(settings.asset_index_mb << 20)
        self._builds: dict[tuple[str, str, int], Build] = {}
        # By tenant and the asset's erasure: the files that the library has parsed.
        self._opened = defaultdict[tuple[str, str], set[str]](set)
        self._lock = threading.Lock()

    def get(self, tenant: str, edition: Edition) -> Index:
        if isinstance(found := self.wait(tenant, edition, _WAIT_S), Build):
            raise Unavailable(f"The asset {edition.name!r} is being indexed again. Try again shortly")
        return found

    def wait(self, tenant: str, edition: Edition, seconds: float) -> Index | Build:
        """The build, if the index is not ready in time."""
        key = tenant, edition.asset_id, edition.version
        with self._lock:
            if index := self._cache.get(tenant, key[1:]):
                return index
            if (build := self._builds.get(key)) is None:
                build = self._builds[key] = Build(tenant, edition, self._store, self._helpers)
                threading.Thread(target=self._run, args=(key, build), daemon=True).start()
        build.done.wait(seconds)
        if isinstance(build.outcome, Exception):
            raise build.outcome
        return build.outcome or build

    def _run(self, key: tuple[str, str, int], build: Build) -> None:
        tenant, asset_id, _ = key
        earlier = [index for held, index in self._cache.held(tenant).items() if held[0] == asset_id]
        try:
            build.outcome = index = build.run(earlier)
        except Exception as error:
            if not isinstance(error, AgentMemError):
                log.exception("An asset could not be indexed")
            build.outcome = error
        with self._lock:
            # The version that was used last stays, because it is served until this one is.
            is_wanted = self._builds.pop(key, None) is build and isinstance(build.outcome, Index)
            if is_wanted:
                self._cache.discard_where(tenant, lambda _, held: held in earlier[:-1])
                self._cache.put(tenant, key[1:], index, index.size_bytes)
        build.done.set()
        if is_wanted:
            time.sleep(_WARM_AFTER_S)
            with suppress(AgentMemError):
                self.search.prepare(tenant, index)

    def original(self, tenant: str, index: Index, path: str) -> Original:
        """A file, as the recall tool reads any long text. It must not be empty."""
        erasure = erasure_digest(index.edition.asset_id)
        self._opened[tenant, erasure].add(digest := f"{erasure}-{index.digests[path]}")
        return self.library.get(Key(tenant, digest), index.text(path))

    def forget(self, tenant: str, digest: str) -> None:
        def is_meant(asset_id: str) -> bool:
            return digest in (erasure_digest(asset_id), WHOLE_TENANT)

        with self._lock:
            self._cache.discard_where(tenant, lambda key, _: is_meant(key[0]))
            for key in [key for key in self._builds if key[0] == tenant and is_meant(key[1])]:
                del self._builds[key]
        for opened in self._opened.pop((tenant, digest), ()):
            self.library.forget(tenant, opened)
