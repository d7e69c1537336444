"""The store in one SQLite file."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from agentmem_kv.errors import DiskFull
from agentmem_kv.times import now_ms
from agentmem_segment_store.database import Database, T
from agentmem_segment_store.reserve import Reserve

_BUSY_TIMEOUT_S = 20
# A quota, or a limit on a file's size, shows as a failed write.
_FULL = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE}
_NO_ROOM_BYTES = 64 << 10


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            pool_size=20,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure)
        super().__init__(engine, str(path))
        # SQLite makes a waiting writer sleep and poll; a lock hands over at once.
        self._writer, self._topics = threading.RLock(), set[str]()
        self._folder, self._reserve = path.parent, Reserve(path.parent)

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.read() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(
        self, tenant: str, *, durable: bool = False, alone: bool = False, keys: Iterable[str] = ()
    ) -> Iterator[sa.Connection]:
        with self._writer, self.read() as connection:
            if (
                "durable" not in connection.info
            ):  # Not before a write: a store that is refused stays as it is.
                connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
            if connection.info.get("durable") is not durable:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.info["durable"] = durable
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            self._topics.clear()
            yield connection
            self._commit(connection, durable=durable)
            for topic in self._topics:
                self.announcements.add(topic)

    def clock_ms(self, connection: sa.Connection) -> int:
        return now_ms()

    def announce(self, connection: sa.Connection, topic: str) -> None:
        self._topics.add(topic)

    def hold_reserve(self) -> None:
        self._reserve.take()

    @property
    def is_full(self) -> bool:
        return super().is_full or shutil.disk_usage(self._folder).free < _NO_ROOM_BYTES

    def with_room(self, deletion: Callable[[], T]) -> T:
        with self._writer:
            try:
                return deletion()
            except DiskFull:
                self._reserve.release()
            try:
                self.scrub()
                return deletion()
            finally:
                with suppress(DiskFull):
                    self.scrub()
                self._reserve.take()

    def _means_full(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorcode", None) in _FULL

    def close(self) -> None:
        self._reserve.release()
        super().close()

    def _insert(self, table: sa.Table) -> Any:
        return insert(table)

    def damage(self) -> list[str]:
        with self.read() as connection:
            found = [
                each
                for each in connection.exec_driver_sql("PRAGMA integrity_check").scalars()
                if each != "ok"
            ]
            orphans = {row[0] for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
        return found + [f"Rows of {table} name something that is not stored" for table in sorted(orphans)]

    def scrub(self) -> None:
        """Deleted pages are zeroed, but the write-ahead log still has their old copies."""
        with self._writer, self.read() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout=500").close()  # An export may be reading them.
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * _BUSY_TIMEOUT_S}").close()


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    # Every write empties the other connections' caches, so a large one would only take memory.
    connection.execute("PRAGMA cache_size=-512")
    connection.execute("PRAGMA secure_delete=ON")
