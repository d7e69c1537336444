"""Finding a definition's callers. No edge is stored: a question looks at the uses of a few names."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Use
from agentmem_retriever.assets.code.files import Place
from agentmem_retriever.assets.code.reach import Edge, Effort, may_stand_in, reach_of
from agentmem_retriever.assets.code.values import DEFINITION, PARAMETER, Evaluator

# Working out whose member is meant takes this much more effort than looking a plain name up.
_MEMBER_EFFORT = 10
_FEW_FILES = 20
_CALLS = (facts.CALL, facts.IMPLIED, facts.LOAD)


class _Lead(NamedTuple):
    """A name to look at: everywhere, or only within one scope."""

    name: str
    within: Place | None = None
    # The step after which the name gives the definition: none for a variable, a call for a function.
    step: str = ""


class Callers:
    """It follows the definition through the variables, arguments and results that come to hold it."""

    def __init__(self, evaluator: Evaluator, symbol: Place, effort: Effort) -> None:
        self._evaluator, self._files, self._symbol, self._effort = evaluator, evaluator.files, symbol, effort
        self._scope, self._owner = self._files.scope(symbol), evaluator.class_of(symbol)
        # The parameters for which it is passed.
        self._passed = set[_Lead]()

    def __iter__(self) -> Iterator[Edge]:
        waiting = deque(self._starts())
        starts, seen = set(waiting), set(waiting)
        while waiting:
            for site, use in self._uses(lead := waiting.popleft()):
                if self._effort.left < 0:
                    yield Edge(self._files.shown(site), use.line, False)
                elif use.action in _CALLS:
                    if (is_exact := self._runs(site, use)) is not None or (
                        lead not in starts and self._is_namesake(site, use, lead)
                    ):
                        yield Edge(self._files.shown(site), use.line, bool(is_exact))
                elif self._holds(site, use):
                    onward = self._sinks(site, use)
                    # Other code that takes a function is taken to call it.
                    if (
                        use.action == facts.PASS
                        and not onward
                        and self._scope.kind == facts.FUNCTION
                        and use.expression[0] != "#"
                    ):
                        yield Edge(self._files.shown(site), use.line, False)
                    waiting += (one for one in onward if one not in seen)
                    seen.update(onward)

    def _starts(self) -> list[_Lead]:
        files, scope, owner, symbol = self._files, self._scope, self._owner, self._symbol
        if scope.is_property:
            return [_Lead(facts.LOADED + scope.name)]
        if not (owner and (files.is_constructor(symbol) or scope.name == "__call__")):
            return [_Lead(scope.name, Place(symbol.path, scope.parent) if files.is_local(symbol) else None)]
        lineage = self._evaluator.lineage(owner)
        family = [owner, *subclasses(self._evaluator, owner, self._effort)]
        starts = [_Lead(files.scope(member).name) for member in family]
        starts += (_Lead(name, member) for member in family for name in (scope.name, "constructor"))
        called = ("self",) if scope.name == "__call__" else ("cls", "__class__")
        starts += (_Lead(name, member) for member in (*family, *lineage) for name in called)
        if any(base.endswith(("type", "Meta")) for place in lineage for base in files.scope(place).bases):
            starts.append(_Lead(facts.METACLASS))
        return list(dict.fromkeys(starts))

    def _uses(self, lead: _Lead) -> Iterator[tuple[Place, Use]]:
        """Once the effort has run out, it goes on only with calls that spell out the definition's name."""
        files, effort, within = self._files, self._effort, lead.within and self._files.scope(lead.within)
        is_own_name = lead.name.removeprefix(facts.LOADED) == self._scope.name and lead.name[:2] != "__"
        is_method = is_own_name and self._owner and not files.is_constructor(self._symbol)
        for path in [lead.within.path] if lead.within else self._nearest_first(lead.name):
            if not effort.spend() and not (is_own_name and effort.unchecked > 0):
                return
            for use in files.uses(path, lead.name):
                is_member = " " in use.expression
                if within and not within.line <= use.line <= within.last_line:
                    continue
                if is_method and not is_member and path != self._symbol.path:
                    continue
                if effort.spend(_MEMBER_EFFORT if is_member else 1):
                    yield Place(path, use.scope), use
                elif is_own_name and use.action in _CALLS:
                    effort.unchecked -= 1
                    yield Place(path, use.scope), use

    def _nearest_first(self, name: str) -> list[str]:
        """The effort may run out, so the files that name its class or module come first."""
        files, own = self._files, self._symbol.path
        paths = [path for path in files.using(name) if files.readers[path] is files.readers[own]]
        if len(paths) < _FEW_FILES:
            return paths
        *_, outer, _ = ["", "", *files.name(self._symbol).split(".")]
        near, folder = {*files.using(outer), *files.using(f"@{outer}")}, own.rpartition("/")[0]
        return sorted(paths, key=lambda path: (path != own, path not in near, not path.startswith(folder)))

    def _runs(self, site: Place, use: Use) -> bool | None:
        """Whether the use certainly runs it. None if it does not."""
        reach = reach_of(self._evaluator, site, use)
        if self._symbol in reach.targets:
            return reach.targets[self._symbol]
        is_passed = any(_Lead(value.detail, value.place) in self._passed for value in reach.parameters)
        return False if is_passed or may_stand_in(self._evaluator, reach, use, self._symbol) else None

    def _is_namesake(self, site: Place, use: Use, lead: _Lead) -> bool:
        """Whether it calls an unknown object's member, of a name under which the definition is held."""
        member = replace(use, expression=use.expression.removesuffix(lead.step))
        is_shaped = use.expression.endswith(f" .{lead.name}{lead.step}") and not lead.within
        return is_shaped and reach_of(self._evaluator, site, member).by_name

    def _holds(self, site: Place, use: Use) -> bool:
        for value in self._evaluator.of(site, use.expression):
            for target in self._evaluator.run_by(value._replace(depth=0) if value.depth else value):
                if (
                    (_Lead(target.detail, target.place) in self._passed)
                    if target.kind == PARAMETER
                    else target.place == self._symbol
                ):
                    return True
        return False

    def _sinks(self, site: Place, use: Use) -> list[_Lead]:
        if use.action == facts.BIND:
            return [_Lead(use.sink[1:]) if use.sink[:1] == "." else _Lead(use.sink, Place(site.path))]
        if use.action == facts.RETURN:
            return [_Lead(self._files.scope(site).name, step=" ()")]
        parameters = [
            _Lead(name, target.place)
            for target in self._evaluator.targets(site, use.sink)
            if target.kind == DEFINITION
            for position, name in enumerate(self._files.scope(target.place).parameters)
            if use.slot in (name, str(position))
        ]
        self._passed.update(parameters)
        return parameters


def subclasses(evaluator: Evaluator, base: Place, effort: Effort) -> list[Place]:
    """They take at most half of the effort that is left."""
    files, family, seen, floor = evaluator.files, [base], {base}, effort.left // 2
    for member in family:
        for path in files.using(name := facts.BASE + files.scope(member).name):
            uses = files.uses(path, name)
            if not effort.spend(_MEMBER_EFFORT * len(uses)) or effort.left < floor:
                effort.is_complete = False
                return family[1:]
            for place in (Place(path, use.scope) for use in uses):
                if place not in seen and member in evaluator.lineage(place):
                    seen.add(place)
                    family.append(place)
    return family[1:]
