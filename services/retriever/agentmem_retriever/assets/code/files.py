"""All source files of one version, and which of them use or define a name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Facts, Scope, Use
from agentmem_retriever.assets.code.languages.java import Java
from agentmem_retriever.assets.code.parsing import reader_of

_FACTS, _USES = msgspec.msgpack.Decoder(Facts), msgspec.msgpack.Decoder(list[Use])
# Unpacked, facts take about ten times as much.
_HELD_BYTES = 20 << 20


class Code(msgspec.Struct, array_like=True):
    """One file's facts, as `parsing.Source` describes them."""

    packed: bytes
    used: bytes
    defined: bytes
    offered: bytes


class Place(NamedTuple):
    """A scope of a file."""

    path: str
    at: int = 0


class Hashes:
    """The files' hashes in one array. Comparing all takes under a millisecond, so a sync builds no table."""

    def __init__(self, codes: Sequence[Code], of: Callable[[Code], bytes]) -> None:
        self.all = np.frombuffer(b"".join(map(of, codes)), np.uint32)
        self.starts = np.cumsum([0, *(len(of(code)) // 4 for code in codes)])

    def find(self, name: str) -> tuple[list[int], list[int]]:
        """The index of each file that has it, and its position among that file's hashes."""
        found = np.flatnonzero(self.all == facts.name_hash(name))
        files = np.searchsorted(self.starts, found, "right") - 1
        return files.tolist(), (found - self.starts[files]).tolist()


class Files:
    def __init__(self, codes: Mapping[str, Code], packed_facts: Callable[[str], bytes]) -> None:
        """Only the hashes of `codes` are used. A file's facts are read when a question needs them."""
        self.codes, self.paths = codes, list(codes)
        self._packed_facts, self._held, self._held_bytes = packed_facts, dict[str, Facts](), 0
        listed = list(codes.values())
        self.used = Hashes(listed, lambda code: code.used)
        self.defined = Hashes(listed, lambda code: code.defined)
        self._offered = Hashes(listed, lambda code: code.offered)
        self.readers = {path: reader_of(path) for path in codes}

    def facts(self, path: str) -> Facts:
        if (found := self._held.get(path)) is None:
            if self._held_bytes > _HELD_BYTES:
                self._held, self._held_bytes = {}, 0
            found = self._held[path] = _FACTS.decode(packed := self._packed_facts(path))
            self._held_bytes += len(packed)
        return found

    def scope(self, place: Place) -> Scope:
        return self.facts(place.path).scopes[place.at]

    def uses(self, path: str, name: str) -> list[Use]:
        packed = self.facts(path).uses.get(name)
        return _USES.decode(packed) if packed else []

    def using(self, name: str) -> list[str]:
        return [self.paths[file] for file in self.used.find(name)[0]]

    def offering(self, name: str) -> list[str]:
        return [self.paths[file] for file in self._offered.find(name)[0]]

    def named(self, name: str) -> Iterator[Place]:
        for file, at in zip(*self.defined.find(name), strict=True):
            if self.scope(place := Place(self.paths[file], at)).name == name:
                yield place

    def places(self, path: str) -> list[Place]:
        scopes = self.facts(path).scopes
        return [Place(path, at) for at, scope in enumerate(scopes) if scope.kind != facts.LAMBDA]

    def shown(self, place: Place) -> Place:
        """What a lambda does is put down to the definition that holds it."""
        while (scope := self.scope(place)).kind == facts.LAMBDA:
            place = Place(place.path, scope.parent)
        return place

    def is_local(self, place: Place) -> bool:
        return self.scope(Place(place.path, self.scope(place).parent)).kind in (facts.FUNCTION, facts.LAMBDA)

    def is_constructor(self, place: Place) -> bool:
        scopes = self.facts(place.path).scopes
        scope = scopes[place.at]
        is_named_so = scope.name in facts.CONSTRUCTORS or (
            self.readers[place.path] is Java and scope.name == scopes[scope.parent].name
        )
        return is_named_so and scope.kind == facts.FUNCTION

    def module_name(self, path: str) -> str:
        return path.rpartition(".")[0].removesuffix("/__init__").replace("/", ".")

    def name(self, place: Place) -> str:
        parts, at = list[str](), place.at
        while at > 0:
            scope = self.scope(Place(place.path, at))
            parts += [scope.name] * (scope.kind != facts.LAMBDA) + [facts.last_name(scope.owner)] * bool(
                scope.owner
            )
            at = scope.parent
        module = self.module_name(place.path)
        # A Java class has its file's name, and a root package has none.
        if parts and self.readers[place.path] is Java and module.rpartition(".")[2] == parts[-1]:
            parts.pop()
        return ".".join([module] * (module != "__init__" or not parts) + parts[::-1])
