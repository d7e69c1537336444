"""Go."""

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

_VERSION = re.compile(r"[/.]v\d+$")


class Go(Reader):
    SAME = "parenthesized_expression unary_expression literal_element slice_expression"
    LITERALS = (
        "interpreted_string_literal raw_string_literal int_literal float_literal nil true false comment"
    )

    def on_package_clause(self, node: Node) -> None:
        self.scope.stars.append("@.")

    def on_import_spec(self, node: Node) -> None:
        source = module(text(node.child_by_field_name("path")))
        name = text(node.child_by_field_name("name")) or re.split("[@/-]", _VERSION.sub("", source))[-1]
        self.imports(node, source, "*" if name == "." else name)

    def on_selector_expression(self, node: Node) -> Values:
        return self.member(self.field(node, "operand"), node.child_by_field_name("field"))

    def on_index_expression(self, node: Node) -> Values:
        return then(self.same(node), "[]")

    def on_type_assertion_expression(self, node: Node) -> Values:
        self.field(node, "operand")
        return self._type(node.child_by_field_name("type"))

    def on_composite_literal(self, node: Node) -> Values:
        self.field(node, "body")
        return self._type(node.child_by_field_name("type"))

    def on_call_expression(self, node: Node) -> Values:
        callee, listed = node.children[0], node.child_by_field_name("arguments")
        if callee.text in (b"new", b"make") and listed and listed.named_children:
            self.read(listed)
            return self._type(listed.named_children[0])
        return self.call(self.read(callee), self.arguments(listed), callee)

    def on_short_var_declaration(self, node: Node) -> None:
        left = node.child_by_field_name("left")
        right = node.child_by_field_name("right") or node.child_by_field_name("value")
        names = left.named_children if left else node.children_by_field_name("name")
        sources = [values for _, values in self.arguments(right)]
        types = self._type(node.child_by_field_name("type"))
        for position, name in enumerate(names):
            values = sources[position] if position < len(sources) else () if types else ANYTHING
            if node.type != "assignment_statement":
                self.declare(text(name), types, values)
            elif name.type == "identifier":  # Its type is that of its declaration.
                self.assign(text(name), then(values, "~"))
            else:
                self.read(name)

    on_var_spec = on_assignment_statement = on_short_var_declaration

    def on_range_clause(self, node: Node) -> None:
        values, left = self.field(node, "right"), node.child_by_field_name("left")
        for position, name in enumerate(left.named_children if left else ()):
            self.bind(text(name), then(values, "[]") if position else ANYTHING)

    def on_type_switch_statement(self, node: Node) -> None:
        self.bind(text(node.child_by_field_name("alias")), ANYTHING)
        self.read_all(node)

    def on_function_declaration(self, node: Node) -> Values:
        receiver, result = node.child_by_field_name("receiver"), node.child_by_field_name("result")
        with self.opening(
            facts.FUNCTION, text(node.child_by_field_name("name")), node, binds=not receiver
        ) as scope:
            for child in receiver.named_children if receiver else ():
                types = self._type(child.child_by_field_name("type"))
                scope.owner = "".join(types[:1]).removesuffix(" *")
                self.bind(text(child.child_by_field_name("name")), types)
            listed = node.child_by_field_name("parameters")
            for child in listed.named_children if listed else ():
                types = self._type(child.child_by_field_name("type"))
                for name in child.children_by_field_name("name"):
                    self.parameter(
                        text(name), then(types, "{}") if child.type.startswith("variadic") else types
                    )
            if result and result.type == "parameter_list":
                self.read_all(result)
                result = (
                    result.named_children[0].child_by_field_name("type") if result.named_children else None
                )
            scope.returns += self._type(result)
            self.field(node, "body")
            return (f"#{self.at}",)

    on_method_declaration = on_func_literal = on_method_elem = on_function_declaration

    def on_type_spec(self, node: Node) -> None:
        with self.opening(facts.CLASS, name := text(node.child_by_field_name("name")), node) as scope:
            shape = node.child_by_field_name("type")
            scope.is_abstract = bool(shape and shape.type == "interface_type")
            scope.signature = f"type {name} {text(shape).partition('{')[0].strip()[:100]}"
            self.read(shape)

    def on_field_declaration(self, node: Node) -> None:
        """One without a name is embedded."""
        types = self._type(node.child_by_field_name("type") or next(iter(node.named_children), None))
        for name in (names := node.children_by_field_name("name")):
            self.bind(text(name), types)
        if not names and self.scope.kind == facts.CLASS and types and types[0].endswith(" *"):
            self.extends([types[0].removesuffix(" *")])
            self.bind(facts.last_name(types[0]), types)

    on_type_elem = on_parameter_declaration = on_field_declaration

    def _type(self, node: Node | None) -> Values:
        if node is None:
            return ()
        if node.type in ("type_identifier", "qualified_type", "identifier"):
            return (
                BUILT_IN
                if text(node) in ("string", "int", "bool")
                else (f"{text(node).replace('.', ' .')} *",)
            )
        if node.type in ("pointer_type", "generic_type", "parenthesized_type"):
            return self._type(node.named_children[0])
        if node.type in ("slice_type", "array_type", "map_type", "channel_type"):
            return then(self._type(node.named_children[-1]), "{}")
        return ANYTHING
