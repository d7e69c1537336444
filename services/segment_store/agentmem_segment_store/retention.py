"""When conversations were last used, and removing the least recently used once a limit is passed."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from agentmem_kv.errors import DiskFull, Unavailable
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings
from agentmem_kv.times import now_ms
from agentmem_segment_store import erasure, notes
from agentmem_segment_store.access import usage
from agentmem_segment_store.database import Database
from agentmem_segment_store.memory import forgetting
from agentmem_segment_store.memory.changes import changing
from agentmem_segment_store.schema import (
    conversations,
    original_chunks,
    originals,
)

log = logging.getLogger(__name__)

_DAY_MS = 86_400_000
_LONGEST_INTERVAL_S = 60.0
_REMEMBERED_USES = 100_000
_PER_STEP = 200


class Retention:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        # A use is written at most this often, so that reading stays cheap. Each cutoff allows for that.
        self._interval_s = min(_LONGEST_INTERVAL_S, settings.retention_grace_s / 4)
        self._written: Lru[tuple[str, bytes], float] = Lru(_REMEMBERED_USES)

    def touch(self, tenant: str, conversation_id: bytes) -> None:
        key, now = (tenant, conversation_id), time.monotonic()
        if conversation_id and now >= (self._written.get(key) or 0.0):
            self._written.put(key, now + self._interval_s)
            # A full disk must not stop reads.
            with suppress(Unavailable), self._database.write(tenant) as connection:
                connection.execute(
                    conversations.update()
                    .filter_by(tenant=tenant, id=conversation_id)
                    .values(used_ms=now_ms())
                )

    def keep_sweeping(self, stop: threading.Event) -> None:
        while not stop.wait(self._interval_s):
            try:
                self.sweep()
            except Exception as error:
                log.warning("Retention could not run: %s", error)

    def sweep(self) -> None:
        settings, removed = self._settings, 0
        with suppress(DiskFull):
            notes.drop_old_notes(self._database)
            usage.drop_old(self._database)
            forgetting.sweep(self._database, settings.memory_scope_cap)
        if settings.retention_days is None and settings.retention_mb is None:
            return
        slack_ms = round(1000 * self._interval_s)
        protected_ms = now_ms() - round(1000 * settings.retention_grace_s) - slack_ms
        if settings.retention_days is not None:
            expired_ms = min(protected_ms, now_ms() - round(settings.retention_days * _DAY_MS) - slack_ms)
            while oldest := self._oldest(expired_ms):
                removed += len(oldest)
                self._remove(oldest, expired_ms, protected_ms)
        self._remove_unreached(protected_ms)
        if settings.retention_mb is not None:
            excess = stored_bytes(self._database) - settings.retention_mb * 1e6
            while excess > 0 and (oldest := self._oldest(protected_ms)):
                for each in oldest:
                    if excess > 0:
                        removed = removed + 1
                        excess = excess - self._remove([each], protected_ms, protected_ms)
        if removed:
            self._database.with_room(self._database.scrub)
            log.info("Retention removed %d conversations", removed)

    def _oldest(self, before_ms: int) -> Sequence[sa.Row[str, bytes]]:
        idle = sa.select(conversations.c.tenant, conversations.c.id).where(
            conversations.c.used_ms < before_ms
        )
        with self._database.read() as connection:
            return connection.execute(idle.order_by(conversations.c.used_ms).limit(_PER_STEP)).all()

    def _remove(self, doomed: Sequence[sa.Row[str, bytes]], before_ms: int, protected_ms: int) -> int:
        """Returns the bytes freed."""

        def remove(tenant: str, conversation_id: bytes) -> int:
            with changing(self._database, Actor(tenant=tenant), durable=False) as trail:
                # It may have been used since it was listed.
                idle = sa.select(conversations.c.id).filter_by(tenant=tenant, id=conversation_id)
                if not trail.connection.scalar(idle.where(conversations.c.used_ms < before_ms)):
                    return 0
                return erasure.erase_conversation(trail, conversation_id, protected_ms)[1]

        return sum(self._database.with_room(partial(remove, *row)) for row in doomed)

    def _remove_unreached(self, protected_ms: int) -> None:
        """Originals whose nodes were never written, or that were too new to go with them."""
        unreached = sa.select(originals.c.tenant, originals.c.digest).where(
            erasure.is_unreached(protected_ms)
        )
        with self._database.read() as connection:
            found = connection.execute(unreached).all()

        def remove(tenant: str) -> None:
            digests = [row.digest for row in found if row.tenant == tenant]
            with changing(self._database, Actor(tenant=tenant), durable=False) as trail:
                erasure.erase_unreached(trail, digests[: 10 * _PER_STEP], protected_ms)

        for tenant in {row.tenant for row in found}:
            self._database.with_room(partial(remove, tenant))


def stored_bytes(database: Database) -> int:
    """Originals, renderings and responses, as compressed. Memories and overhead are not counted."""
    with database.read() as connection:
        return sum(
            connection.scalar(erasure.size_of(each)) or 0
            for each in (original_chunks.c.data, *erasure.CONVERSATION_DATA)
        )
