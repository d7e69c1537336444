"""Python."""

import re

from tree_sitter import Node

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.languages.reader import (
    ANYTHING,
    BUILT_IN,
    Reader,
    Values,
    module,
    text,
    then,
)

_OPERATORS = {
    "+": "add radd",
    "-": "sub rsub",
    "*": "mul rmul",
    "/": "truediv rtruediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "@": "matmul",
    "|": "or ror",
    "&": "and rand",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
    "==": "eq",
    "!=": "ne eq",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
}
_ITERATION = "iter next"
_BUILTINS = {
    **{name: name for name in "len repr hash iter next int float abs bytes format reversed".split()},
    "str": "str repr",
    "print": "str",
    "bool": "bool len",
    "getattr": "getattr",
    "hasattr": "getattr",
    **dict.fromkeys("list tuple set frozenset dict enumerate zip any all sum".split(), _ITERATION),
    **dict.fromkeys(("sorted", "min", "max"), f"{_ITERATION} lt"),
}
_COPIES = {"list", "tuple", "set", "frozenset", "sorted", "reversed", "iter"}
_PLAIN_TYPES = {"str", "int", "float", "bool", "bytes", "None", "list", "dict", "set", "tuple", "Literal"}
_WRAPPERS = {"optional", "union", "annotated", "final", "classvar", "awaitable"}
_CONTAINERS = re.compile(
    "list|tuple|(frozen)?set|deque|(default|ordered)?dict|(mutable)?(mapping|sequence)|collection|(async)?(iter.*|generator)"
)
_STUB = re.compile(rb"\.\.\.|raise NotImplementedError")


class Python(Reader):
    SAME = "parenthesized_expression await expression_statement"
    LITERALS = "string concatenated_string integer float true false none comment"

    on_list = on_tuple = on_set = on_expression_list = on_dictionary = Reader.container

    def implied(self, names: str, values: Values, node: Node) -> None:
        """The special methods that Python may call here."""
        for name in names.split():
            self.use(facts.IMPLIED, then([value for value in values if value != "!"], f".__{name}__"), node)

    def on_attribute(self, node: Node) -> Values:
        values = self._member(node)
        self.use(facts.LOAD, values, node.child_by_field_name("attribute"))
        return values

    def _member(self, node: Node) -> Values:
        return self.member(self.field(node, "object"), node.child_by_field_name("attribute"))

    def on_call(self, node: Node) -> Values:
        callee, listed = node.children[0], node.children[-1]
        callees = self._member(callee) if callee.type == "attribute" else self.read(callee)
        arguments = (
            [("0", self.read(listed))] if listed.type == "generator_expression" else self._arguments(listed)
        )
        name, first = callees[0], arguments[0][1] if arguments else ()
        if name == "super":
            return ("^",)
        if name == "type" and len(arguments) == 1:
            return then(first, ".__class__")
        self.implied(_BUILTINS.get(name, ""), first, node)
        if name in _COPIES or name == "next":
            self.call(callees, arguments[1:], callee)
            return first if name in _COPIES else then(first, "[]")
        if name in ("isinstance", "issubclass", "len", "str", "repr", "int", "bool", "hasattr"):
            self.call(callees, [], callee)
            return BUILT_IN
        if (
            callee.type == "attribute"
            and name.endswith((".append", ".add", ".insert", ".setdefault"))
            and arguments
        ):
            self._store(callee.children[0], then(arguments[-1][1], "{}"), adds=True)
        called = self.call(callees, arguments, callee)
        if name.endswith("wraps ()") or (
            facts.last_name(name) in ("partial", "update_wrapper") and name[-1] != ")"
        ):
            return first
        if facts.last_name(name) == "cast" and len(arguments) == 2:
            return [*self._type(listed.named_children[0]), *then(arguments[1][1], "~")]
        return called

    def _arguments(self, node: Node) -> list[tuple[str, Values]]:
        return [
            (text(child.children[0]), self.field(child, "value"))
            if child.type == "keyword_argument"
            else (str(position), self.read(child))
            for position, child in enumerate(child for child in node.named_children if not child.is_extra)
        ]

    def on_subscript(self, node: Node, special: str = "getitem") -> Values:
        values, *_ = map(self.read, node.named_children)
        self.implied(special, values, node)
        return then(values, "[]")

    def on_pair(self, node: Node) -> Values:
        self.field(node, "key")
        return self.field(node, "value")

    def on_binary_operator(self, node: Node) -> Values:
        values = [self.read(child) for child in node.named_children]
        for operator in (child.type for child in node.children if not child.is_named):
            if operator in ("in", "not in"):
                self.implied(f"contains {_ITERATION}", values[-1], node)
            for name in _OPERATORS.get(operator, "").split():
                self.implied(name, values[-1] if name[0] == "r" and name != "rshift" else values[0], node)
        return BUILT_IN if node.type == "comparison_operator" else ANYTHING

    on_comparison_operator = on_binary_operator

    def on_boolean_operator(self, node: Node) -> Values:
        return [*self._test(node.child_by_field_name("left")), *self.field(node, "right")]

    def on_conditional_expression(self, node: Node) -> Values:
        first, condition, *rest = (child for child in node.named_children if not child.is_extra)
        self._test(condition)
        return [value for child in (first, *rest) for value in self.read(child)]

    def on_not_operator(self, node: Node) -> Values:
        self._test(node.child_by_field_name("argument"))
        return BUILT_IN

    def on_if_statement(self, node: Node) -> None:
        self._test(condition := node.child_by_field_name("condition"))
        for child in node.named_children:
            if child != condition:
                self.read(child)

    on_elif_clause = on_while_statement = on_if_statement

    def _test(self, node: Node | None) -> Values:
        values = self.read(node)
        self.implied("bool len" if node and node.type != "call" else "", values, node or self._root)
        return values

    def on_interpolation(self, node: Node) -> None:
        self.implied("repr" if "!r" in text(node) else "str", self.field(node, "expression"), node)

    def on_assignment(self, node: Node) -> Values:
        left, right, declared = (node.child_by_field_name(name) for name in ("left", "right", "type"))
        if (
            left
            and right
            and left.type.endswith(("pattern_list", "_pattern"))
            and right.type in ("expression_list", "tuple")
        ):
            targets, sources = left.named_children, right.named_children
            if len(targets) == len(sources):
                for target, source in zip(targets, sources, strict=True):
                    self._store(target, self.read(source))
                return ANYTHING
        self._store(left, values := self.read(right), self._type(declared))
        return values

    def on_augmented_assignment(self, node: Node) -> None:
        name = _OPERATORS.get(node.children[1].type[:-1], "add").split()[0]
        self.implied(f"i{name} {name}", self.field(node, "left"), node)
        self.field(node, "right")

    def on_named_expression(self, node: Node) -> Values:
        self._store(node.child_by_field_name("name"), values := self.field(node, "value"))
        return values

    def _store(self, target: Node | None, values: Values, types: Values = (), *, adds: bool = False) -> None:
        """With `adds`, the values go into what the target holds already."""
        if target is None:
            return
        self.line = target.start_point.row + 1
        if adds:
            values = then([value for value in values if value[0] not in "!?"], "~")
        if target.type == "identifier":
            if not adds and text(target) not in self._outer_names.get(self.at, ()):
                self.declare(text(target), types, values)
            elif values:
                self.assign(text(target), values)
        elif target.type == "attribute":
            holder, name, owner = text(target.children[0]), text(target.children[-1]), self.enclosing_class()
            if not adds:
                self.on_attribute(target)
            if holder in ("self", "cls") and owner and (values or types):
                self.declare(name, types, values, owner)
        elif target.type == "subscript":
            if not adds:
                self.on_subscript(target, "setitem")
            self._store(target.children[0], then(values, "{}"), adds=True)
        elif target.type in ("as_pattern_target", "list_splat_pattern"):
            self._store(target.named_children[0], values)
        elif not adds:
            for child in target.named_children:
                self._store(child, [*then(values, "[] ~"), "?"])

    def on_module(self, node: Node) -> None:
        self._root, self._outer_names = node, dict[int, set[str]]()
        self.read_all(node)

    def on_global_statement(self, node: Node) -> None:
        self._outer_names.setdefault(self.at, set()).update(map(text, node.named_children))

    on_nonlocal_statement = on_global_statement

    def on_for_statement(self, node: Node) -> None:
        self.implied(
            "aiter anext" if node.children[0].type == "async" else _ITERATION,
            values := self.field(node, "right"),
            node,
        )
        self._store(node.child_by_field_name("left"), then(values, "[]"))
        self.field(node, "body")
        self.field(node, "alternative")

    on_for_in_clause = on_for_statement

    def on_list_comprehension(self, node: Node) -> Values:
        body, *_ = (self.read(child) for child in node.named_children if not child.is_extra)
        return then(body, "{}")

    on_set_comprehension = on_dictionary_comprehension = on_generator_expression = on_list_comprehension

    def on_with_item(self, node: Node) -> None:
        item = node.named_children[0]
        values = self.read(item.children[0] if item.type == "as_pattern" else item)
        self.implied("enter exit aenter aexit", values, node)
        self._store(item.child_by_field_name("alias"), then(values, ".__enter__ ()"))

    def on_as_pattern(self, node: Node) -> None:
        """In an `except` clause."""
        self._store(node.child_by_field_name("alias"), then(self.read(node.children[0]), "*"))

    def on_delete_statement(self, node: Node) -> None:
        for child in node.named_children:
            self.on_subscript(child, "delitem") if child.type == "subscript" else self.read(child)

    def on_raise_statement(self, node: Node) -> None:
        for child in node.named_children:
            if (values := self.read(child)) and child.type != "call":
                self.use(facts.IMPLIED, values, node)

    def on_return_statement(self, node: Node) -> None:
        self.returns(self.read_all(node))

    def on_yield(self, node: Node) -> None:
        values = self.read_all(node)
        self.returns(values if node.child_count > 2 else then(values, "{}"))

    def on_import_statement(self, node: Node) -> None:
        for child in node.children_by_field_name("name"):
            spec = text(child.child_by_field_name("name") or child)
            alias = text(child.child_by_field_name("alias"))
            self.imports(node, module(spec), alias)
            if not alias:
                self.bind(top := spec.partition(".")[0], (module(top),))

    def on_import_from_statement(self, node: Node) -> None:
        source = module(text(node.child_by_field_name("module_name")))
        for child in (names := node.children_by_field_name("name")):
            name = text(child.child_by_field_name("name") or child)
            self.imports(node, f"{source} .{name}", text(child.child_by_field_name("alias")) or name)
        if not names:
            self.imports(node, source, "*")

    def on_decorated_definition(self, node: Node) -> None:
        decorators = [(child, self.same(child)) for child in node.named_children if child.type == "decorator"]
        definition, index = node.named_children[-1], len(self.scopes)
        if definition.type == "function_definition":
            self.on_function_definition(
                definition, [facts.last_name(values[0]) for _, values in decorators if values]
            )
        else:
            self.read(definition)
        for child, values in decorators if index < len(self.scopes) else ():
            wrapper = self.call(values, [("0", (f"#{index}",))], child)
            if not self.scopes[index].is_property:
                self.bind(self.scopes[index].name, then(wrapper, "~"))

    def on_function_definition(self, node: Node, decorators: Values = ()) -> Values:
        name, listed = text(node.child_by_field_name("name")), node.child_by_field_name("parameters")
        parameters = [child for child in listed.named_children if not child.is_extra] if listed else []
        defaults = [self.field(child, "value") for child in parameters]
        holder = (
            f"#{self.at}"
            if name and self.scope.kind == facts.CLASS and "staticmethod" not in decorators
            else ""
        )
        with self.opening(facts.FUNCTION, name, node) as scope:
            body = node.child_by_field_name("body")
            scope.is_property = any(word.endswith(("property", "setter", "deleter")) for word in decorators)
            is_stub = body and body.named_children and _STUB.match(body.named_children[-1].text or b"")
            scope.is_abstract = (
                bool(holder and body and is_stub and body.named_child_count < 3)
                or "abstractmethod" in decorators
            )
            for position, (child, default) in enumerate(zip(parameters, defaults, strict=True)):
                if not (found := re.match(r"(\**)(\w+)", text(child))):
                    continue
                if holder and position == 0 and not found[1]:
                    self.bind(
                        found[2],
                        (f"{holder} {'+' if 'classmethod' in decorators or name == '__new__' else '*'}",),
                    )
                    continue
                types = self._type(child.child_by_field_name("type"))
                self.parameter(found[2], then(types or ANYTHING, "{}") if found[1] else types)
                self.bind(found[2], then([value for value in default if value != "!"], "~"))
            scope.returns += (
                value for value in self._type(node.child_by_field_name("return_type")) if value != "?"
            )
            values = self.read(body)
            if not name:
                self.returns(values)
            return (f"#{self.at}",)

    on_lambda = on_function_definition

    def on_class_definition(self, node: Node) -> None:
        listed = node.child_by_field_name("superclasses")
        given = self._arguments(listed) if listed else []
        bases = [value.removesuffix(" []") for slot, values in given if slot.isdigit() for value in values]
        outer, index = self.at, len(self.scopes)
        with self.opening(facts.CLASS, text(node.child_by_field_name("name")), node) as scope:
            self.extends(bases)
            scope.is_abstract = "Protocol" in map(facts.last_name, bases)
            if metaclass := dict(given).get("metaclass"):
                scope.binds[facts.METACLASS] = [(outer, value) for value in metaclass]
            self.field(node, "body")
        self.implied("init_subclass", bases, node)
        self.implied("metaclass", [f"#{index}"] * bool(given), node)

    def _type(self, node: Node | None) -> Values:
        """The values that an annotation allows."""
        if node is None:
            return ()
        kind, children = node.type, [child for child in node.named_children if not child.is_extra]
        if kind in ("type", "union_type", "binary_operator", "type_parameter", "parenthesized_expression"):
            return [value for child in children for value in self._type(child)]
        if kind in ("generic_type", "subscript"):
            name = text(children[0]).rpartition(".")[2]
            inner = children[1].named_children if kind == "generic_type" else children[1:]
            if name.lower() in _WRAPPERS:
                return [
                    value for child in inner[: None if name == "Union" else 1] for value in self._type(child)
                ]
            if name.lower() == "type":
                return [
                    value[:-1] + "+" if value[-1] == "*" else "?"
                    for child in inner
                    for value in self._type(child)
                ]
            if _CONTAINERS.fullmatch(name.lower()):
                held = (
                    inner[-1:]
                    if name.lower().endswith(("dict", "mapping"))
                    else inner[: None if name.lower() == "tuple" else 1]
                )
                return then(
                    [value for child in held if text(child) != "..." for value in self._type(child)], "{}"
                )
            return self._type(children[0])
        spelled = text(node).strip("\"'").removesuffix(" | None")
        if (name := spelled.rpartition(".")[2]) in _PLAIN_TYPES:
            return BUILT_IN
        if name == "Self" and (owner := self.enclosing_class()):
            return (f"#{owner} *",)
        is_class = re.fullmatch(r"[\w.]+", spelled) and name not in ("Any", "Callable", "object", "type")
        return (f"{spelled.replace('.', ' .')} *",) if is_class else ANYTHING
