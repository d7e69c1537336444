"""One scope's index: a SQLite file that follows the store. A few numbers for each row are held in memory."""

import hashlib
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import finalize

import numpy as np
import zstandard
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from agentmem_kv import memories, times
from agentmem_kv.internal.v1.memory_store_pb2 import FollowScopeResponse, Revision, TrailPoint
from agentmem_kv.v1.memory_pb2 import Memory, SearchMemoriesRequest
from agentmem_retriever.memory.rows import NEVER, ROW, SHARED, UNIT, Role, number_of, row_of, units_of
from agentmem_retriever.search import stored
from agentmem_retriever.search.cues import ASSISTANTS
from agentmem_retriever.search.postings import Flags, Terms
from agentmem_retriever.units.document import Unit

# Raise it when the tables change, or how memories fall into rows, units and terms.
FORMAT = 1
# A page has the rows of so many memories, and their units. `unembedded` lists those that may lack vectors.
_SCHEMA = f"""{stored.SCHEMA}
    CREATE TABLE state (tenant TEXT, name BLOB, point BLOB, model TEXT, has_vectors INTEGER);
    CREATE TABLE pages (number INTEGER PRIMARY KEY, rows BLOB, units BLOB);
    CREATE TABLE memories (row INTEGER PRIMARY KEY, id TEXT UNIQUE, revision TEXT, hash INTEGER, body BLOB);
    CREATE INDEX memories_by_hash ON memories (hash);
    CREATE TABLE tags (tag TEXT, row INTEGER, PRIMARY KEY (tag, row)) WITHOUT ROWID;
    CREATE TABLE unembedded (row INTEGER PRIMARY KEY);
"""
_PAGE_ROWS = 512
# Another retriever may share the file, and be writing to it.
_BUSY_S = 30.0
# What an open file takes. It also keeps the number of open files low.
_OPEN_BYTES = 5 << 20


def hash_of(revision: str) -> int:
    """Small enough for a vector's position, which holds it, to stay exact in JSON."""
    return int.from_bytes(hashlib.sha256(revision.encode()).digest()[:6])


@contextmanager
def _as_damage() -> Iterator[None]:
    """SQLite keeps no checksums, so damage may only show when a value is read."""
    try:
        yield
    except (zstandard.ZstdError, DecodeError, TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"it holds a damaged value: {error}") from error


class Scope:
    """Rows number its memories, and units their passages. A deleted memory leaves an empty row.

    Use it only within `held`. Any method may raise sqlite3.Error.
    """

    def __init__(self, tenant: str, name: str, path: str) -> None:
        self.tenant, self.name, self._lock = tenant, name, threading.RLock()
        self.database = sqlite3.connect(path, _BUSY_S, isolation_level=None, check_same_thread=False)
        # Not at exit, when a background thread would take the closed file for a damaged one.
        finalize(self, self.database.close).atexit = False
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON"):
            self.database.execute(f"PRAGMA {pragma}")
        # SQLite's count of other connections' commits, as it was when the arrays were read.
        self._version: int | None = None
        self._has_removed = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """One transaction. After a removal the log is emptied too, because it has the old pages."""
        with self._lock:
            self.database.execute("BEGIN IMMEDIATE")
            try:
                with self.database:
                    if (version := self._value("PRAGMA data_version")) != self._version:
                        with _as_damage():
                            self._load()
                        self._version = version
                    yield
            except BaseException:
                self._version = None
                raise
            if self._has_removed:
                self._has_removed = bool(self._value("PRAGMA wal_checkpoint(TRUNCATE)"))

    @property
    def size_bytes(self) -> int:
        return _OPEN_BYTES + 2 * ROW.itemsize * len(self.alive) + 20 * len(self.row_of_unit)

    @property
    def alive(self) -> Flags:
        return self.rows["alive"]

    def read(self, row: int) -> Revision:
        found = self.database.execute("SELECT revision, body FROM memories WHERE row = ?", [row]).fetchone()
        with _as_damage():
            return Revision(name=found[0], memory=Memory.FromString(zstandard.decompress(found[1])))

    def rows_of(self, ids: Iterable[str]) -> list[int]:
        """Of those that it has, in their order."""
        found = (self._value("SELECT row FROM memories WHERE id = ?", each) for each in ids)
        return [row for row in found if row is not None]

    def rows_with(self, revision_hash: int) -> list[int]:
        found = self.database.execute("SELECT row FROM memories WHERE hash = ?", [revision_hash])
        return [row for (row,) in found]

    def allowed(self, owner: str, search: SearchMemoriesRequest) -> Flags:
        rows, wanted = self.rows, search.filter
        allowed = self.alive & (rows["expires_ms"] > times.now_ms())
        if wanted.HasField("as_of_ms"):
            allowed &= (rows["time_ms"] <= wanted.as_of_ms) & (rows["valid_to_ms"] > wanted.as_of_ms)
        elif not search.history:
            allowed &= rows["valid_to_ms"] == NEVER
        if not wanted.all_owners:
            allowed &= (rows["private_to"] == SHARED) | (rows["private_to"] == number_of(owner))
        if wanted.HasField("since_ms"):
            allowed &= rows["time_ms"] >= wanted.since_ms
        if wanted.HasField("until_ms"):
            allowed &= rows["time_ms"] <= wanted.until_ms
        if wanted.kinds:
            allowed &= np.isin(rows["kind"], [memories.KINDS.index(kind) for kind in wanted.kinds])
        else:  # A profile only repeats facts.
            allowed &= rows["kind"] != memories.KINDS.index("profile")
        if wanted.session:
            allowed &= rows["session"] == number_of(wanted.session)
        for tag in wanted.tags:
            tagged = np.zeros_like(allowed)
            tagged[[row for (row,) in self.database.execute("SELECT row FROM tags WHERE tag = ?", [tag])]] = (
                True
            )
            allowed &= tagged
        return allowed

    def apply(self, changes: FollowScopeResponse) -> None:
        if changes.is_anew:
            self.clear()
        gone, new, changed = self.rows_of(changes.gone_ids), [], []
        for revision in changes.current:
            units = units_of(revision.memory)
            row = next((row for row in self.rows_of([revision.memory.id]) if row not in gone), None)
            old = None if row is None else self.read(row).memory
            # Most revisions only mark a memory as outdated, and leave its words where they are.
            if row is not None and old and (units_of(old), old.tags) == (units, revision.memory.tags):
                self._put(row, revision, units)
                changed.append(row)
            else:
                if row is not None:  # Its new row takes its place in its turn.
                    self.rows["role"][row] = Role.none
                    gone.append(row)
                new.append((revision, units))
        self._remove(gone)
        for number in {row // _PAGE_ROWS for row in (*gone, *changed, *self._append(new))}:
            rows = slice(number * _PAGE_ROWS, min((number + 1) * _PAGE_ROWS, len(self.alive)))
            page = np.rec.fromarrays([each[rows] for each in self.rows.values()], ROW)
            own = self._units[self.first_unit[rows.start] : self.first_unit[rows.stop]]
            self.database.execute(
                "REPLACE INTO pages VALUES (?, ?, ?)", [number, page.tobytes(), own.tobytes()]
            )
        self.point = changes.through
        self.database.execute("UPDATE state SET point = ?", [self.point.SerializeToString()])

    def clear(self) -> None:
        tables = self.database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for statement in (*(f"DROP TABLE {name}" for (name,) in tables), *_SCHEMA.split(";")):
            self.database.execute(statement)
        self.database.execute(f"PRAGMA user_version = {FORMAT}")
        self.database.execute(
            "INSERT INTO state VALUES (?, ?, x'', '', 0)", [self.tenant, self.name.encode()]
        )
        self._has_removed |= bool(tables)
        self._load()

    def _load(self) -> None:
        if self._value("PRAGMA user_version") != FORMAT:
            self.clear()
            return
        self.point = TrailPoint.FromString(self._value("SELECT point FROM state"))
        self.postings = stored.StoredPostings(self.database)
        pages = self.database.execute("SELECT rows, units FROM pages ORDER BY number").fetchall()
        rows = np.frombuffer(b"".join(page[0] for page in pages), ROW)
        # Each of ROW's fields, as an array of its own.
        self.rows: dict[str, NDArray[Any]] = {name: rows[name].copy() for name in ROW.names or ()}
        self._units: NDArray[np.void] = np.frombuffer(b"".join(page[1] for page in pages), UNIT)
        known, self.session_of_row = np.unique(self.rows["session"], return_inverse=True)
        self._sessions = defaultdict[int, int](count(len(known)).__next__, zip(known.tolist(), count()))
        self._lay_out_units()

    def _put(self, row: int, revision: Revision, units: list[Unit]) -> None:
        for column, value in zip(self.rows.values(), row_of(revision.memory, units), strict=True):
            column[row] = value
        self.session_of_row[row] = self._sessions[int(self.rows["session"][row])]
        self._write([(row, revision)])

    def _write(self, revisions: Sequence[tuple[int, Revision]]) -> None:
        pack, execute = zstandard.ZstdCompressor(1, write_checksum=True).compress, self.database.executemany
        execute(
            "REPLACE INTO memories VALUES (?, ?, ?, ?, ?)",
            (
                (row, each.memory.id, each.name, hash_of(each.name), pack(each.memory.SerializeToString()))
                for row, each in revisions
            ),
        )
        execute(
            "REPLACE INTO tags VALUES (?, ?)",
            ((tag, row) for row, each in revisions for tag in each.memory.tags),
        )
        execute("REPLACE INTO unembedded VALUES (?)", ([row] for row, _ in revisions))

    def _append(self, new: Sequence[tuple[Revision, list[Unit]]]) -> range:
        added = range(len(self.alive), len(self.alive) + len(new))
        if not new:
            return added
        self._write([(row, revision) for row, (revision, _) in zip(added, new, strict=True)])
        units = [unit for _, own in new for unit in own]
        self.postings.add(len(self._units), terms := Terms.of(units))
        rows = np.array([row_of(revision.memory, own) for revision, own in new], ROW)
        self.rows = {name: np.concatenate([old, rows[name]]) for name, old in self.rows.items()}
        sessions = [*map(self._sessions.__getitem__, rows["session"].tolist())]
        self.session_of_row = np.concatenate([self.session_of_row, sessions])
        facts = np.zeros(len(units), UNIT)
        facts["length"] = np.bincount(terms.unit_of_each_place()) - 1
        facts["by_assistant"] = [unit.speaker in ASSISTANTS for unit in units]
        self._units = np.concatenate([self._units, facts])
        self._lay_out_units()
        return added

    def _remove(self, rows: Sequence[int]) -> None:
        removed = {row: self.read(row).memory for row in rows}
        self.postings.remove(
            (range(*self.first_unit[row : row + 2].tolist()), Terms.of(units_of(memory)))
            for row, memory in removed.items()
        )
        for row, memory in removed.items():
            self.database.executemany(
                "DELETE FROM tags WHERE tag = ? AND row = ?", ((tag, row) for tag in memory.tags)
            )
            for table in ("memories", "unembedded"):
                self.database.execute(f"DELETE FROM {table} WHERE row = ?", [row])
            # A deleted prompt still parts two turns.
            self.alive[row], self._has_removed = False, True

    def _lay_out_units(self) -> None:
        self.first_unit = np.concatenate([[0], np.cumsum(self.rows["units"])])
        self.row_of_unit = np.repeat(np.arange(len(self.alive)), self.rows["units"])
        self.unit_length, self.by_assistant = self._units["length"].copy(), self._units["by_assistant"].copy()

    def _value(self, query: str, *arguments: object) -> Any:
        found = self.database.execute(query, arguments).fetchone()
        return found[0] if found else None
