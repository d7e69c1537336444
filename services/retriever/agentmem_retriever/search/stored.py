"""Postings in SQLite, for more text than memory should hold. Units are appended, and can be removed."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from agentmem_retriever.search.postings import Ints, Terms
from agentmem_retriever.search.query import Target
from agentmem_retriever.search.vocabulary import MAX_RELATIVES, Vocabulary, holding

# A run holds the places of consecutive units. Writes touch only the last runs, however many there are.
SCHEMA = """
    CREATE TABLE runs (first_unit INTEGER PRIMARY KEY, size INTEGER);
    CREATE TABLE postings (run INTEGER, term TEXT, places BLOB, UNIQUE (run, term));
    CREATE TABLE terms (term TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE compounds (word TEXT PRIMARY KEY, parts TEXT) WITHOUT ROWID;
"""
# A place is a unit's number, and below that a term's position in the unit.
_POSITION_BITS = 24
# A small run joins an earlier one that is at most so many times as large, up to this many places.
_JOIN_RATIO, _JOINED_PLACES = 4, 1_000_000
_IN_ALL_RUNS = "FROM postings WHERE run IN (SELECT first_unit FROM runs) AND term = ?"
# One row for all terms: beside a busy thread, each row costs a wait for the interpreter lock.
_SIZES = (
    f"SELECT json_group_array((SELECT total(length(places)) {_IN_ALL_RUNS.replace('?', 'value')}))"
    " FROM json_each(?)"
)
_LAST_CHARACTER = "\U0010ffff"
# What one search may read, which is 400,000 places.
_READ_BYTES = 3_200_000
Places = NDArray[np.int64]


class StoredPostings(Vocabulary):
    """The caller owns the connection, its transactions and its lock."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        # The terms of letters, each between line feeds.
        self._listing: str | None = None
        self._cached: dict[str, Places] = {}

    def add(self, first_unit: int, terms: Terms) -> None:
        self._cached.clear()
        if not len(terms.sequence):
            return
        units = terms.unit_of_each_place().astype(np.int64)
        positions = np.arange(len(units)) - np.searchsorted(units, units)
        places = ((units + first_unit) << _POSITION_BITS | positions)[
            np.argsort(terms.sequence, kind="stable")
        ]
        ends = (np.cumsum(np.bincount(terms.sequence, minlength=len(terms.names))) * places.itemsize).tolist()
        packed, execute = places.tobytes(), self._database.execute
        run = {
            name: packed[start:end] for name, start, end in zip(terms.names, [0, *ends], ends, strict=False)
        }
        if self._listing is not None:
            self._listing += "".join(f"{name}\n" for name in run if name.isalpha() and name not in self)
        self._database.executemany("INSERT OR IGNORE INTO terms VALUES (?)", zip(sorted(run)))
        self._database.executemany(
            "INSERT OR REPLACE INTO compounds VALUES (?, ?)",
            ((word, " ".join(parts)) for word, parts in terms.compounds.items()),
        )
        size = len(places)
        for earlier, earlier_size in execute("SELECT * FROM runs ORDER BY first_unit DESC").fetchall():
            if earlier_size > _JOIN_RATIO * size or earlier_size + size > _JOINED_PLACES:
                break
            for name, before in execute("SELECT term, places FROM postings WHERE run = ?", [earlier]):
                run[name] = before + run.get(name, b"")
            execute("DELETE FROM postings WHERE run = ?", [earlier])
            execute("DELETE FROM runs WHERE first_unit = ?", [earlier])
            first_unit, size = earlier, size + earlier_size
        execute("INSERT INTO runs VALUES (?, ?)", [first_unit, size])
        self._database.executemany(
            "INSERT INTO postings VALUES (?, ?, ?)", ((first_unit, name, run[name]) for name in sorted(run))
        )

    def remove(self, removed: Iterable[tuple[range, Terms]]) -> None:
        """Takes ranges of units that were added together, each with its terms. No word of theirs is left."""
        self._cached.clear()
        execute, compounds = self._database.execute, dict[str, tuple[str, ...]]()
        doomed = defaultdict[tuple[int, str], list[int]](list)
        for units, terms in removed:
            (run,) = execute("SELECT max(first_unit) FROM runs WHERE first_unit <= ?", [units[0]]).fetchone()
            compounds |= terms.compounds
            for name in terms.names:
                doomed[run, name] += units
        for key, own in doomed.items():
            for row, packed in execute(
                "SELECT rowid, places FROM postings WHERE run = ? AND term = ?", key
            ).fetchall():
                places = np.frombuffer(packed, np.int64)
                if len(kept := places[~np.isin(places >> _POSITION_BITS, own)]):
                    execute("UPDATE postings SET places = ? WHERE rowid = ?", [kept.tobytes(), row])
                    continue
                execute("DELETE FROM postings WHERE rowid = ?", [row])
                if not execute(f"SELECT 1 {_IN_ALL_RUNS}", key[1:]).fetchone():
                    execute("DELETE FROM terms WHERE term = ?", key[1:])
                    self._listing = None
        for word, parts in compounds.items():
            if not len(self.units_with(parts)):
                execute("DELETE FROM compounds WHERE word = ?", [word])

    def units_with(self, phrase: Sequence[str]) -> Ints:
        if not phrase or (len(phrase) > 1 and not all(map(self.__contains__, phrase))):
            return np.zeros(0, np.int32)
        lists = [self._places(each) for each in phrase]
        rarest = min(range(len(lists)), key=lambda at: len(lists[at]))
        places = lists[rarest]
        for at, others in enumerate(lists):
            if at != rarest:
                sought = places + (at - rarest)
                places = places[others.take(np.searchsorted(others, sought), mode="clip") == sought]
        return (places >> _POSITION_BITS).astype(np.int32)

    def affordable(self, sought: Sequence[Target]) -> list[Target]:
        """Without the commonest, if reading all would take long. Those say the least."""
        spelled = [[term for phrase in each.spellings for term in phrase] for each in sought]
        asked = [*{term for own in spelled for term in own}]
        (sizes,) = self._database.execute(_SIZES, [json.dumps(asked)]).fetchone()
        size_bytes = dict(zip(asked, json.loads(sizes), strict=True))
        costs = [sum(size_bytes[term] for term in own) for own in spelled]
        within = int(np.searchsorted(np.cumsum(ordered := sorted(costs)), _READ_BYTES, "right"))
        return [each for each, cost in zip(sought, costs, strict=True) if cost <= ordered[max(within - 1, 0)]]

    def __contains__(self, each: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM terms WHERE term = ?", [each]).fetchone())

    def parts_of(self, word: str) -> tuple[str, ...]:
        found = self._database.execute("SELECT parts FROM compounds WHERE word = ?", [word]).fetchone()
        return tuple(found[0].split()) if found else ()

    def terms_holding(self, piece: str, *, at_start: bool) -> list[str]:
        if at_start:
            return self._starting(piece, 0, 1000, MAX_RELATIVES)
        if self._listing is None:
            query = (
                "SELECT group_concat(term, char(10)) FROM terms WHERE term >= 'a' AND term NOT GLOB '*[0-9]*'"
            )
            self._listing = f"\n{self._database.execute(query).fetchone()[0] or ''}\n"
        return holding(self._listing, piece, piece)

    def _starting(self, start: str, shortest: int, longest: int, limit: int) -> list[str]:
        query = "SELECT term FROM terms WHERE term > ? AND term < ? AND length(term) BETWEEN ? AND ? LIMIT ?"
        found = self._database.execute(query, [start, start + _LAST_CHARACTER, shortest, longest, limit])
        return [term for (term,) in found]

    def _places(self, term: str) -> Places:
        """A search asks for most terms again, in its pairs of words."""
        if (places := self._cached.get(term)) is None:
            found = self._database.execute(f"SELECT places {_IN_ALL_RUNS} ORDER BY run", [term])
            places = np.frombuffer(b"".join(packed for (packed,) in found), np.int64)
            if sum(each.nbytes + 300 for each in self._cached.values()) > _READ_BYTES:
                self._cached.clear()
            self._cached[term] = places
        return places
