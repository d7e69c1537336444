"""The questions that the code graph answers."""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from agentmem_kv.errors import NotFound
from agentmem_kv.lazy import lazy
from agentmem_kv.text import shorten
from agentmem_kv.v1.asset_pb2 import FindSymbolsResponse
from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.callees import callees
from agentmem_retriever.assets.code.callers import Callers, subclasses
from agentmem_retriever.assets.code.files import Files, Place
from agentmem_retriever.assets.code.modules import Modules
from agentmem_retriever.assets.code.reach import Edge, Effort
from agentmem_retriever.assets.code.values import DEFINITION, FOLDER, Evaluator

# A question's effort for each 1,000 symbols that it may give. It is larger for a smaller body of code,
# because the evaluator soon remembers most of that.
_LEAST_EFFORT, _MOST_EFFORT, _EFFORT_TIMES_NAMES = 3000, 100_000, 10**9
# In JavaScript and Rust, a # may also be part of a name.
_SEPARATOR = re.compile(r"\.(?:py|[jt]sx?|go|rs|java)[:#]+|[.:/]+|(?<=\w)(?<!\br)#")
_MATCHES = 20
_DISTANCE = 3
# For the map, a use of a mere name counts little beside an import: it may be any object's.
_NAME_SHARE = 0.3
TEST_PATH = re.compile(r"(^|/)(tests?|__tests__|testdata)/|(^|/)test_|[_.](test|spec)\.|Tests?\.java$")


class Graph:
    def __init__(self, files: Files, others: Iterable[str], text_of: Callable[[str], str]) -> None:
        self.files, codes = files, files.codes
        self._evaluator = Evaluator(self.files, Modules([*codes, *others], text_of))
        self._lock, names = threading.Lock(), len(self.files.used.all) + 1
        self._effort = min(max(_EFFORT_TIMES_NAMES // names, _LEAST_EFFORT), _MOST_EFFORT)
        # By a file's name, and by the last part of its module's.
        self._by_end = defaultdict[str, list[str]](list)
        for path in codes:
            for end in (f"/{path.rpartition('/')[2]}", self.files.module_name(path).rpartition(".")[2]):
                self._by_end[end].append(path)

    def find(self, relation: str, symbol: str, limit: int) -> FindSymbolsResponse:
        files = self.files
        effort = Effort(self._effort * max(limit, 1000) // 1000, limit if relation == "callers" else 0)
        with self._lock:
            self._evaluator.trim()
            if relation == "map":
                matched, edges = [], self._map(symbol, limit + 1)
            else:
                if not (matched := self.match(symbol)):
                    raise NotFound(f"Nothing here defines {shorten(symbol, 100)!r}", param="symbol")
                if relation != "definitions":
                    matched, effort.is_complete = matched[:_MATCHES], len(matched) <= _MATCHES
                edges = self._distinct(
                    (edge for place in matched for edge in self._edges(relation, place, effort)),
                    by_line=relation == "definitions",
                )
        names = dict.fromkeys(map(files.name, matched[:limit]))
        found = FindSymbolsResponse(matched=names, complete=effort.is_complete and len(edges) <= limit)
        for place, line, is_exact, distance in edges[:limit]:
            scope = files.scope(place)
            found.symbols.add(
                name=files.name(place),
                path=place.path,
                line=line,
                exact=is_exact,
                kind=scope.kind,
                signature=scope.signature,
                distance=distance,
            )
        return found

    def match(self, symbol: str) -> list[Place]:
        """A whole name beats the end of one, and that a name with parts left out."""
        symbol = re.sub(r"\(\*?(\w+)\)(?=\.)", r"\1", symbol.strip().removesuffix("()"))
        if paths := [symbol] * (symbol in self.files.codes) or self._paths_ending(symbol):
            return [*map(Place, paths)]
        parts = [*filter(None, _SEPARATOR.split(symbol))] or [""]
        places = [*self.files.named(parts[-1])] if parts[-1] else []
        places += map(Place, self._by_end.get(parts[-1], ()))
        named = [(self.files.name(place).split("."), place) for place in places]
        whole = [place for name, place in named if name == parts]
        ending = [place for name, place in named if name[-len(parts) :] == parts]
        return (
            whole
            or [place for place in ending if place.at]
            or ending
            or [place for name, place in named if _in_order(parts, name)]
            # A package or a crate need not be named as its folder is.
            or (
                self.match(".".join(parts[1:]))
                if parts[1:] and parts[0].islower() and not self._is_known(parts[0])
                else []
            )
        )

    def _is_known(self, name: str) -> bool:
        return name in self._by_end or any(self.files.named(name))

    def _paths_ending(self, end: str) -> list[str]:
        return [
            path for path in self._by_end.get(f"/{end.rpartition('/')[2]}", ()) if path.endswith(f"/{end}")
        ]

    def _distinct(self, edges: Iterable[Edge], *, by_line: bool) -> list[Edge]:
        """One for each name. The sure, the near and what is no test come first."""
        best: dict[tuple[str, int], Edge] = {}
        for edge in sorted(
            edges,
            key=lambda edge: (
                not edge.is_exact,
                edge.distance,
                bool(TEST_PATH.search(edge.place.path)),
                edge.place.path,
                edge.line,
            ),
        ):
            best.setdefault((self.files.name(edge.place), edge.line * by_line), edge)
        return list(best.values())

    def _edges(self, relation: str, place: Place, effort: Effort) -> Iterable[Edge]:
        if relation == "definitions":
            held = self.files.places(place.path)[1:] if not place.at else []
            return [Edge(one, self.files.scope(one).line, True) for one in held or [place]]
        if relation == "imports":
            return self._imports(place.path)
        if relation == "importers":
            return self._importers(place.path, effort)
        if relation == "callees":
            return callees(self._evaluator, place, effort)
        return self._callers(place, effort) if relation == "callers" else self._impact(place, effort)

    def _callers(self, place: Place, effort: Effort) -> Iterator[Edge]:
        """Those of a file are the callers, in other files, of all that it defines."""
        for one in [place] if place.at else self.files.places(place.path)[1:]:
            if effort.spend():
                yield from (
                    edge
                    for edge in Callers(self._evaluator, one, effort)
                    if place.at or edge.place.path != place.path
                )

    def _impact(self, start: Place, effort: Effort) -> Iterator[Edge]:
        """Only a sure edge is followed further. Guesses upon guesses would reach everything."""
        files, reached = self.files, {start: 0}
        for place in (queue := [start]):
            if (distance := reached[place] + 1) > _DISTANCE or not effort.spend():
                break
            edges = [] if place.at or distance > 1 else [*self._importers(place.path, effort)]
            if place.at or distance == 1:
                edges += self._callers(place, effort)
            if files.scope(place).kind == facts.CLASS:
                edges += (
                    Edge(one, files.scope(one).line, True)
                    for one in subclasses(self._evaluator, place, effort)
                )
                for member in files.places(place.path) if distance == 1 else ():
                    if self._evaluator.class_of(member) == place:
                        edges += self._callers(member, effort)
            for edge in edges:
                if edge.place != start:
                    yield edge._replace(distance=distance)
                if edge.is_exact and edge.place not in reached:
                    reached[edge.place] = distance
                    queue.append(edge.place)

    def _imported(self, path: str, use: facts.Use) -> set[str]:
        """The files that an import names, and those in which the imported names are defined."""
        site, steps, found = Place(path, use.scope), use.expression.split(), set[str]()
        for length in range(len(steps), 0, -1):
            values = self._evaluator.of(site, " ".join(steps[:length]))
            found |= {value.place.path for value in values if value.kind == DEFINITION}
            if length == len(steps):
                for folder in (value.place.path[:-1] for value in values if value.kind == FOLDER):
                    found |= {other for other in self.files.paths if other.rpartition("/")[0] == folder}
            if any(value.kind == DEFINITION and not value.place.at for value in values):
                break
        return found - {path}

    def _imports(self, path: str) -> Iterator[Edge]:
        for name in self.files.facts(path).uses:
            for use in self.files.uses(path, name) if name[0] == "@" else ():
                yield from (Edge(Place(other), 1, True) for other in self._imported(path, use))

    def _importers(self, path: str, effort: Effort) -> Iterator[Edge]:
        for word in {"", *re.split("[/.]", path.rpartition(".")[0])[-2:]}:
            for other in self.files.using(f"@{word}"):
                for use in self.files.uses(other, f"@{word}"):
                    if not effort.spend():
                        return
                    if path in self._imported(other, use):
                        yield Edge(Place(other), use.line, True)

    @lazy
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """For each definition: the files that use its name, and the definitions that share it."""
        defined, used = self.files.defined.all, np.sort(self.files.used.all)
        _, inverse, namesakes = np.unique(defined, return_inverse=True, return_counts=True)
        return np.searchsorted(used, defined, "right") - np.searchsorted(used, defined), namesakes[inverse]

    def _map(self, folder: str, limit: int) -> list[Edge]:
        """The definitions that most files use."""
        files, (users, namesakes), starts = self.files, self._ranks, self.files.defined.starts
        folder = folder.strip("/")
        weights = [
            (0.1 if TEST_PATH.search(path) else 1) * f"{path}/".startswith(f"{folder}/" * bool(folder))
            for path in files.paths
        ]
        if not any(weights):
            raise NotFound(
                f"There is no source file in {shorten(folder, 100) or 'this asset'!r}", param="symbol"
            )
        weight = np.repeat(weights, np.diff(starts))
        weight[starts[:-1]] = 0
        rough, scored = weight * (users + 0.5) / namesakes, []
        for index in np.argsort(-rough, kind="stable")[: min(3 * limit, np.count_nonzero(rough))].tolist():
            file = int(np.searchsorted(starts, index, "right")) - 1
            scope = files.scope(place := Place(files.paths[file], index - int(starts[file])))
            outer = files.scope(Place(place.path, scope.parent)).kind
            if outer in (facts.MODULE, facts.CLASS) and scope.kind != facts.LAMBDA and scope.name[:2] != "__":
                holders = set(re.split("[/.]", place.path.rpartition(".")[0])[-3:])
                importers = (
                    sum(len(files.using(f"{holder}.{scope.name}")) for holder in holders)
                    if outer == facts.MODULE
                    else 0
                )
                by_name = _NAME_SHARE * math.log1p(users[index]) / namesakes[index]
                scored.append((-weight[index] * (importers + by_name), Edge(place, scope.line, True)))
        return [edge for _, edge in sorted(scored)[:limit]]


def _in_order(parts: list[str], name: list[str]) -> bool:
    rest = iter(name)
    return all(part in rest for part in parts)
