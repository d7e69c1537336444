"""The scopes' index files: opening them, keeping them in step with the store, and deleting them."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.internal.v1.memory_store_pb2 import (
    FollowScopeRequest,
    FollowScopeResponse,
    ListTrailsRequest,
    ListTrailsResponse,
    TrailPoint,
)
from agentmem_kv.lru import FairLru
from agentmem_kv.settings import Settings
from agentmem_retriever.memory.scope import Scope
from agentmem_retriever.originals.store import Store
from agentmem_retriever.telemetry import indexing, stage

log = logging.getLogger(__name__)

T = TypeVar("T")
_IN_MEMORY = ":memory:"
# An index is built anew once it has more empty rows than this, and than others.
_EMPTY_ROWS = 50_000
_RETRY_S = 0.5


class Scopes:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._folder = store, settings.data_dir / "memory-index"
        self._open: FairLru[str, Scope] = FairLru(settings.memory_index_mb << 20)
        # By tenant and scope: how far each file was when this process last looked.
        self._points: dict[str, dict[str, TrailPoint]] = {}
        self._untidy, self._found = set[str](), set[Path]()
        self._changed = threading.Condition()
        self._closed = False
        threading.Thread(target=self._keep_tidy, daemon=True).start()

    def use(self, tenant: str, name: str, work: Callable[[Scope], T]) -> T:
        """Calls `work` with the scope as the store now has it. So no search misses a write or a deletion.

        A damaged file is made again. If no file can be written, as on a full disk, memory takes its place.
        """
        path = self._path(tenant, name)
        for place in (str(path), str(path), _IN_MEMORY):
            try:
                return self._use(self._opened(tenant, name, place), work)
            except (sqlite3.Error, OSError) as error:
                if place == _IN_MEMORY or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                    raise Unavailable(f"The index of memories cannot be used: {error}") from error
                log.warning("The index %s cannot be used, and is built again: %s", path, error)
                self._delete(tenant, name)
        raise AssertionError

    def forget(self, tenant: str) -> None:
        """Soon takes what the tenant has deleted out of its files."""
        with self._changed:
            self._untidy.add(tenant)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _opened(self, tenant: str, name: str, place: str) -> Scope:
        with self._changed:
            if (scope := self._open.get(tenant, name)) is None:
                if place != _IN_MEMORY:
                    self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._open.put(tenant, name, scope := Scope(tenant, name, place), 1)
                self._points.setdefault(tenant, {}).setdefault(name, TrailPoint())
        return scope

    def _use(self, scope: Scope, work: Callable[[Scope], T]) -> T:
        """Each part of a long catching up is committed, so that a restart goes on from there."""
        while True:
            with scope.held():
                asked = FollowScopeRequest(tenant=scope.tenant, scope=scope.name, after=scope.point)
                changes = self._store.perform(scope.tenant, asked, FollowScopeResponse)
                if changes.through != scope.point:
                    self._apply(scope, changes)
                if changes.more:
                    continue
                result, point, size_bytes = work(scope), scope.point, scope.size_bytes
            with self._changed:
                if self._open.get(scope.tenant, scope.name) is scope:
                    self._open.put(scope.tenant, scope.name, scope, size_bytes)
                self._points.setdefault(scope.tenant, {})[scope.name] = point
            if not point.epoch:  # The store has no such scope.
                self._delete(scope.tenant, scope.name)
            return result

    @stage("index memories")
    @indexing(time.thread_time)
    def _apply(self, scope: Scope, changes: FollowScopeResponse) -> None:
        scope.apply(changes)
        if changes.gone_ids and (~scope.alive).sum() > max(_EMPTY_ROWS, scope.alive.sum()):
            scope.clear()
            changes.more = True

    def _keep_tidy(self) -> None:
        """At the start every file is checked, for what was deleted meanwhile. That also opens them."""
        self._find_files()
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._untidy or self._closed)
                tenants, self._untidy = self._untidy, set()
            self._find_files()
            if failed := [tenant for tenant in tenants if not self._closed and not self._tidy(tenant)]:
                with self._changed:
                    self._untidy.update(failed)
                time.sleep(_RETRY_S)

    def _tidy(self, tenant: str) -> bool:
        """Returns whether all the tenant's files now agree with the store."""
        with self._changed:
            points = dict(self._points.get(tenant, {}))
        is_tidy = True
        try:
            ends = self._store.perform(tenant, ListTrailsRequest(), ListTrailsResponse).ends if points else {}
        except (AgentMemError, ValueError):  # The second is for a channel that has just been closed.
            return False
        for name, point in points.items():
            end = ends.get(memories.hashed(name).hex())
            try:
                if not end or (end.epoch, end.seq) != (point.epoch, point.seq):
                    self.use(tenant, name, lambda _scope: None)
            except Exception as error:  # One scope must not keep deleted text in the others.
                log.warning("An index of memories could not be updated: %s", error)
                is_tidy = False
        return is_tidy

    def _find_files(self) -> None:
        """Those of an earlier process, or of another retriever that shares the folder."""
        listed = set(self._folder.glob("*.sqlite"))
        for path in listed - self._found:
            try:
                with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as database:
                    ((tenant, name),) = database.execute("SELECT tenant, name FROM state")
            except (sqlite3.Error, ValueError) as error:
                if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    _unlink(path)
                listed.remove(path)
                continue
            with self._changed:
                self._points.setdefault(tenant, {}).setdefault(name.decode(), TrailPoint())
                self._untidy.add(tenant)
        self._found = listed

    def _delete(self, tenant: str, name: str) -> None:
        with self._changed:
            self._open.discard(tenant, name)
            self._points.get(tenant, {}).pop(name, None)
            self._found.discard(self._path(tenant, name))
            _unlink(self._path(tenant, name))

    def _path(self, tenant: str, name: str) -> Path:
        return self._folder / f"{memories.hashed(tenant, name).hex()}.sqlite"


def _unlink(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{suffix}").unlink()
