"""Walking a syntax tree once, and noting its facts. A language says what each kind of node means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

from tree_sitter import Node

from agentmem_kv.text import shorten
from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Scope, Use, last_name

# The expressions that a node may stand for.
Values = Sequence[str]
ANYTHING, BUILT_IN = ("?",), ("!",)
_ALTERNATIVES = 24
_EXPRESSION_CHARS = 300
_SIGNATURE_CHARS = 200


def text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def then(values: Values, step: str) -> list[str]:
    return [f"{value if len(value) < _EXPRESSION_CHARS else '?'} {step}" for value in values[:_ALTERNATIVES]]


def module(spec: str) -> str:
    return "@" + "%20".join(spec.strip("\"'`").split())


class Reader:
    """A method `on_KIND` reads the nodes of that kind. Of any other node, only the children are read."""

    # The kinds of node that are a name, that stand for their first child, and that are a built-in value.
    NAMES: ClassVar[str] = "identifier"
    SAME: ClassVar[str] = "parenthesized_expression"
    LITERALS: ClassVar[str] = ""

    def __init__(self, root: Node) -> None:
        self.scopes = [Scope("", facts.MODULE, -1, 1, root.end_point.row + 1)]
        self.uses = defaultdict[str, dict[object, Use]](dict)
        self.at, self.line, self._handlers = 0, 1, self._by_kind()
        self.read(root)

    @classmethod
    @cache
    def _by_kind(cls) -> dict[str, Callable[[Any, Node], Values | None]]:
        named = {name[3:]: getattr(cls, name) for name in dir(cls) if name.startswith("on_")}
        kinds = ((cls.NAMES, cls.name), (cls.SAME, cls.same), (cls.LITERALS, cls.literal))
        return {kind: handler for listed, handler in kinds for kind in listed.split()} | named

    @property
    def scope(self) -> Scope:
        return self.scopes[self.at]

    def read(self, node: Node | None) -> Values:
        if node is None:
            return ()
        if handler := self._handlers.get(node.type):
            return handler(self, node) or ANYTHING
        self.read_all(node)
        return ANYTHING

    def read_all(self, node: Node) -> list[str]:
        return [value for child in node.named_children for value in self.read(child)]

    def field(self, node: Node, name: str) -> Values:
        return self.read(node.child_by_field_name(name))

    def name(self, node: Node) -> Values:
        return (text(node),)

    def same(self, node: Node) -> Values:
        children = [self.read(child) for child in node.named_children if not child.is_extra]
        return children[0] if children else ()

    def literal(self, node: Node) -> Values:
        self.read_all(node)
        return BUILT_IN

    def container(self, node: Node) -> Values:
        return then([value for value in self.read_all(node) if value != "!"], "{}") or BUILT_IN

    def use(self, action: int, values: Values, node: Node | None = None, **more: Any) -> None:
        """Of equal uses in one scope, only the first is kept."""
        if node:
            self.line = node.start_point.row + 1
        for value in values:
            name = last_name(value)
            if not name and (found := re.match(r"#(\d+)", value)):
                name = self.scopes[int(found[1])].name
            if name:
                key = (action, self.at, value, *more.values())
                if key not in (known := self.uses[facts.LOADED * (action == facts.LOAD) + name]):
                    known[key] = Use(action, self.at, max(self.line, self.scope.line), value, **more)

    def member(self, holders: Values, name: Node | None) -> list[str]:
        return then(holders or ANYTHING, f".{text(name)}")

    def call(self, callees: Values, arguments: Sequence[tuple[str, Values]], node: Node) -> Values:
        """`node` is the callee's last word, whose line is that of the call."""
        given = tuple((slot, value) for slot, values in arguments for value in values if value[0] not in "!?")
        self.line = node.end_point.row + 1
        self.use(facts.CALL, callees, arguments=given)
        for slot, value in given:
            for callee in callees[:2]:
                self.use(facts.PASS, (value,), sink=callee, slot=slot)
        return then(callees, "()")

    def arguments(self, node: Node | None) -> list[tuple[str, Values]]:
        children = [child for child in node.named_children if not child.is_extra] if node else []
        return [(str(position), self.read(child)) for position, child in enumerate(children)]

    def bind(self, name: str, values: Values, where: int | None = None) -> None:
        """By default, in the scope that is being read."""
        scope = self.scope if where is None else self.scopes[where]
        known = scope.binds.setdefault(name, [])
        known += [bound for value in values if (bound := (self.at, value)) not in known][
            : 2 * _ALTERNATIVES - len(known)
        ]
        is_local = scope.kind in (facts.FUNCTION, facts.LAMBDA)
        renamed = [value for value in values if last_name(value) != name and "*" not in value]
        self.use(facts.BIND, renamed, sink=name if is_local else f".{name}")

    def assign(self, name: str, values: Values) -> None:
        """To the variable where it was declared."""
        at = self.at
        while at >= 0 and name not in self.scopes[at].binds:
            at = self.scopes[at].parent
        self.bind(name, values, max(at, 0))

    def declare(self, name: str, types: Values, values: Values, where: int | None = None) -> None:
        """Beside a declared type, the value only adds guesses."""
        is_typed = bool(types) and "?" not in types
        self.bind(name, [*types, *then(values, "~")] if is_typed else values or types, where)

    def parameter(self, name: str, types: Values) -> None:
        self.scope.parameters.append(name)
        self.scope.binds[name] = [(self.at, value) for value in then(types or ANYTHING, f"|{self.at}:{name}")]

    def returns(self, values: Values) -> None:
        known = self.scope.returns
        is_declared = bool(known) and known[0].endswith(("*", "* {}", "!"))
        new = [value for value in values if value not in ("!", *(ANYTHING if is_declared else ()))]
        known += (then(new, "~") if is_declared else new)[: _ALTERNATIVES - len(known)]
        self.use(facts.RETURN, new)

    def imports(self, node: Node, value: str, name: str = "") -> None:
        """The name `*` imports all of the module's names."""
        self.line = node.start_point.row + 1
        spec, *steps = value.split()
        for word in {*re.findall(r"[^@./]+", spec)[-2:], *(step[1:] for step in steps)} or {""}:
            self.uses[f"@{word}"][value] = Use(facts.IMPORT, self.at, self.line, value)
        if spec.strip("@./") == "":
            self.uses["@"][value] = Use(facts.IMPORT, self.at, self.line, value)
        if name == "*":
            self.scope.stars.append(value)
        elif name:
            self.bind(name, (value,))

    @contextmanager
    def opening(self, kind: str, name: str, node: Node, *, binds: bool = True) -> Iterator[Scope]:
        """Reads what follows as a new scope. One without a name is a lambda."""
        outer, body = self.at, node.child_by_field_name("body")
        named = node.child_by_field_name("name") or node
        scope = Scope(
            name or "<lambda>",
            kind if name else facts.LAMBDA,
            outer,
            named.start_point.row + 1,
            node.end_point.row + 1,
        )
        if name:
            head = (node.text or b"")[: (body or node).start_byte - node.start_byte or None]
            scope.signature = shorten(" ".join(head[:2000].decode(errors="ignore").split()), _SIGNATURE_CHARS)
            if binds:
                self.scope.binds.setdefault(name, []).append((outer, f"#{len(self.scopes)}"))
        self.scopes.append(scope)
        self.at = len(self.scopes) - 1
        yield scope
        self.at = outer

    def extends(self, bases: Values) -> None:
        self.scope.bases += bases
        for base in bases:
            self.uses[facts.BASE + last_name(base)][self.at] = Use(
                facts.EXTEND, self.at, self.scope.line, base
            )

    def enclosing_class(self) -> int | None:
        at = self.at
        while at > 0 and self.scopes[at].kind != facts.CLASS:
            at = self.scopes[at].parent
        return at or None
