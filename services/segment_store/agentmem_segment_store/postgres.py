"""The store in PostgreSQL, which any number of replicas can share."""

import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from agentmem_kv.errors import Unavailable
from agentmem_segment_store.database import EVERY_TENANT, Database

# The first half of each advisory lock's key. Locks are always taken in this order.
_STORE, _TENANT, _KEY = 0x414D00, 0x414D01, 0x414D02
_DISK_FULL = "53100"
_CHANNEL = "agentmem_kv"
_LISTEN_S, _RECONNECT_S = 2.0, 0.3
_CONNECTION = {
    "connect_timeout": 3,
    "application_name": "agentmem-kv",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# A replica that freezes in mid-transaction must not keep its locks from the others.
_TIME_LIMITS = "SET statement_timeout = '60s'; SET idle_in_transaction_session_timeout = '10s'"
_NO_TIME_LIMITS = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"


class Postgres(Database):
    def __init__(self, url: str, password: str) -> None:
        parsed = sa.make_url(url)
        engine = sa.create_engine(
            parsed.set(drivername="postgresql+psycopg", password=parsed.password or password),
            connect_args={name: value for name, value in _CONNECTION.items() if name not in parsed.query},
            isolation_level="AUTOCOMMIT",
            pool_size=10,
            max_overflow=10,
            pool_timeout=5,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute(_TIME_LIMITS))
        self._listening = threading.Lock()
        super().__init__(engine, parsed.set(query={}).render_as_string(hide_password=True))

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        with self.read() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql(_NO_TIME_LIMITS)
            yield connection

    @contextmanager
    def write(
        self, tenant: str, *, durable: bool = False, alone: bool = False, keys: Iterable[str] = ()
    ) -> Iterator[sa.Connection]:
        """Every commit is durable: one that waited in the server's memory would not survive a kill."""
        if tenant == EVERY_TENANT:
            opening = f"{_NO_TIME_LIMITS}; SELECT {_lock(_STORE, '', alone=True)}"
        else:
            locks = [_lock(_STORE, "", alone=False), _lock(_TENANT, tenant, alone=alone)]
            locks += sorted({_lock(_KEY, f"{tenant} {key}", alone=True) for key in keys})
            opening = f"SELECT {', '.join(locks)}"
        with self.read() as connection:
            connection.exec_driver_sql(f"BEGIN; {opening}", execution_options={"no_parameters": True})
            yield connection
            self._commit(connection, durable=durable)

    def clock_ms(self, connection: sa.Connection) -> int:
        return int(
            connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp()) * 1000").scalar_one()
        )

    def announce(self, connection: sa.Connection, topic: str) -> None:
        connection.execute(sa.select(sa.func.pg_notify(_CHANNEL, topic)))

    def listen(self) -> None:
        if self._listening.acquire(blocking=False):
            threading.Thread(target=self._keep_listening, daemon=True).start()

    def _keep_listening(self) -> None:
        while not self.announcements.is_closed:
            with suppress(Unavailable, psycopg.Error), self.read() as connection:
                connection.detach()  # It must not go back to the pool while it listens.
                connection.exec_driver_sql(f"LISTEN {_CHANNEL}")
                self.announcements.start_epoch()  # Topics may have been missed.
                driver: Any = connection.connection.dbapi_connection
                while not self.announcements.is_closed:
                    for notice in driver.notifies(timeout=_LISTEN_S):
                        self.announcements.add(notice.payload)
            time.sleep(_RECONNECT_S)

    def _means_full(self, error: Any) -> bool:
        return getattr(error, "sqlstate", None) == _DISK_FULL

    def _insert(self, table: sa.Table) -> Any:
        return insert(table)

    def damage(self) -> list[str]:
        return []  # It enforces its constraints on every write.

    def scrub(self) -> None:
        """Its own vacuum reuses the space."""


def _lock(space: int, name: str, *, alone: bool) -> str:
    return f"pg_advisory_xact_lock{'' if alone else '_shared'}({space}, {zlib.crc32(name.encode()) >> 1})"
