"""Finding what a definition calls."""

from collections.abc import Iterator

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.files import Place
from agentmem_retriever.assets.code.reach import Edge, Effort, may_stand_in, reach_of
from agentmem_retriever.assets.code.values import DEFINITION, PARAMETER, SUBCLASS, Evaluator, Value

_NAMESAKES = 50
_ARGUMENT_EFFORT = 30


def callees(evaluator: Evaluator, symbol: Place, effort: Effort) -> Iterator[Edge]:
    files, path = evaluator.files, symbol.path
    own = {at for at in range(len(files.facts(path).scopes)) if files.shown(Place(path, at)) == symbol}
    for name in files.facts(path).uses:
        for use in files.uses(path, name):
            if use.scope not in own or use.action not in (facts.CALL, facts.IMPLIED, facts.LOAD):
                continue
            reach = reach_of(evaluator, Place(path, use.scope), use)
            found = dict.fromkeys(_passed(evaluator, reach.parameters, effort), False) | reach.targets
            # Any `==` might run any `__eq__`. Only a call that is written out is matched by its name.
            if use.action == facts.CALL and (reach.by_name or reach.holders):
                for count, other in enumerate(files.named(name)):
                    if count == _NAMESAKES or not effort.spend():
                        effort.is_complete = False
                        break
                    if files.readers[other.path] is files.readers[path] and may_stand_in(
                        evaluator, reach, use, other
                    ):
                        found.setdefault(other, False)
            made = {evaluator.class_of(place) for place in found if files.is_constructor(place)}
            for place, is_exact in found.items():
                if files.scope(place).kind != facts.LAMBDA and place not in made:
                    yield Edge(place, files.scope(place).line, is_exact)


def _passed(evaluator: Evaluator, parameters: list[Value], effort: Effort) -> Iterator[Place]:
    """The definitions that callers pass for the parameters."""
    files, waiting = evaluator.files, list(dict.fromkeys((value.place, value.detail) for value in parameters))
    for place, parameter in waiting:
        scope = files.scope(place)
        slots = parameter, str(scope.parameters.index(parameter))
        name = (
            files.scope(Place(place.path, scope.parent)).name if files.is_constructor(place) else scope.name
        )
        calls = ((path, use) for path in files.using(name) for use in files.uses(path, name))
        for path, use in calls:
            site = Place(path, use.scope)
            given = [expression for slot, expression in use.arguments if slot in slots]
            if not effort.spend(1 + _ARGUMENT_EFFORT * len(given)):
                return
            if given and ((reach := reach_of(evaluator, site, use)).by_name or place in reach.targets):
                for target in (
                    target for expression in given for target in evaluator.targets(site, expression)
                ):
                    if target.kind in (DEFINITION, SUBCLASS):
                        yield target.place
                    elif target.kind == PARAMETER and (target.place, target.detail) not in waiting:
                        waiting.append((target.place, target.detail))
