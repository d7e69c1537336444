"""Opening and migrating the database, and its transactions."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import sqlite

from agentmem_kv.errors import StartupError, Unavailable

_BUSY_TIMEOUT_S = 20


class Database:
    def __init__(self, path: Path) -> None:
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
            pool_size=16,
            hide_parameters=True,
        )
        sa.event.listen(self._engine, "connect", _configure_sqlite)
        # SQLite makes a waiting writer sleep and poll; a lock hands over at once.
        self._writer = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.OperationalError as error:
            raise Unavailable(f"The database failed: {error.orig}") from None

    @contextmanager
    def write(self, tenant: str, *, durable: bool = False) -> Iterator[sa.Connection]:
        """One transaction. Every commit survives a killed process; a durable one also a power cut."""
        with self._writer, self.read() as connection:
            if connection.info.get("durable") is not durable:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.info["durable"] = durable
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def insert_new(self, connection: sa.Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
        """Skips rows whose key is taken."""
        if rows:
            connection.execute(sqlite.insert(table).on_conflict_do_nothing(), rows)

    def close(self) -> None:
        self._engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA secure_delete=ON")


def open_database(data_dir: Path) -> Database:
    """Opens the store, creating or upgrading it. One from a newer release is refused untouched."""
    path = data_dir / "store.sqlite"
    config = Config()
    config.set_main_option("script_location", "agentmem_segment_store:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    database = Database(path)
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with database.write("", durable=True) as connection:
            found = MigrationContext.configure(connection).get_current_revision()
            if found is not None and found not in known:
                raise StartupError(f"its format, {found}, is from a newer release. Upgrade AgentMem-KV")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except (OSError, Unavailable, StartupError, sa.exc.DatabaseError) as error:
        database.close()
        raise StartupError(f"Cannot open the store {path}: {getattr(error, 'orig', error)}") from None
    return database
