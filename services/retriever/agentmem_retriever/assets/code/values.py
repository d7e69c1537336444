"""What an expression may hold, worked out on demand across files. The order of statements is ignored."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.files import Files, Place
from agentmem_retriever.assets.code.languages.go import Go
from agentmem_retriever.assets.code.languages.java import Java
from agentmem_retriever.assets.code.languages.javascript import JavaScript
from agentmem_retriever.assets.code.languages.python import Python
from agentmem_retriever.assets.code.languages.rust import Rust
from agentmem_retriever.assets.code.modules import Modules

# A definition itself; a class or any subclass; an instance of just that class; of that or a subclass.
DEFINITION, SUBCLASS, NEW, INSTANCE = "definition", "subclass", "new", "instance"
FOLDER, SUPER, PARAMETER, METHOD = "folder", "super", "parameter", "method"
_DEPTH = 40
_VALUES = 200
_REMEMBERED = 200_000
_ELEMENT_METHODS = ("get", "pop", "popleft", "setdefault", "shift", "at", "first", "poll", "orElseThrow")
_COPY_METHODS = ("values", "copy", "items", "slice", "filter")


class Value(NamedTuple):
    kind: str
    place: Place = Place("")
    # A parameter's name. For a container's METHOD, the step that calling it amounts to.
    detail: str = ""
    # How many containers it lies in.
    depth: int = 0
    is_guess: bool = False


# Anything at all; and something that this code does not define.
UNKNOWN, FOREIGN = Value("unknown"), Value("foreign")
Values = frozenset[Value]
_NOTHING: Values = frozenset()


class Evaluator:
    """It remembers its answers, so only one thread may use it at a time."""

    def __init__(self, files: Files, modules: Modules) -> None:
        self.files, self._modules, self._scope = files, modules, files.scope
        self._known: dict[tuple[Place, str], Values] = {}
        self._lineages: dict[Place, list[Place]] = {}
        self._depth = 0

    def trim(self) -> None:
        if len(self._known) > _REMEMBERED:
            self._known, self._lineages = {}, {}

    def of(self, place: Place, expression: str) -> Values:
        if (values := self._known.get(key := (place, expression))) is None:
            if self._depth > _DEPTH:
                return frozenset([UNKNOWN])
            self._known[key] = _NOTHING  # What is defined by itself adds nothing to itself.
            self._depth += 1
            try:
                values = self._known[key] = frozenset(islice(self._evaluate(place, expression), _VALUES))
            finally:
                self._depth -= 1
        return values

    def _evaluate(self, place: Place, expression: str) -> Iterable[Value]:
        start, _, step = expression.rpartition(" ")
        if not start:
            return self._head(place, step)
        if start == "%":
            return self._variable(place, step[1:], methods_only=True)
        values = self.of(place, start)
        if step[0] == "|":
            at, _, name = step[1:].partition(":")
            is_unknown = not values or UNKNOWN in values
            return (
                values - {UNKNOWN} | {Value(PARAMETER, Place(place.path, int(at)), name)}
                if is_unknown
                else values
            )
        return (found for value in values for found in self._step(value, step))

    def _head(self, place: Place, head: str) -> Iterable[Value]:
        if head[:1] == "#":
            return [Value(DEFINITION, Place(place.path, int(head[1:])))]
        if head[:1] == "@":
            return [*map(self._module, self._modules.find(place.path, head[1:]))] or [FOREIGN]
        if head == "^":
            while place.at > 0 and self._scope(place).kind != facts.CLASS:
                place = Place(place.path, self._scope(place).parent)
            return [Value(SUPER, place)]
        if head in ("?", "!"):
            return [FOREIGN if head == "!" else UNKNOWN]
        return self._variable(place, head)

    def _module(self, path: str) -> Value:
        return Value(DEFINITION if path in self.files.codes else FOLDER, Place(path))

    def _variable(self, start: Place, name: str, *, methods_only: bool = False) -> Iterable[Value]:
        path, at, reader = start.path, start.at, self.files.readers[start.path]
        while at >= 0:
            scope = self._scope(place := Place(path, at))
            if scope.kind != facts.CLASS:
                if not (methods_only and at) and (values := self._own(place, name)):
                    return values
            elif reader is Java:
                if values := self.inherited(place, name):
                    return values
            elif name in scope.binds and (name == "this" or (reader is Python and at == start.at)):
                return self._bound(place, name) or self._variable(Place(path, scope.parent), name)
            at = scope.parent
        if reader is Rust and (crate := self._modules.crate(name)):
            return [self._module(crate)]
        return [UNKNOWN if name in ("this", "self") or methods_only else FOREIGN]

    def _bound(self, place: Place, name: str) -> Values:
        bound = self._scope(place).binds.get(name, ())
        return frozenset(
            value for at, expression in bound for value in self.of(Place(place.path, at), expression)
        )

    def _own(self, place: Place, name: str) -> Values:
        """A scope's own name, or one that it has from importing all of a module's."""
        if name in (scope := self._scope(place)).binds:
            return self._bound(place, name)
        for star in scope.stars:
            if values := self.of(place, f"{star} .{name}") - {UNKNOWN, FOREIGN}:
                return values
        return _NOTHING

    def _step(self, value: Value, step: str) -> Iterable[Value]:
        if step == "~":
            return [] if value.kind in (UNKNOWN.kind, FOREIGN.kind) else [value._replace(is_guess=True)]
        if step == "{}":
            return [value._replace(depth=min(value.depth + 1, 3))]
        if value.kind == METHOD:
            kind, _, detail = value.detail.partition(" ")
            return [value._replace(kind=kind, detail=detail)] if step == "()" else []
        if value.depth:
            return self._in_container(value, step)
        if value == FOREIGN:
            return [FOREIGN if step[0] == "." else UNKNOWN]
        if step == "()":
            found = self._result(value)
        elif value.kind in (UNKNOWN.kind, PARAMETER):
            found = [UNKNOWN]
        elif step[0] == ".":
            found = self.member(value, step[1:])
        elif step == "[]":
            found = self._element(value)
        else:
            is_class = value.kind in (DEFINITION, SUBCLASS) and (
                value.place.at or self.files.readers[value.place.path] is not Python
            )
            found = [Value(INSTANCE if step == "*" else SUBCLASS, value.place) if is_class else UNKNOWN]
        return [guess for one in found for guess in self._step(one, "~")] if value.is_guess else found

    def _in_container(self, value: Value, step: str) -> Iterable[Value]:
        if step == "[]":
            return [value._replace(depth=value.depth - 1)]
        if step[1:] in (*_ELEMENT_METHODS, *_COPY_METHODS):
            depth = value.depth - (step[1:] in _ELEMENT_METHODS)
            return [value._replace(kind=METHOD, detail=f"{value.kind} {value.detail}", depth=depth), FOREIGN]
        return [FOREIGN]

    def _element(self, value: Value) -> Iterable[Value]:
        if value.kind not in (NEW, INSTANCE):
            return [value]  # A generic class or function, with its type arguments.
        methods = [
            *self.inherited(value.place, "__getitem__"),
            *self.inherited(value.place, "__next__"),
        ]
        return [
            UNKNOWN,
            *(found for method in methods for found in self._step(method._replace(is_guess=True), "()")),
        ]

    def _result(self, value: Value) -> Iterable[Value]:
        found = list[Value]()
        for callee in self.callables(value):
            if callee.kind not in (DEFINITION, SUBCLASS):
                found.append(UNKNOWN)
            elif (scope := self._scope(callee.place)).kind == facts.CLASS:
                found.append(
                    Value(
                        NEW if callee.kind == DEFINITION else INSTANCE, callee.place, is_guess=callee.is_guess
                    )
                )
            else:
                returned = list[Value]()
                for expression in scope.returns:
                    # Beside an unknown result, following calls could only add guesses, at a great cost.
                    if not (UNKNOWN in returned and "()" in expression):
                        returned += self.of(callee.place, expression)
                # A constructor function in JavaScript has methods on its prototype.
                if not returned and self.files.readers[callee.place.path] is JavaScript:
                    returned = [Value(NEW, callee.place)]
                found += (
                    one._replace(is_guess=True) if callee.is_guess and one.place.path else one
                    for one in returned
                )
        return found

    def callables(self, value: Value) -> Iterator[Value]:
        """What runs when the value is called."""
        if value.depth:
            return
        if value.kind in (NEW, INSTANCE):
            methods = self.inherited(value.place, "__call__")
            yield from (
                method._replace(is_guess=value.is_guess) for method in methods if method.kind == DEFINITION
            )
        elif value.kind == DEFINITION and not value.place.at:
            yield from (one for one in self._own(value.place, "default") if one.place.at)
        elif value.kind not in (FOLDER, SUPER, METHOD):
            yield value

    def targets(self, place: Place, expression: str) -> Iterator[Value]:
        """The definitions that a call runs: for a class, also its constructors."""
        for value in self.of(place, expression):
            yield from self.run_by(value)

    def run_by(self, value: Value) -> Iterator[Value]:
        for callee in self.callables(value):
            yield callee
            if callee.kind in (DEFINITION, SUBCLASS) and self._scope(callee.place).kind == facts.CLASS:
                for found in (
                    one for name in facts.CONSTRUCTORS for one in self.inherited(callee.place, name)
                ):
                    if found.kind == DEFINITION:
                        yield found._replace(is_guess=True) if callee.is_guess else found

    def member(self, holder: Value, name: str, *, runs_properties: bool = True) -> Iterable[Value]:
        place = holder.place
        if holder.kind == FOLDER:
            inside = [
                path for path in self.files.offering(name) if path.rpartition("/")[0] == place.path[:-1]
            ]
            found = [
                one
                for path in inside
                if self.files.readers[path] in (Go, Java)
                for one in self._bound(Place(path), name)
            ]
            return found or self._submodule(place.path, name)
        if holder.kind == DEFINITION and self._scope(place).kind == facts.MODULE:
            if found := [*self._own(place, name)]:
                return found
            if self.files.readers[place.path] is JavaScript and name == "default":
                return [holder]
            return self._submodule(place.path, name)
        if name == "__class__":
            return [Value(SUBCLASS, place)]
        values = self.inherited(place, name, int(holder.kind == SUPER))
        if not values:
            return [FOREIGN if holder.kind == SUPER else UNKNOWN]
        getters = {
            value for value in values if value.kind == DEFINITION and self._scope(value.place).is_property
        }
        if runs_properties and getters:
            return [one for getter in getters for one in self._result(getter)] or [UNKNOWN]
        return values

    def _submodule(self, module: str, name: str) -> list[Value]:
        if self.files.readers.get(module) is Rust and name == "super":
            return [*self.of(Place(module), "@super")]
        child = self._modules.child(module, name)
        return [self._module(child) if child else UNKNOWN]

    def inherited(self, owner: Place, name: str, skipped: int = 0) -> Values:
        """A member of a class or of its bases, less the first `skipped` of those."""
        if (known := self._known.get(key := (owner, f"{skipped}.{name}"))) is None:
            known = _NOTHING
            for place in self.lineage(owner)[skipped:]:
                if name in (scope := self._scope(place)).binds:
                    known = self._bound(place, name) or frozenset([UNKNOWN])
                elif self.files.readers[place.path] not in (Python, Java):
                    known = self._attached(place, scope.name, name)
                if known:
                    break
            self._known[key] = known
        return known

    def _attached(self, owner: Place, owner_name: str, name: str) -> Values:
        """The methods that are written outside their type."""
        if (known := self._known.get(key := (owner, f".{name}"))) is None:
            self._known[key] = _NOTHING
            known = self._known[key] = frozenset(
                Value(DEFINITION, place)
                for path in self.files.offering(f"{owner_name}.{name}")
                for place in self.files.places(path)
                if self._scope(place).name == name and self.class_of(place) == owner
            )
        return known

    def class_of(self, method: Place) -> Place | None:
        scope = self._scope(method)
        outer = Place(method.path, max(scope.parent, 0))
        if scope.owner:
            return next(
                (value.place for value in self.of(outer, scope.owner) if value.kind == DEFINITION), None
            )
        return outer if self._scope(outer).kind == facts.CLASS else None

    def lineage(self, place: Place) -> list[Place]:
        """A class, and then its bases. A base that several share comes after them all."""
        if (known := self._lineages.get(place)) is None:
            self._lineages[place], scope = [place], self._scope(place)
            outer = Place(place.path, max(scope.parent, 0))
            bases = [
                value.place
                for base in scope.bases
                for value in sorted(self.of(outer, base))
                if value.kind == DEFINITION and value.place.at
            ]
            listed = [ancestor for base in bases for ancestor in self.lineage(base) if ancestor != place]
            known = self._lineages[place] = [place, *[*dict.fromkeys(reversed(listed))][::-1][:_DEPTH]]
        return known
