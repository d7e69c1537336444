"""What SQLite and PostgreSQL both offer the store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from agentmem_kv.errors import Unavailable

T = TypeVar("T")
Row = dict[str, Any]
EVERY_TENANT = ""
_VALUES_PER_STATEMENT = 5000


class Database(ABC):
    def __init__(self, engine: sa.Engine, name: str) -> None:
        """`name` is for messages, and holds no password."""
        self._engine, self.name = engine, name
        self._statements: dict[tuple[str, bool, bool], sa.Executable] = {}

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise Unavailable(f"The database failed: {reason}") from error

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """Reads that all see one moment, however long they take."""

    @abstractmethod
    def write(
        self, tenant: str, *, durable: bool = False, alone: bool = False, key: str = ""
    ) -> AbstractContextManager[sa.Connection]:
        """One transaction. Every commit survives a killed process; a durable one also a power cut.

        Writes may run side by side, unless they have the same `key`, or one is to run `alone` in
        its tenant. One for EVERY_TENANT always runs alone, and has no time limit.
        """

    @abstractmethod
    def _insert(self, table: sa.Table) -> Any:
        """An INSERT that has the dialect's ON CONFLICT clauses."""

    @abstractmethod
    def damage(self) -> list[str]:
        """What the database's own checks find."""

    @abstractmethod
    def scrub(self) -> None:
        """Does what can be done to leave no deleted text in the database's files."""

    def insert(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[Row], *, replace: bool = False
    ) -> None:
        """Skips or replaces rows whose key is taken."""
        if rows:
            connection.execute(self._insertion(table, replace, reporting=False), rows)

    def insert_new(self, connection: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> list[Any]:
        """Returns the last key column of those written.

        That takes another statement for each number of rows, and every connection keeps them prepared.
        """
        return list(connection.scalars(self._insertion(table, False, reporting=True), rows)) if rows else []

    def _insertion(self, table: sa.Table, replace: bool, *, reporting: bool) -> sa.Executable:
        if (statement := self._statements.get((table.name, replace, reporting))) is None:
            insert, key = self._insert(table), list(table.primary_key)
            if replace:
                others = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
                insert = insert.on_conflict_do_update(index_elements=key, set_=others)
            else:
                insert = insert.on_conflict_do_nothing(index_elements=key)
            # Making a statement costs more than running it.
            statement = insert.returning(key[-1]) if reporting else insert
            self._statements[table.name, replace, reporting] = statement
        return statement

    def ping(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("SELECT 1")

    def close(self) -> None:
        self._engine.dispose()


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Few enough at a time for one statement's IN clause."""
    for start in range(0, len(values), _VALUES_PER_STATEMENT):
        yield values[start : start + _VALUES_PER_STATEMENT]
