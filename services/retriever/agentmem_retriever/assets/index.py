"""One version of an asset, ready for questions. What spans its files is made when first needed."""

import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import unquote

from agentmem_kv import assets
from agentmem_kv.errors import InvalidRequest, NotFound
from agentmem_kv.internal.v1.assets_pb2 import Edition
from agentmem_kv.lazy import lazy
from agentmem_kv.text import shorten
from agentmem_retriever.assets.code.files import Files
from agentmem_retriever.assets.code.graph import Graph
from agentmem_retriever.assets.indexed import Indexed
from agentmem_retriever.assets.shelf import CACHE_BYTES, File, Shelf
from agentmem_retriever.semantic.passages import MAX_PASSAGES

_FOLDER_PAGES = ("index", "readme")


class Index:
    def __init__(
        self, edition: Edition, shelf: Shelf, files: Mapping[str, File], digests: Mapping[str, str]
    ) -> None:
        self.edition, self.shelf, self.files, self.digests = edition, shelf, files, digests
        # Held while what a search needs is made.
        self.preparing = threading.Lock()

    @property
    def size_bytes(self) -> int:
        """Roughly what it takes in memory, once it has been asked about."""
        passages = sum(file.passages for file in self.files.values())
        # A passage takes about this much in the shelf's caches, and as much again with its vector.
        held_bytes = min(passages * 2500, 4 * CACHE_BYTES) + 2500 * passages * (passages <= MAX_PASSAGES)
        return held_bytes + sum(file.size_bytes for file in self.files.values())

    def read(self, path: str) -> Indexed:
        return self.shelf.read(self.files[path])

    def text(self, path: str) -> str:
        return (self.read(path).text or b"").decode()

    def find(self, path: str) -> str | None:
        """Models and people leave out a suffix or the first folders, and change a letter's case."""
        path = posixpath.normpath(unquote(path)).strip("/")
        if path in self.files:
            return path
        if found := self._by_stem.get(path.lower()):
            return found
        ending = {found for stem, found in self._by_stem.items() if stem.endswith(f"/{path.lower()}")}
        return ending.pop() if len(ending) == 1 else None

    @lazy
    def _by_stem(self) -> dict[str, str]:
        stems = {posixpath.splitext(path.lower())[0]: path for path in reversed([*self.files])}
        return stems | {path.lower(): path for path in self.files}

    @lazy
    def graph(self) -> Graph:
        if self.edition.kind != "code":
            raise InvalidRequest(
                f"The asset {self.edition.name!r} is of the kind {self.edition.kind}, and has no code graph"
            )
        codes = {path: file.code for path, file in self.files.items() if file.code}
        shelf, files = self.shelf, self.files

        def packed_facts(path: str) -> bytes:
            code = shelf.read(files[path]).code
            return code.packed if code else b""

        return Graph(Files(codes, packed_facts), files.keys() - codes.keys(), self.text)

    def links(self, path: str) -> list[str]:
        """The other pages that it links to."""
        found = (self._linked(path, link) for link in self.files[path].links)
        return [target for target in dict.fromkeys(found) if target and target != path]

    def _linked(self, path: str, link: str) -> str | None:
        target = unquote(re.split("[#?]", link)[0]).lower()
        if not target or re.match(r"[a-z][\w+.-]*:|//", target):
            return None
        beside = posixpath.normpath(posixpath.join("/", posixpath.dirname(path).lower(), target))[1:]
        # A site's pages link to what they will be built into, and a wiki's to a name anywhere.
        stems = [
            beside,
            posixpath.splitext(beside)[0],
            *(posixpath.join(beside, name) for name in _FOLDER_PAGES),
        ]
        found = next(filter(None, map(self._by_stem.get, stems)), None)
        return found or self._by_name.get(assets.as_name(target) if "/" not in target else "")

    @lazy
    def _by_name(self) -> dict[str, str]:
        titles = {assets.as_name(file.title): path for path, file in self.files.items() if file.title}
        names = {assets.as_name(stem.rpartition("/")[2]): path for stem, path in self._by_stem.items()}
        return {name: path for name, path in (titles | names).items() if name}

    @lazy
    def backlinks(self) -> Mapping[str, list[str]]:
        found = defaultdict[str, list[str]](list)
        for path in self.files:
            for target in self.links(path):
                found[target].append(path)
        return dict(found)

    def require(self, path: str) -> str:
        if (found := self.find(path)) is None:
            raise NotFound(
                f"The asset {self.edition.name!r} has no file {shorten(path, 200)!r}", param="path"
            )
        return found
