"""One version of an asset, ready for questions. What spans its files is made when first needed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

from agentmem_kv import assets
from agentmem_kv.errors import InvalidRequest, NotFound
from agentmem_kv.internal.v1.assets_pb2 import Edition
from agentmem_kv.lazy import lazy
from agentmem_kv.text import shorten
from agentmem_retriever.assets.code.files import Place
from agentmem_retriever.assets.code.graph import TEST_PATH, Graph
from agentmem_retriever.assets.indexed import Indexed, Passage
from agentmem_retriever.search.bm25 import Bm25, occurrences, summed, weightiest
from agentmem_retriever.search.postings import Floats, Postings, Terms
from agentmem_retriever.search.query import Query, targets

_TEST_WEIGHT = 0.7
_FOLDER_PAGES = ("index", "readme")


@dataclass(frozen=True)
class Hit:
    path: str
    passage: Passage
    section: str
    score: float


def scores(postings: Postings, question: str) -> Floats:
    bm25 = Bm25(postings.length)
    for target in weightiest(targets(Query(question), postings)):
        bm25.add(*summed(*occurrences(postings.units_with, target), postings.size), target.weight)
    return bm25.score


def best(score: Floats, limit: int) -> list[int]:
    """The indexes of those that match."""
    found = score.nonzero()[0]
    if len(found) > limit:
        found = found[score[found] >= np.partition(score[found], -limit)[-limit]]
    return [*map(int, found[np.argsort(-score[found], kind="stable")][:limit])]


class Index:
    def __init__(self, edition: Edition, files: Mapping[str, Indexed], digests: Mapping[str, str]) -> None:
        self.edition, self.files, self.digests = edition, files, digests

    def text(self, path: str) -> str:
        return (self.files[path].text or b"").decode()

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
        return Graph(codes, self.files.keys() - codes.keys(), self.text)

    @lazy
    def _searched(self) -> tuple[Postings, Sequence[str], np.ndarray] | None:
        if not (paths := [path for path, file in self.files.items() if file.passages]):
            return None
        starts = np.cumsum([0, *(len(self.files[path].passages) for path in paths)])
        return Postings(Terms.joined([self.files[path].terms for path in paths])), paths, starts

    @lazy
    def _weights(self) -> Floats:
        """Tests repeat the words of the code that they test."""
        own = [(path, len(file.passages)) for path, file in self.files.items()]
        weights = [
            _TEST_WEIGHT if self.edition.kind == "code" and TEST_PATH.search(path) else 1.0 for path, _ in own
        ]
        return np.repeat(weights, [count for _, count in own])

    def search(self, question: str, limit: int, folder: str = "") -> list[Hit]:
        if not self._searched:
            return []
        postings, paths, starts = self._searched
        score, hits = scores(postings, question), []
        score *= self._weights
        if folder:
            score *= np.repeat([path.startswith(f"{folder}/") for path in paths], np.diff(starts))
        for unit in best(score, limit):
            path = paths[file := int(np.searchsorted(starts, unit, "right")) - 1]
            passage = self.files[path].passages[unit - int(starts[file])]
            name = (
                self.graph.files.name(Place(path, passage.scope))
                if self.files[path].code
                else passage.headings
            )
            hits.append(Hit(path, passage, name, float(score[unit])))
        return hits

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
