"""Java. Overloads share a name, and so are one symbol."""

import re

from tree_sitter import Node

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.languages.reader import ANYTHING, BUILT_IN, Reader, Values, text, then

_CONTAINERS = re.compile(r"\w*(List|Set|Map|Queue|Deque)|Collection|Iterable|Optional")
# A package, and what follows from the first class on.
_QUALIFIED = re.compile(r"(.*?)((?:\.[A-Z].*)?)")


class Java(Reader):
    NAMES = "identifier this"
    LITERALS = "string_literal decimal_integer_literal null_literal true false line_comment block_comment"

    def on_program(self, node: Node) -> None:
        self.scope.stars.append("@.")
        self.read_all(node)

    def on_package_declaration(self, node: Node) -> None:
        self.scope.stars.append(f"@{text(node.named_children[-1])}")

    def on_import_declaration(self, node: Node) -> None:
        path = "".join(text(node.named_children[0]).split())
        if found := _QUALIFIED.fullmatch(path):
            name = "*" if node.named_children[-1].type == "asterisk" else path.rpartition(".")[2]
            self.imports(node, f"@{found[1]}{found[2].replace('.', ' .')}", name)

    def on_super(self, node: Node) -> Values:
        return ("^",)

    def on_field_access(self, node: Node) -> Values:
        return self.member(self.field(node, "object"), node.child_by_field_name("field"))

    def on_array_access(self, node: Node) -> Values:
        return then(self.same(node), "[]")

    def on_cast_expression(self, node: Node) -> Values:
        self.field(node, "value")
        return self._type(node.child_by_field_name("type"))

    def on_method_invocation(self, node: Node) -> Values:
        holders, name = self.field(node, "object"), node.child_by_field_name("name")
        # A variable may have a method's name, so a plain name is looked up among members only.
        callees = self.member(holders, name) if holders else (f"% .{text(name)}",)
        return self.call(callees, self.arguments(node.child_by_field_name("arguments")), name or node)

    def on_method_reference(self, node: Node) -> Values:
        holders, name = self.read(node.children[0]), node.children[-1]
        self.call(then(holders if name.type == "new" else self.member(holders, name), "~"), [], node)
        return ANYTHING

    def on_explicit_constructor_invocation(self, node: Node) -> None:
        callees = then(self.field(node, "constructor"), ".constructor")
        self.call(callees, self.arguments(node.child_by_field_name("arguments")), node.children[0])

    def on_object_creation_expression(self, node: Node) -> Values:
        named = node.child_by_field_name("type")
        self.call(
            classes := self._classes(named),
            self.arguments(node.child_by_field_name("arguments")),
            named or node,
        )
        if node.children[-1].type == "class_body":
            with self.opening(
                facts.CLASS, f"new {facts.last_name(''.join(classes[:1]))}", node, binds=False
            ) as scope:
                scope.signature = scope.name
                self._body(classes, node.children[-1])
        return then(classes, "()")

    def on_local_variable_declaration(self, node: Node) -> None:
        declared = node.child_by_field_name("type")
        types = () if text(declared) == "var" else self._type(declared)
        for child in node.children_by_field_name("declarator") or [node]:
            values = self.field(child, "value")
            values = then(values, "[]") if node.type == "enhanced_for_statement" else values
            self.bind(text(child.child_by_field_name("name")), types or values)
        self.field(node, "body")

    on_field_declaration = on_enhanced_for_statement = on_resource = on_local_variable_declaration
    on_constant_declaration = on_catch_formal_parameter = on_local_variable_declaration

    def on_formal_parameter(self, node: Node) -> None:
        self.parameter(text(node.child_by_field_name("name")), self._type(node.child_by_field_name("type")))

    def on_method_declaration(self, node: Node) -> Values:
        is_constructor = node.type != "method_declaration" and node.type != "lambda_expression"
        outer = self.at
        with self.opening(
            facts.FUNCTION, text(node.child_by_field_name("name")), node, binds=not is_constructor
        ) as scope:
            if is_constructor:
                self.scopes[outer].binds.setdefault("constructor", []).append((outer, f"#{self.at}"))
            for name in (
                self.read_all(listed) or self.read(listed)
                if (listed := node.child_by_field_name("parameters"))
                else ()
            ):
                if name.isidentifier():
                    self.parameter(name, ())
            scope.returns += self._type(node.child_by_field_name("type"))
            self.field(node, "body")
            return (f"#{self.at}",)

    on_constructor_declaration = on_compact_constructor_declaration = on_lambda_expression = (
        on_method_declaration
    )

    def on_class_declaration(self, node: Node) -> None:
        clauses = [
            child
            for child in node.named_children
            if child.type in ("superclass", "super_interfaces", "extends_interfaces")
        ]
        listed = [child for clause in clauses for child in clause.named_children]
        types = [
            one
            for child in listed
            for one in (child.named_children if child.type == "type_list" else [child])
        ]
        with self.opening(facts.CLASS, text(node.child_by_field_name("name")), node):
            self.field(node, "parameters")
            self._body(
                [value for one in types for value in self._classes(one)], node.child_by_field_name("body")
            )

    on_interface_declaration = on_enum_declaration = on_record_declaration = on_class_declaration

    def _body(self, bases: Values, body: Node | None) -> None:
        self.extends(bases)
        self.bind("this", (f"#{self.at} *",))
        self.read(body)

    def _classes(self, node: Node | None) -> Values:
        name = text(node).partition("<")[0].strip()
        return (name.replace(".", " ."),) if re.fullmatch(r"[\w.$]+", name) else ANYTHING

    def _type(self, node: Node | None) -> Values:
        if node is None:
            return ()
        if node.type == "array_type":
            return then(self._type(node.named_children[0]), "{}")
        if node.type == "generic_type" and _CONTAINERS.fullmatch(text(node.children[0])):
            return then(self._type(next(reversed(node.children[-1].named_children), None)) or ANYTHING, "{}")
        is_class = node.type in ("type_identifier", "scoped_type_identifier", "generic_type", "wildcard")
        return then(self._classes(node), "*") if is_class and text(node) != "String" else BUILT_IN
