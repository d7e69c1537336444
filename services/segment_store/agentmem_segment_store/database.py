"""What SQLite and PostgreSQL both offer the store."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from agentmem_kv.errors import DiskFull, Unavailable
from agentmem_segment_store.announcements import Announcements

T = TypeVar("T")
Row = dict[str, Any]
EVERY_TENANT = ""
_VALUES_PER_STATEMENT = 1024
_FULL_S = 60.0


class Database(ABC):
    def __init__(self, engine: sa.Engine, name: str) -> None:
        """`name` is for messages, and holds no password."""
        self._engine, self.name = engine, name
        self._statements: dict[tuple[str, bool, bool], sa.Executable] = {}
        self._full_at = -math.inf
        self.announcements = Announcements()

    @property
    def is_full(self) -> bool:
        """Whether a write has lately failed for want of room, and no durable one has succeeded since."""
        return time.monotonic() - self._full_at < _FULL_S

    def hold_reserve(self) -> None:  # noqa: B027
        """Sets room aside for `with_room`, if the database is on this machine's disk."""

    def with_room(self, deletion: Callable[[], T]) -> T:
        """Runs it. Where the disk is full and room can be found, it runs it again."""
        return deletion()

    @abstractmethod
    def _means_full(self, error: Any) -> bool:
        """For an error of the driver."""

    def _commit(self, connection: sa.Connection, *, durable: bool) -> None:
        connection.commit()
        if durable:
            self._full_at = -math.inf

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if self._means_full(cause := getattr(error, "orig", error)):
                self._full_at = time.monotonic()
                raise DiskFull from error
            reason = str(cause).strip().partition("\n")[0]
            raise Unavailable(f"The database failed: {reason}") from error

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[sa.Connection]:
        """Reads that all see one moment, however long they take."""

    @abstractmethod
    def write(
        self, tenant: str, *, durable: bool = False, alone: bool = False, keys: Iterable[str] = ()
    ) -> AbstractContextManager[sa.Connection]:
        """One transaction. Every commit survives a killed process; a durable one also a power cut.

        Writes may run side by side, unless they share one of their `keys`, or one is to run `alone` in
        its tenant. One for EVERY_TENANT always runs alone, and has no time limit.
        """

    @abstractmethod
    def _insert(self, table: sa.Table) -> Any:
        """An INSERT that has the dialect's ON CONFLICT clauses."""

    @abstractmethod
    def clock_ms(self, connection: sa.Connection) -> int:
        """The time that all replicas agree on."""

    @abstractmethod
    def announce(self, connection: sa.Connection, topic: str) -> None:
        """Every replica's `announcements` get the topic, once this transaction has committed."""

    def listen(self) -> None:  # noqa: B027
        """From now on, `announcements` also get other replicas' topics."""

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
        self.announcements.close()
        self._engine.dispose()


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Few enough at a time for one statement's IN clause.

    Connections keep a statement prepared for each length, so the last value repeats up to a power of two.
    """
    for start in range(0, len(values), _VALUES_PER_STATEMENT):
        some = values[start : start + _VALUES_PER_STATEMENT]
        yield [*some, *[some[-1]] * ((1 << (len(some) - 1).bit_length()) - len(some))]
