"""When conversations were last used, and removing the least recently used once a limit is passed."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa

from agentmem_kv.errors import Unavailable
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings
from agentmem_segment_store import erasure, notes, request_log
from agentmem_segment_store.database import Database, batches
from agentmem_segment_store.schema import (
    conversations,
    memories,
    memory_quotes,
    nodes,
    now_ms,
    original_chunks,
    originals,
    parts,
    request_details,
    sources,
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
        notes.drop_old_notes(self._database)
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
                        removed, excess = (
                            removed + 1,
                            excess - self._remove([each], protected_ms, protected_ms),
                        )
        if removed:
            self._database.scrub()
            log.info("Retention removed %d conversations", removed)

    def _oldest(self, before_ms: int) -> Sequence[sa.Row[str, bytes]]:
        idle = sa.select(conversations.c.tenant, conversations.c.id).where(
            conversations.c.used_ms < before_ms
        )
        with self._database.read() as connection:
            return connection.execute(idle.order_by(conversations.c.used_ms).limit(_PER_STEP)).all()

    def _remove(self, doomed: Sequence[sa.Row[str, bytes]], before_ms: int, protected_ms: int) -> int:
        """Returns the bytes freed."""
        freed = 0
        for tenant, conversation_id in doomed:
            own = {"tenant": tenant, "conversation_id": conversation_id}
            with self._database.write(tenant, alone=True) as connection:
                # It may have been used since it was listed.
                idle = conversations.delete().filter_by(tenant=tenant, id=conversation_id)
                if not connection.execute(idle.where(conversations.c.used_ms < before_ms)).rowcount:
                    continue
                quoted = (
                    sa.select(sources.c.digest)
                    .join(nodes)
                    .where(nodes.c.tenant == tenant, nodes.c.conversation_id == conversation_id)
                    .distinct()
                )
                digests = connection.scalars(quoted).all()
                freed += connection.scalar(_size(nodes.c.rendering).filter_by(**own)) or 0
                for table in (nodes, request_details, memory_quotes):
                    connection.execute(table.delete().filter_by(**own))
                request_log.drop_unused_heads(connection, tenant)
                freed += self._erase_unreached(connection, tenant, digests, protected_ms)
        return freed

    def _remove_unreached(self, protected_ms: int) -> None:
        """Originals whose nodes were never written, or that were too new to go with them."""
        with self._database.read() as connection:
            found = connection.execute(
                sa.select(originals.c.tenant, originals.c.digest).where(_unreached(protected_ms))
            ).all()
        for tenant in {each.tenant for each in found}:
            with self._database.write(tenant, alone=True) as connection:
                digests = [each.digest for each in found if each.tenant == tenant]
                self._erase_unreached(connection, tenant, digests[: 10 * _PER_STEP], protected_ms)

    def _erase_unreached(
        self, connection: sa.Connection, tenant: str, digests: Sequence[str], protected_ms: int
    ) -> int:
        freed, unreached = (
            0,
            sa.select(originals.c.digest).filter_by(tenant=tenant).where(_unreached(protected_ms)),
        )
        for some in batches(digests):
            # Once a segment has gone, its parts may be unreached too.
            while doomed := connection.scalars(unreached.where(originals.c.digest.in_(some))).all():
                chunks = _size(original_chunks.c.data).filter_by(tenant=tenant)
                freed += connection.scalar(chunks.where(original_chunks.c.digest.in_(doomed))) or 0
                quoting = (
                    sa.select(sources.c.node_id).filter_by(tenant=tenant).where(sources.c.digest.in_(doomed))
                )
                records = _size(nodes.c.rendering).filter_by(tenant=tenant).where(nodes.c.id.in_(quoting))
                freed += connection.scalar(records) or 0
                erasure.erase(self._database, connection, tenant, doomed)
        return freed


def _unreached(protected_ms: int) -> sa.ColumnElement[bool]:
    """No conversation, segment or memory reaches it. A record that is found by content keeps nothing."""
    quoted = (
        sa.select(sources.c.digest)
        .join(nodes)
        .where(sources.c.tenant == originals.c.tenant, sources.c.digest == originals.c.digest)
        .where(nodes.c.conversation_id != b"")
    )
    held = sa.select(parts.c.part).where(
        parts.c.tenant == originals.c.tenant, parts.c.part == originals.c.digest
    )
    remembered = sa.select(memories.c.id).where(
        memories.c.tenant == originals.c.tenant, memories.c.digest == originals.c.digest
    )
    return sa.and_(
        originals.c.created_ms < protected_ms, *(~each.exists() for each in (quoted, held, remembered))
    )


def _size(column: sa.Column[bytes]) -> sa.Select[int]:
    return sa.select(sa.cast(sa.func.sum(sa.func.length(column)), sa.BigInteger)).select_from(column.table)


def stored_bytes(database: Database) -> int:
    """Originals and renderings as compressed. Memories and the database's own overhead are not counted."""
    with database.read() as connection:
        return sum(
            connection.scalar(_size(each)) or 0 for each in (original_chunks.c.data, nodes.c.rendering)
        )
