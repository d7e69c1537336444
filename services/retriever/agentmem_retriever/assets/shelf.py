"""The indexes of an asset's files, in a temporary database that all its versions share."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import finalize

import numpy as np
from msgspec.structs import replace

from agentmem_kv.errors import Unavailable
from agentmem_kv.lru import Lru
from agentmem_retriever.assets.code.files import Code
from agentmem_retriever.assets.indexed import Indexed, unpack
from agentmem_retriever.search import stored
from agentmem_retriever.search.postings import Floats, Terms

# SQLite holds this much in memory, and the rest in a file that has no name.
CACHE_BYTES = 16 << 20
_TERMS_AT_ONCE = 500_000


@dataclass(slots=True, eq=False)
class File:
    """What is held in memory of one file's index."""

    row: int
    packed_bytes: int
    problem: str
    title: str
    links: Sequence[str]
    passages: int
    # Without its packed facts.
    code: Code | None
    # Of its passages in the shelf's postings, once they are there.
    first_unit: int | None = None

    @property
    def size_bytes(self) -> int:
        """With its share of the graph and of the search's arrays."""
        hashes = len(self.code.used) + len(self.code.defined) + len(self.code.offered) if self.code else 0
        return 1500 + 100 * len(self.links) + 40 * self.passages + 3 * hashes


class Shelf:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._database.close).atexit = False
        self._database.executescript(
            f"""
            PRAGMA cache_size = -{CACHE_BYTES >> 10};
            PRAGMA secure_delete = OFF;
            CREATE TABLE files (text BLOB, packed BLOB);
            {stored.SCHEMA}
            """
        )
        self._lock, self._read = threading.RLock(), Lru[int, Indexed](CACHE_BYTES // 4)
        # By the key of their index.
        self.files: dict[str, File] = {}
        self.packed_bytes = 0
        self._postings = stored.StoredPostings(self._database)
        self._lengths: Floats = np.zeros(0)

    def put(self, key: str, packed: bytes, indexed: Indexed) -> None:
        with self._using():
            row = (
                self._database.execute(
                    "INSERT INTO files VALUES (?, ?)", [indexed.text or b"", packed]
                ).lastrowid
                or 0
            )
            self.packed_bytes += len(packed)
        code = indexed.code and replace(indexed.code, packed=b"")
        self.files[key] = File(
            row, len(packed), indexed.problem, indexed.title, indexed.links, len(indexed.passages), code
        )

    def read(self, file: File) -> Indexed:
        if (indexed := self._read.get(file.row)) is None:
            packed = self._column("packed", file)
            self._read.put(file.row, indexed := unpack(packed) or Indexed(), 4 * len(packed))
        return indexed

    def text(self, file: File) -> bytes:
        """For reading many files, which unpacking each would slow down."""
        return self._column("text", file)

    @contextmanager
    def postings(self) -> Iterator[stored.StoredPostings]:
        with self._using():
            yield self._postings

    def make_searchable(self, files: Sequence[File]) -> Floats:
        """Returns the length of each unit of the postings. Other questions are answered between its parts."""
        waiting = [file for file in dict.fromkeys(files) if file.passages and file.first_unit is None]
        while waiting:
            batch, size = dict[File, Terms](), 0
            while waiting and size < _TERMS_AT_ONCE:
                file = waiting.pop()
                batch[file] = self.read(file).terms
                size += len(batch[file].sequence)
            self._add(batch)
        return self._lengths

    def _column(self, name: str, file: File) -> bytes:
        with self._using():
            return bytes(
                self._database.execute(f"SELECT {name} FROM files WHERE rowid = ?", [file.row]).fetchone()[0]
            )

    def _add(self, batch: dict[File, Terms]) -> None:
        with self._lock:
            # Another version may have added some meanwhile.
            if not (files := [file for file in batch if file.first_unit is None]):
                return
            terms, first_unit = Terms.joined([batch[file] for file in files]), len(self._lengths)
            with self._using():
                self._postings.add(first_unit, terms)
            self._lengths = np.concatenate([self._lengths, np.bincount(terms.unit_of_each_place()) - 1])
            for file in files:
                file.first_unit, first_unit = first_unit, first_unit + file.passages

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock, self._database:
                yield
        except sqlite3.Error as error:
            raise Unavailable(f"An asset's index cannot be kept in the temporary folder: {error}") from error
