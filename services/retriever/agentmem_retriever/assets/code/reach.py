"""What one use of a name may run, and how sure that is."""

from dataclasses import dataclass, field
from typing import NamedTuple

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Use
from agentmem_retriever.assets.code.files import Place
from agentmem_retriever.assets.code.values import (
    DEFINITION,
    INSTANCE,
    PARAMETER,
    SUBCLASS,
    UNKNOWN,
    Evaluator,
    Value,
)

_OPEN = (UNKNOWN.kind, PARAMETER)


class Edge(NamedTuple):
    place: Place
    line: int
    is_exact: bool
    distance: int = 0


@dataclass
class Effort:
    """How many more uses one question may look at."""

    left: int
    # After those, this many calls are matched by their name alone.
    unchecked: int = 0
    is_complete: bool = True

    def spend(self, uses: int = 1) -> bool:
        self.left -= uses
        self.is_complete &= self.left >= 0
        return self.left >= 0


@dataclass(slots=True)
class Reach:
    # Each definition, and whether it is certainly the one.
    targets: dict[Place, bool] = field(default_factory=dict)
    # It runs whatever is passed for these.
    parameters: list[Value] = field(default_factory=list)
    # Classes whose subclasses may have a method of their own.
    holders: list[Place] = field(default_factory=list)
    # Whether any method of that name may be meant.
    by_name: bool = False


def reach_of(evaluator: Evaluator, site: Place, use: Use) -> Reach:
    files, reach = evaluator.files, Reach()
    start, _, step = use.expression.removesuffix(" ~").rpartition(" ")
    holders = list[Value]()
    if start == "%":
        holders = [Value(INSTANCE, owner) for owner in [evaluator.class_of(files.shown(site))] if owner]
    elif step[:1] == ".":
        holders = [holder for holder in evaluator.of(site, start) if not holder.depth]
        if holders and all(holder.kind in _OPEN for holder in holders):
            return Reach(by_name=True)
    found = (
        _getters(evaluator, holders, step[1:])
        if use.action == facts.LOAD
        else [*evaluator.targets(site, use.expression)]
    )
    is_open = any(value.kind in _OPEN for value in (*holders, *found))
    reach.by_name = is_open and step[:1] == "."
    reach.parameters = [value for value in found if value.kind == PARAMETER]
    reach.holders = [holder.place for holder in holders if holder.kind in (INSTANCE, SUBCLASS)]
    targets = [value for value in found if value.kind in (DEFINITION, SUBCLASS)]
    # Overloads, and the two halves of a property, have one name. A decorator's wrapper has another.
    rivals = {
        value.place
        for value in targets
        if not files.is_constructor(value.place) and (not value.is_guess or files.is_local(value.place))
    }
    is_certain = (
        not is_open
        and use.action != facts.IMPLIED
        and (len(rivals) < 2 or len({*map(files.name, rivals)}) < 2)
    )
    for value in targets:
        scope = files.scope(value.place)
        is_replaced = reach.holders and scope.kind == facts.FUNCTION and scope.is_abstract
        reach.targets[value.place] = reach.targets.get(value.place) or (
            is_certain and not value.is_guess and not is_replaced
        )
    return reach


def _getters(evaluator: Evaluator, holders: list[Value], name: str) -> list[Value]:
    return [
        value._replace(is_guess=holder.is_guess) if value.kind == DEFINITION else value
        for holder in holders
        if holder.place.at and holder.kind != PARAMETER
        for value in evaluator.member(holder, name, runs_properties=False)
        if value == UNKNOWN or (value.kind == DEFINITION and evaluator.files.scope(value.place).is_property)
    ]


def may_stand_in(evaluator: Evaluator, reach: Reach, use: Use, symbol: Place) -> bool:
    """Whether the use may run this definition in place of its targets: by its name, or as an override."""
    files = evaluator.files
    scope, owner = files.scope(symbol), evaluator.class_of(symbol)
    if not use.expression.removesuffix(" ~").endswith(f" .{scope.name}"):
        is_made = (
            use.action == facts.CALL
            and use.expression.endswith(("cls", "__class__"))
            and files.is_constructor(symbol)
        )
        return bool(is_made and owner and any(place in reach.targets for place in evaluator.lineage(owner)))
    if reach.by_name:
        return (
            bool(owner or scope.owner) or files.scope(Place(symbol.path, scope.parent)).kind == facts.MODULE
        )
    return owner is not None and any(
        holder in evaluator.lineage(owner) or files.scope(holder).is_abstract for holder in reach.holders
    )
