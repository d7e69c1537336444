"""One file's index. It depends only on the file's content and type, so a sync can keep it."""

import hashlib
from collections.abc import Sequence
from pathlib import PurePosixPath

import msgspec
import numpy as np
import zstandard

from agentmem_retriever.assets.code.files import Code
from agentmem_retriever.search.postings import Terms
from agentmem_retriever.units.document import Unit

# Raise it whenever files are read differently. Stored indexes of another format are not looked up.
FORMAT = 2


class Section(msgspec.Struct, array_like=True, gc=False):
    title: str
    level: int
    line: int


class Passage(msgspec.Struct, array_like=True, gc=False):
    """What search finds: some paragraphs under their headings, or a definition by its scope's index."""

    first_line: int
    last_line: int
    headings: str = ""
    scope: int = 0


class Indexed(msgspec.Struct, array_like=True):
    # In UTF-8: the file itself, or the text of a web page or a PDF. None if it has no text.
    text: bytes | None = None
    # Why it could not be read in full.
    problem: str = ""
    title: str = ""
    sections: list[Section] = []
    # As the page spells them.
    links: list[str] = []
    passages: list[Passage] = []
    term_names: list[str] = []
    term_sequence: bytes = b""
    compounds: dict[str, tuple[str, ...]] = {}
    code: Code | None = None

    def note_passages(self, passages: Sequence[tuple[Passage, str]]) -> None:
        """Each comes with the words by which it is found."""
        terms = Terms.of([Unit(words) for _, words in passages])
        self.passages, self.compounds = [passage for passage, _ in passages], terms.compounds
        self.term_names, self.term_sequence = terms.names, terms.sequence.tobytes()

    @property
    def terms(self) -> Terms:
        return Terms(self.term_names, np.frombuffer(self.term_sequence, np.int32), self.compounds)

    @property
    def lines(self) -> list[str]:
        return (self.text or b"").decode().removesuffix("\n").split("\n")


def suffix_of(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def index_key(kind: str, path: str, digest: str) -> str:
    return hashlib.sha256(f"{FORMAT} {kind} {digest} {suffix_of(path)}".encode()).hexdigest()


def pack(indexed: Indexed) -> bytes:
    return zstandard.ZstdCompressor(write_checksum=True).compress(msgspec.msgpack.encode(indexed))


def unpack(packed: bytes) -> Indexed | None:
    """None if it is missing or damaged. It is then made again."""
    try:
        return msgspec.msgpack.decode(zstandard.decompress(packed), type=Indexed)
    except (zstandard.ZstdError, msgspec.DecodeError, MemoryError):
        return None
