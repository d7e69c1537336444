"""JavaScript and TypeScript, with JSX."""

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

_FUNCTIONS = ("arrow_function", "function_expression", "generator_function", "class")
_CONTAINERS = ("Array", "ReadonlyArray", "Set", "Map", "Record", "Iterable")
_WRAPPERS = re.compile(
    r"(?:\w+\.)?(?:memo|memoize|forwardRef|useCallback|observer|debounce|throttle|once|cache)"
)


def _is_name(name: str) -> bool:
    return name.replace("$", "_").isidentifier()


class JavaScript(Reader):
    NAMES = "identifier this shorthand_property_identifier type_identifier"
    SAME = (
        "parenthesized_expression await_expression non_null_expression satisfies_expression jsx_expression "
        "instantiation_expression"
    )
    LITERALS = "string template_string number true false null undefined regex comment"

    on_array = Reader.container

    def on_super(self, node: Node) -> Values:
        return ("^",)

    def on_member_expression(self, node: Node) -> Values:
        self.use(facts.LOAD, values := self._member(node), node.child_by_field_name("property"))
        return values

    def _member(self, node: Node) -> Values:
        return self.member(self.field(node, "object"), node.child_by_field_name("property"))

    def on_subscript_expression(self, node: Node) -> Values:
        return then(self.same(node), "[]")

    def on_ternary_expression(self, node: Node) -> Values:
        self.field(node, "condition")
        return [*self.field(node, "consequence"), *self.field(node, "alternative")]

    def on_binary_expression(self, node: Node) -> Values:
        values = self.read_all(node)
        return values if text(node.child_by_field_name("operator")) in ("||", "??") else ANYTHING

    def on_as_expression(self, node: Node) -> Values:
        values, types = self.read(node.named_children[0]), self._type(node.named_children[-1])
        if "?" in types or node.named_child_count < 2:
            return values
        # The type of a function says nothing of which function it is.
        return [*types, *then(values, "~")]

    def on_type_assertion(self, node: Node) -> Values:
        return self.read(node.named_children[-1])

    def on_call_expression(self, node: Node) -> Values:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor") or node
        listed = node.child_by_field_name("arguments")
        if (
            callee.text in (b"require", b"import")
            and listed
            and [child.type for child in listed.named_children] == ["string"]
        ):
            self.imports(node, source := module(text(listed.named_children[0])))
            return (source,)
        if (method := text(callee.child_by_field_name("property"))) in ("bind", "call", "apply"):
            function = self.field(callee, "object")
            # The object may just as well have a method of that name.
            results = self.call(
                self.member(function, callee.child_by_field_name("property")), self.arguments(listed), callee
            )
            return function if method == "bind" else [*results, *self.call(function, (), callee)]
        if callee.type == "super":
            callees: Values = ("^ .constructor",)
        else:
            callees = self._member(callee) if callee.type == "member_expression" else self.read(callee)
        return self.call(callees, self.arguments(listed), callee)

    on_new_expression = on_call_expression

    def on_jsx_opening_element(self, node: Node) -> None:
        name = node.child_by_field_name("name")
        given = [("", self.read_all(child)) for child in node.children_by_field_name("attribute")]
        if name:
            self.call(ANYTHING if text(name).islower() else self.read(name), given, name)

    on_jsx_self_closing_element = on_jsx_opening_element

    def _named(self, node: Node | None, name: str) -> Values:
        """A function or a class takes the name that it is assigned to."""
        if node and node.type in _FUNCTIONS:
            return (self.on_class if node.type == "class" else self.on_arrow_function)(node, name)
        if node and name and (wrapped := self._wrapped(node, name)):
            return wrapped
        return self.on_object(node, name) if node and node.type == "object" else self.read(node)

    def _wrapped(self, node: Node, name: str) -> Values:
        """So does a function inside a wrapper, as in `const Row = memo(() => …)`."""
        callee, listed = node.child_by_field_name("function"), node.child_by_field_name("arguments")
        if not (callee and listed and listed.named_children and _WRAPPERS.fullmatch(text(callee))):
            return ()
        inner, *others = listed.named_children
        function = self._named(inner, name)
        self.call(self.read(callee), [("", self.read(other)) for other in others], callee)
        return function

    def on_object(self, node: Node, name: str = "") -> Values:
        """A named object that holds functions is read as a class."""
        members = [(child, child.child_by_field_name("value") or child) for child in node.named_children]
        kinds = {value.type for _, value in members} - {"comment"}
        has_functions = not kinds.isdisjoint((*_FUNCTIONS, "method_definition"))
        is_namespace = not self.at and kinds and kinds <= {"identifier", "shorthand_property_identifier"}
        if not (name and (has_functions or is_namespace)):
            for child, value in members:
                values, key = self.read(value), child.child_by_field_name("key")
                if key and key.type == "property_identifier":
                    self.use(facts.BIND, values, key, sink=f".{text(key)}")
                else:
                    self.read(key)
            return ANYTHING
        with self.opening(facts.CLASS, name, node, binds=False) as scope:
            scope.signature = f"{name} = {{…}}"
            self._members(node)
            return (f"#{self.at}",)

    def _members(self, node: Node) -> None:
        for child in node.named_children:
            if child.type in ("pair", "shorthand_property_identifier"):
                key = text(child.child_by_field_name("key") or child).strip("\"'")
                values = self._named(child.child_by_field_name("value") or child, key)
                if values != (key,) or self.at:
                    self.bind(key, values)
            else:
                self.read(child)

    def on_variable_declarator(self, node: Node) -> None:
        target = node.child_by_field_name("name") or node.child_by_field_name("property")
        values = self._named(
            node.child_by_field_name("value"), text(target) if target and not target.child_count else ""
        )
        self._store(target, values, self._type(node.child_by_field_name("type")))

    on_public_field_definition = on_field_definition = on_property_signature = on_variable_declarator

    def _store(self, target: Node | None, values: Values, types: Values = ()) -> None:
        if target is None:
            return
        if not target.child_count:
            self.declare(text(target), types, values)
            # A module that is called is its default export.
            modules = [value for value in values if value[0] == "@" and " " not in value]
            self.use(facts.BIND, then(modules, ".default"), sink=text(target))
        elif target.type == "object_pattern":
            for child in target.named_children:
                key = child.child_by_field_name("key") or child.child_by_field_name("left") or child
                held = self.member([*types, *values], key) if not key.child_count else ANYTHING
                self._store(child.child_by_field_name("value") or key, held)
        else:
            for child in target.named_children[: 1 if target.type == "assignment_pattern" else None]:
                self._store(child, ANYTHING)

    def on_assignment_expression(self, node: Node) -> Values:
        left, right = node.children[0], node.children[-1]
        holder, _, name = text(left).rpartition(".")
        if text(left) == "module.exports":
            if right.type == "object":
                self._members(right)
            else:
                self.bind(
                    "default", self._named(right, text(right.child_by_field_name("name")) or "default"), 0
                )
            return ANYTHING
        values = self._named(right, name if _is_name(name) else "")
        if left.type == "identifier":
            self.assign(name, values)
        elif holder in ("exports", "module.exports"):
            self.bind(name, [value for value in values if value != name], 0)
        elif holder == "this" and (owner := self.enclosing_class()):
            self.bind(name, values, owner)
        elif right.type in _FUNCTIONS and _is_name(owner_name := holder.removesuffix(".prototype")):
            (scope := self.scopes[int(values[0][1:])]).owner = owner_name
            scope.binds["this"] = [(self.at, f"{owner_name} *")]
        else:
            self.read(left)
        return values

    def on_for_in_statement(self, node: Node) -> None:
        self._store(node.child_by_field_name("left"), then(self.field(node, "right"), "[]"))
        self.field(node, "body")

    def on_return_statement(self, node: Node) -> None:
        self.returns(self.read_all(node))

    def on_function_declaration(self, node: Node) -> Values:
        return self.on_arrow_function(node, text(node.child_by_field_name("name")), binds=True)

    on_generator_function_declaration = on_method_definition = on_function_declaration
    on_method_signature = on_abstract_method_signature = on_function_declaration

    def on_arrow_function(self, node: Node, name: str = "", *, binds: bool = False) -> Values:
        holder = self.at if self.scope.kind == facts.CLASS else None
        listed, body = node.child_by_field_name("parameters"), node.child_by_field_name("body")
        own_name = text(node.child_by_field_name("name"))
        with self.opening(facts.FUNCTION, name or own_name, node, binds=binds) as scope:
            scope.is_property = any(child.type in ("get", "set") for child in node.children[:3])
            if name and not (own_name or binds):
                scope.signature = f"{name} = {scope.signature}"
            if own_name and not binds:
                self.bind(own_name, (f"#{self.at}",))
            if holder or node.type != "arrow_function":
                self.bind("this", (f"#{holder} *" if holder else "?",))
            for child in listed.named_children if listed else node.children_by_field_name("parameter"):
                self._parameter(child, holder)
            scope.returns += (
                value for value in self._type(node.child_by_field_name("return_type")) if value != "?"
            )
            values = self.read(body)
            if body and body.type != "statement_block":
                self.returns(values)
            return (f"#{self.at}",)

    on_function_expression = on_generator_function = on_arrow_function

    def _parameter(self, node: Node, holder: int | None) -> None:
        pattern = node.child_by_field_name("pattern") or node.child_by_field_name("left") or node
        types = self._type(node.child_by_field_name("type"))
        default = self.read(node.child_by_field_name("value") or node.child_by_field_name("right"))
        if pattern.type == "identifier":
            self.parameter(text(pattern), types)
            self.bind(text(pattern), then([value for value in default if value[0] not in "!?"], "~"))
            if holder and any(
                child.type in ("accessibility_modifier", "readonly") for child in node.children
            ):
                self.bind(text(pattern), (text(pattern),), holder)
        elif not node.is_extra:
            self.scope.parameters.append("")
            self._store(pattern, (), types)

    def on_class_declaration(self, node: Node) -> Values:
        return self.on_class(node, binds=True)

    on_abstract_class_declaration = on_interface_declaration = on_class_declaration

    def on_class(self, node: Node, name: str = "", *, binds: bool = False) -> Values:
        bases = list[str]()
        for child in node.named_children:
            if child.type in ("class_heritage", "extends_type_clause"):
                for clause in child.named_children:
                    for base in clause.named_children if clause.type.endswith("_clause") else [clause]:
                        bases += (
                            self.read(base.child_by_field_name("name") or base)
                            if base.type != "type_arguments"
                            else ()
                        )
            elif child.type == "decorator":
                self.read(child)
        name = text(node.child_by_field_name("name")) or name or "class"
        with self.opening(facts.CLASS, name, node, binds=binds) as scope:
            scope.is_abstract = node.type == "interface_declaration"
            self.extends(bases)
            self.bind("this", (f"#{self.at} *",))
            self.field(node, "body")
            return (f"#{self.at}",)

    def on_type_alias_declaration(self, node: Node) -> None:
        with self.opening(facts.CLASS, name := text(node.child_by_field_name("name")), node) as scope:
            scope.is_abstract, scope.signature = True, f"{node.type.partition('_')[0]} {name}"

    on_enum_declaration = on_type_alias_declaration

    def on_internal_module(self, node: Node) -> None:
        with self.opening(facts.MODULE, text(node.child_by_field_name("name")), node):
            self.field(node, "body")

    def on_import_alias(self, node: Node) -> None:
        alias, named = node.named_children[:2]
        self.bind(text(alias), (text(named).replace(".", " ."),))

    def on_import_statement(self, node: Node) -> None:
        if required := next(
            (each for each in node.named_children if each.type == "import_require_clause"), None
        ):
            self.imports(node, source := module(text(required.child_by_field_name("source"))))
            self._store(required.named_children[0], (source,))
            return
        self.imports(node, source := module(text(node.child_by_field_name("source"))))
        for clause in node.named_children:
            for child in clause.named_children if clause.type == "import_clause" else ():
                if child.type == "identifier":
                    self.bind(text(child), (f"{source} .default",))
                elif child.type == "namespace_import":
                    self.bind(text(child.named_children[0]), (source,))
                else:
                    self._specifiers(child, f"{source} .")

    def _specifiers(self, node: Node, source: str) -> None:
        for child in node.named_children:
            name, alias = (text(child.child_by_field_name(field)) for field in ("name", "alias"))
            if _is_name(name) and (source or alias):
                if source:
                    self.imports(child, source + name, alias or name)
                else:
                    self.bind(alias, (name,))

    def on_export_statement(self, node: Node) -> None:
        source = module(text(named)) if (named := node.child_by_field_name("source")) else ""
        if source:
            self.imports(node, source, "*" if node.children[1].type == "*" else "")
        for child in node.named_children:
            if child.type == "export_clause":
                self._specifiers(child, source and f"{source} .")
            elif child.type == "namespace_export":
                self.bind(text(child.named_children[0]), (source,))
            elif any(word.type in ("default", "=") for word in node.children) and child.type != "decorator":
                self.bind("default", self._named(child, "default"))
            else:
                self.read(child)

    def _type(self, node: Node | None) -> Values:
        if node is None:
            return ()
        kind, children = node.type, node.named_children
        if kind in ("type_annotation", "union_type", "parenthesized_type", "readonly_type"):
            return [value for child in children for value in self._type(child)]
        if kind == "array_type":
            return then(self._type(children[0]), "{}")
        if kind == "generic_type":
            name, inner = text(children[0]), children[-1].named_children
            if inner and name in ("Promise", "Readonly", *_CONTAINERS):
                return then(self._type(inner[-1]), "{}") if name in _CONTAINERS else self._type(inner[0])
            return self._type(children[0])
        if kind in ("type_identifier", "nested_type_identifier"):
            return (f"{text(node).replace('.', ' .')} *",)
        return (
            BUILT_IN
            if kind in ("literal_type", "predefined_type") and text(node) not in ("any", "unknown")
            else ANYTHING
        )
