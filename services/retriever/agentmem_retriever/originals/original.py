"""An original with all that is derived from it, each part made when it is first needed."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agentmem_kv.lazy import lazy
from agentmem_kv.text import encode, split_lines
from agentmem_retriever.formats import detect
from agentmem_retriever.search.cues import Cues
from agentmem_retriever.search.index import Index
from agentmem_retriever.search.lexical import Lexical
from agentmem_retriever.search.postings import Flags, Floats, Ints
from agentmem_retriever.search.query import Query, targets
from agentmem_retriever.search.surroundings import Surroundings
from agentmem_retriever.selectors import sql
from agentmem_retriever.telemetry import stage
from agentmem_retriever.units.document import Unit

# To be relevant, a unit needs this lexical score, and this share of the best one.
_RELEVANT_SCORE = 0.8
_RELEVANT_SHARE = 0.1


class Key(NamedTuple):
    tenant: str
    digest: str
    first_line: int = 1


@dataclass(frozen=True)
class Ranking:
    # The log odds that each unit is wanted, up to a constant.
    score: Floats
    # The units that have something to do with the question.
    relevant: Flags
    # The share of the question's words that each unit holds.
    coverage: Floats
    degraded: tuple[str, ...] = ()
    # Each of the question's words, rarest first, with the units that hold that very word.
    words: Sequence[tuple[str, Ints]] = ()


class Original:
    def __init__(self, tenant: str, digest: str, text: str, first_line: int = 1) -> None:
        self.tenant, self.digest, self.text, self._first_line = tenant, digest, text, first_line
        self.document = detect.read(text, first_line)
        self.units: Sequence[Unit] = self.document.units
        self.key, self.is_packed = Key(tenant, digest, first_line), False
        self.index = Index(self.document.units)
        self.surroundings = Surroundings(self.index, self.document.layout)
        self._lexical = Lexical(self.index, self.surroundings)
        self.cues = Cues(self.document.units, self.index)
        # Set once it has been deleted, for any work on it that is still under way.
        self.forgotten = False
        # By tokenizer: the size in tokens of each unit that has been counted.
        self.unit_tokens: dict[str, dict[int, int]] = {}

    @lazy
    def lines(self) -> list[str]:
        """The lines that a view's numbers refer to, with their ends."""
        lines = split_lines(self.text if self.document.payload is None else self.document.payload)
        # A tool may have numbered the nothing after the last line feed.
        return lines + [""] * (len(self.document.numbers or ()) - len(lines))

    @lazy
    def numbers(self) -> Sequence[int]:
        """The number of each of `lines`, which for a read is the file's own. A line without one has 0."""
        return self.document.numbers or range(self._first_line, self._first_line + len(self.lines))

    def number(self, line: int) -> int:
        """For a `Unit.line`. Unlike `numbers`, this does not split the text."""
        given = self.document.numbers
        return given[min(line, len(given)) - 1] if given else self._first_line + line - 1

    @lazy
    def must_show(self) -> Floats:
        return np.array([unit.must_show for unit in self.document.units], np.float64)

    @lazy
    def pinned(self) -> Flags:
        return np.array([unit.pinned for unit in self.document.units], np.bool_)

    @lazy
    def fingerprints(self) -> np.ndarray:
        """These name units in stored conversations. Unlike positions, they survive a change of parser."""
        prints: list[int] = []
        for unit in self.document.units:
            above = prints[unit.parent] if unit.parent >= 0 else 0
            prints.append(zlib.crc32(encode(f"{unit.line}{unit.place}{unit.text}"), above))
        return np.array(prints, np.uint32)

    @lazy
    def database(self) -> sql.Database:
        """Without records, the table is the lines."""
        tables = self.document.tables() if self.document.tables else []
        return sql.build_database(tables or [sql.lines_table(self.lines, self.numbers)])

    @lazy
    def column_names(self) -> list[str]:
        """Those of the table `data`."""
        tables = self.document.tables() if self.document.tables else []
        return [column.name for column in (tables[0] if tables else sql.lines_table([], [])).columns]

    @lazy
    def has_records(self) -> bool:
        return bool(self.document.tables and self.document.tables())

    def unseen(self, shown: Sequence[int]) -> Flags:
        # Quicker than np.isin. The last entry only keeps the search inside the array.
        known = np.sort(np.array([*shown, 1 << 32], np.int64))
        unseen: Flags = known[np.searchsorted(known, self.fingerprints)] != self.fingerprints
        return unseen

    @property
    def size_bytes(self) -> int:
        """Roughly what it takes in memory."""
        if self.is_packed:
            return 8 * len(self.text) + 150 * self.index.size
        return (24 if self.document.tables else 10) * len(self.text) + 500 * self.index.size + 10_000

    @stage("lexical")
    def rank(self, query: Query) -> Ranking:
        """By words and structure alone."""
        speakers = self.cues.named_speakers(query.question)
        sought = [
            each for each in targets(query, self.index) if speakers.isdisjoint(next(iter(each.spellings)))
        ]
        matches = self._lexical.match(sought, self.cues.wanted_end(query.question))
        score = matches.score + self.index.prior + self.cues.lift(query.question)
        floor = max(_RELEVANT_SCORE, _RELEVANT_SHARE * matches.score.max(initial=0))
        return Ranking(
            score, self.index.visible & (matches.score > floor), matches.coverage, words=matches.words
        )
