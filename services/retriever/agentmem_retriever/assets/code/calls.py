"""The edges of the call graph. None is stored: a question looks at the uses of the names that matter."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Use
from agentmem_retriever.assets.code.files import Files, Place
from agentmem_retriever.assets.code.values import (
    DEFINITION,
    INSTANCE,
    PARAMETER,
    SUBCLASS,
    UNKNOWN,
    Evaluator,
    Value,
)

_NAMESAKES = 50


class Edge(NamedTuple):
    place: Place
    line: int
    is_exact: bool
    distance: int = 0


@dataclass
class Effort:
    """How many more uses one question may look at."""

    left: int
    is_complete: bool = True

    def spend(self, uses: int = 1) -> bool:
        self.left -= uses
        self.is_complete &= self.left >= 0
        return self.left >= 0


@dataclass
class _Reach:
    """What one use may run."""

    # Each definition, and whether that is certain.
    targets: dict[Place, bool] = field(default_factory=dict)
    # Classes whose subclasses may have a method of their own.
    holders: list[Place] = field(default_factory=list)
    # Whether any method of that name may be meant.
    by_name: bool = False


class Calls:
    def __init__(self, files: Files, evaluator: Evaluator) -> None:
        self._files, self._evaluator, self._scope = files, evaluator, files.scope

    def callers(self, symbol: Place, effort: Effort) -> Iterator[Edge]:
        """It follows the definition through the variables, arguments and results that come to hold it."""
        files, scope = self._files, self._scope(symbol)
        waiting = deque(self._starts(symbol))
        seen = set(waiting)
        actions = (
            (facts.CALL, facts.IMPLIED, facts.LOAD) if scope.is_property else (facts.CALL, facts.IMPLIED)
        )
        while waiting:
            name, only_in = waiting.popleft()
            for path in [only_in] if only_in else self._nearest_first(symbol, name):
                uses = files.uses(path, name)
                if not effort.spend(1 + len(uses)):
                    return
                for use in uses:
                    site, onward = Place(path, use.scope), list[tuple[str, str]]()
                    if use.action in actions:
                        if (is_exact := self._runs(site, use, symbol)) is not None:
                            yield Edge(files.shown(site), use.line, is_exact)
                    elif use.action in (facts.BIND, facts.PASS, facts.RETURN) and self._holds(
                        site, use, symbol
                    ):
                        onward = [*self._sinks(site, use)]
                        is_handed_on = use.action == facts.PASS and scope.kind == facts.FUNCTION
                        # Other code that takes it is taken to call it.
                        if is_handed_on and not onward and use.expression[0] != "#":
                            yield Edge(files.shown(site), use.line, False)
                    waiting += (step for step in onward if step not in seen)
                    seen.update(onward)

    def _starts(self, symbol: Place) -> list[tuple[str, str]]:
        """The names under which it is used, each with the only file that matters, if there is one."""
        scope, owner = self._scope(symbol), self._evaluator.class_of(symbol)
        outer = self._scope(Place(symbol.path, max(scope.parent, 0)))
        is_constructor = owner and scope.name in (*facts.CONSTRUCTORS, self._scope(owner).name)
        if owner and (is_constructor or scope.name == "__call__"):
            family = [owner, *self.subclasses(owner)]
            inside = [
                (name, member.path)
                for member in family
                for name in (scope.name, "constructor", "cls", "self", "__class__")
            ]
            return list(dict.fromkeys([*((self._scope(member).name, "") for member in family), *inside]))
        return [(scope.name, symbol.path if outer.kind in (facts.FUNCTION, facts.LAMBDA) else "")]

    def _nearest_first(self, symbol: Place, name: str) -> list[str]:
        """The effort may run out, so the files that name its class or module come first."""
        files, reader = self._files, self._files.readers[symbol.path]
        paths = [path for path in files.using(name) if files.readers[path] is reader]
        if len(paths) < _NAMESAKES:
            return paths
        *_, outer, _ = ["", "", *files.name(symbol).split(".")]
        near, top = (
            {*files.using(facts.BARE + outer), *files.using(f"@{outer}")},
            symbol.path.partition("/")[0],
        )
        return sorted(
            paths, key=lambda path: (path != symbol.path, path not in near, not path.startswith(top))
        )

    def subclasses(self, base: Place) -> list[Place]:
        family = [base]
        for member in family:
            for path in self._files.using(name := self._scope(member).name)[: 10 * _NAMESAKES]:
                for use in self._files.uses(path, name):
                    place = Place(path, use.scope)
                    if (
                        use.action == facts.EXTEND
                        and place not in family
                        and member in self._evaluator.lineage(place)
                    ):
                        family += [place] * (len(family) <= _NAMESAKES)
        return family[1:]

    def _holds(self, site: Place, use: Use, symbol: Place) -> bool:
        evaluator = self._evaluator
        values = [*evaluator.of(site, use.expression)]
        values += [
            passed for value in values if value.kind == PARAMETER for passed in evaluator.passed(value)
        ]
        held = (value._replace(depth=0) for value in values if value.kind != PARAMETER)
        if any(target.place == symbol for value in held for target in evaluator.run_by(value)):
            return True
        return (
            use.action == facts.PASS
            and not self._scope(symbol).is_property
            and self._runs(site, use, symbol) is not None
        )

    def _sinks(self, site: Place, use: Use) -> Iterator[tuple[str, str]]:
        if use.action == facts.BIND:
            yield use.sink.lstrip("."), "" if use.sink[:1] == "." else site.path
        elif use.action == facts.RETURN:
            yield self._scope(site).name, ""
        else:
            for target in self._evaluator.targets(site, use.sink):
                if target.kind == DEFINITION:
                    for position, name in enumerate(self._scope(target.place).parameters):
                        if use.slot in (name, str(position)):
                            yield name, target.place.path

    def _reach(self, site: Place, use: Use) -> _Reach:
        evaluator, reach = self._evaluator, _Reach()
        start, _, step = use.expression.removesuffix(" ~").rpartition(" ")
        holders = evaluator.of(site, start) if step[:1] == "." and start != "%" else frozenset[Value]()
        if use.action == facts.LOAD:
            known = (
                holder
                for holder in holders
                if holder.place.at and holder.kind != PARAMETER and not holder.depth
            )
            found = [
                value._replace(is_guess=value.is_guess or holder.is_guess)
                for holder in known
                for value in evaluator.member(holder, step[1:], runs_properties=False)
                if value.kind != DEFINITION or self._scope(value.place).is_property
            ]
        else:
            found = [*evaluator.targets(site, use.expression)]
        if start == "%" and (owner := evaluator.class_of(self._files.shown(site))):
            holders = frozenset([Value(INSTANCE, owner)])
        reach.holders = [
            holder.place for holder in holders if holder.kind in (INSTANCE, SUBCLASS) and not holder.depth
        ]
        is_open = UNKNOWN in found or any(
            holder.kind in (UNKNOWN.kind, PARAMETER) and not holder.depth for holder in holders
        )
        reach.by_name = step[:1] == "." and is_open
        targets = [value for value in found if value.kind in (DEFINITION, SUBCLASS)]
        sure = {
            self._scope(value.place).name + str(self._evaluator.class_of(value.place)) + value.place.path
            for value in targets
            if not value.is_guess and not self._is_constructor(value.place)
        }
        is_certain = not is_open and len(sure) <= 1 and use.action != facts.IMPLIED
        for value in targets:
            is_exact = (
                is_certain and not value.is_guess and not (reach.holders and self._is_replaced(value.place))
            )
            reach.targets[value.place] = reach.targets.get(value.place, False) or is_exact
        return reach

    def _is_constructor(self, place: Place) -> bool:
        scope = self._scope(place)
        return scope.kind == facts.FUNCTION and scope.name in (
            *facts.CONSTRUCTORS,
            self._scope(Place(place.path, scope.parent)).name,
        )

    def _is_replaced(self, method: Place) -> bool:
        return self._scope(method).kind == facts.FUNCTION and self._scope(method).is_abstract

    def _runs(self, site: Place, use: Use, symbol: Place) -> bool | None:
        """Whether the use certainly runs it. None if it does not."""
        reach = self._reach(site, use)
        if symbol in reach.targets:
            return reach.targets[symbol]
        return False if self._may_stand_in(reach, use, symbol) else None

    def _may_stand_in(self, reach: _Reach, use: Use, symbol: Place) -> bool:
        scope, owner = self._scope(symbol), self._evaluator.class_of(symbol)
        if not use.expression.removesuffix(" ~").endswith(f" .{scope.name}"):
            is_made = owner and self._is_constructor(symbol) and use.action == facts.CALL
            classes = self._evaluator.lineage(owner) if owner and is_made else ()
            return facts.last_name(use.expression) in ("cls", "__class__") and any(
                place in reach.targets for place in classes
            )
        if reach.by_name:
            return (
                bool(owner or scope.owner)
                or self._scope(Place(symbol.path, scope.parent)).kind == facts.MODULE
            )
        lineage = self._evaluator.lineage(owner) if owner else ()
        return bool(owner) and any(
            holder in lineage or self._scope(holder).is_abstract for holder in reach.holders
        )

    def callees(self, symbol: Place, effort: Effort) -> Iterator[Edge]:
        files, path = self._files, symbol.path
        for name in files.codes[path].facts.uses:
            for use in files.uses(path, name):
                site = Place(path, use.scope)
                if use.action not in (facts.CALL, facts.IMPLIED, facts.LOAD) or files.shown(site) != symbol:
                    continue
                reach = self._reach(site, use)
                found = dict(reach.targets)
                # Any `==` might run any `__eq__`. Only a call that is written out is matched by its name.
                if use.action == facts.CALL and (reach.by_name or reach.holders):
                    for count, other in enumerate(files.named(name)):
                        if count == _NAMESAKES or not effort.spend():
                            effort.is_complete = False
                            break
                        if files.readers[other.path] is files.readers[path] and self._may_stand_in(
                            reach, use, other
                        ):
                            found.setdefault(other, False)
                made = {self._evaluator.class_of(place) for place in found if self._is_constructor(place)}
                for place, is_exact in found.items():
                    if self._scope(place).kind != facts.LAMBDA and place not in made:
                        yield Edge(place, self._scope(place).line, is_exact)
