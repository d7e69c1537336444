"""Rust. A macro's arguments are only tokens, so the calls among them are found by their shape."""

from itertools import pairwise

from tree_sitter import Node

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.languages.reader import ANYTHING, BUILT_IN, Reader, Values, text, then

_WRAPPERS = ("Box", "Rc", "Arc", "Option", "Result", "Pin", "Cow", "Mutex", "RwLock", "RefCell")
_CONTAINERS = ("Vec", "VecDeque", "HashMap", "BTreeMap", "HashSet", "BTreeSet")
# They give what the wrapper holds, and wrappers are seen through.
_UNWRAPPING = (
    "unwrap",
    "expect",
    "clone",
    "as_ref",
    "as_mut",
    "borrow",
    "borrow_mut",
    "lock",
    "iter",
    "iter_mut",
    "into_iter",
)


class Rust(Reader):
    NAMES = "identifier type_identifier"
    SAME = (
        "parenthesized_expression try_expression await_expression unary_expression"
        " generic_function generic_type"
    )
    LITERALS = "string_literal raw_string_literal integer_literal float_literal boolean_literal line_comment"
    # The type whose `impl` block is being read.
    _owner = ""

    def on_attribute_item(self, node: Node) -> None:
        """An attribute calls nothing."""

    def on_self(self, node: Node) -> Values:
        is_path = node.parent is not None and node.parent.type.startswith(("scoped_", "use_"))
        return (self._module(0),) if is_path else ("self",)

    def on_crate(self, node: Node) -> Values:
        return ("@crate",)

    def on_super(self, node: Node) -> Values:
        return (self._module(1),)

    def _module(self, up: int) -> str:
        at, inline = self.at, []
        while at >= 0:
            inline += [at] * (self.scopes[at].kind == facts.MODULE)
            at = self.scopes[at].parent
        return f"#{inline[up]}" if up < len(inline) else "@super"

    def on_scoped_identifier(self, node: Node) -> Values:
        path, name = self.field(node, "path"), node.child_by_field_name("name")
        return then(path, f".{text(name)}") if path else self.read(name)

    on_scoped_type_identifier = on_scoped_identifier

    def on_reference_expression(self, node: Node) -> Values:
        return self.field(node, "value")

    def on_field_expression(self, node: Node) -> Values:
        return self.member(self.field(node, "value"), node.child_by_field_name("field"))

    def on_index_expression(self, node: Node) -> Values:
        return then(self.same(node), "[]")

    def on_struct_expression(self, node: Node) -> Values:
        self.field(node, "body")
        return then(self.field(node, "name"), "*")

    def on_call_expression(self, node: Node) -> Values:
        callees = self.read(node.children[0])
        arguments = self.arguments(node.child_by_field_name("arguments"))
        holder, _, name = callees[0].rpartition(" .")
        if arguments and (callees[0] in ("Some", "Ok") or (holder in _WRAPPERS and name == "new")):
            return arguments[0][1]
        called = self.call(callees, arguments, node.children[0])
        return (
            [callee.rpartition(" .")[0] for callee in callees] if holder and name in _UNWRAPPING else called
        )

    def on_token_tree(self, node: Node) -> None:
        value = ""
        for before, token in pairwise([node, *node.children]):
            if token.type in ("identifier", "self"):
                value = f"{value or '?'} .{text(token)}" if before.type in (".", "::") else text(token)
            elif token.type == "token_tree":
                self.on_token_tree(token)
                is_call = value and before.type == "identifier" and text(token).startswith("(")
                value = self.call((value,), [], before)[0] if is_call else ""
            elif token.type not in (".", "::"):
                value = ""

    def on_let_declaration(self, node: Node) -> None:
        values = self.field(node, "value")
        if node.type == "for_expression":
            values = then(values, "[]")
        self._store(node.child_by_field_name("pattern"), values, self._type(node.child_by_field_name("type")))
        self.field(node, "body")
        self.field(node, "alternative")

    on_let_condition = on_for_expression = on_let_declaration

    def on_match_pattern(self, node: Node) -> None:
        self._store(next(iter(node.named_children), None), ANYTHING)
        self.field(node, "condition")

    def _store(self, pattern: Node | None, values: Values, types: Values = ()) -> None:
        if pattern is None or pattern.type == "scoped_identifier":
            return
        if pattern.type in ("identifier", "shorthand_field_identifier") and not text(pattern)[:1].isupper():
            self.declare(text(pattern), types, values)
        is_unwrapped = text(pattern.child_by_field_name("type")) in ("Some", "Ok")
        for child in pattern.named_children:
            self._store(child, values if is_unwrapped else ANYTHING)

    def on_use_declaration(self, node: Node) -> None:
        self._use(node.child_by_field_name("argument"), "")

    def _use(self, node: Node | None, start: str) -> None:
        def joined(path: Node | None) -> str:
            if not (start and path):
                return start or "".join(self.read(path)[:1])
            return (
                start
                if path.type == "self"
                else f"{start} .{' .'.join(text(path).replace('::', ' ').split())}"
            )

        if node is None or node.is_extra:
            return
        if node.type == "scoped_use_list":
            self._use(node.child_by_field_name("list"), joined(node.child_by_field_name("path")))
        elif node.type == "use_list":
            for child in node.named_children:
                self._use(child, start)
        elif node.type == "use_wildcard":
            self.imports(node, joined(next(iter(node.named_children), None)) or "?", "*")
        elif value := joined(node.child_by_field_name("path") if node.type == "use_as_clause" else node):
            self.imports(node, value, text(node.child_by_field_name("alias")) or facts.last_name(value))

    def on_mod_item(self, node: Node) -> None:
        name = text(node.child_by_field_name("name"))
        if body := node.child_by_field_name("body"):
            with self.opening(facts.MODULE, name, node):
                self.read(body)
        else:
            self.imports(node, f"@./{name}", name)

    def on_struct_item(self, node: Node) -> None:
        with self.opening(facts.CLASS, text(node.child_by_field_name("name")), node) as scope:
            scope.is_abstract = node.type == "trait_item"
            self.field(node, "body")

    on_enum_item = on_trait_item = on_union_item = on_struct_item

    def on_field_declaration(self, node: Node) -> None:
        self.bind(text(node.child_by_field_name("name")), self._type(node.child_by_field_name("type")))

    def on_impl_item(self, node: Node) -> None:
        outer, self._owner = self._owner, "".join(self.field(node, "type")[:1])
        self.field(node, "body")
        self._owner = outer

    def on_function_item(self, node: Node) -> Values:
        name, outer = text(node.child_by_field_name("name")), self._owner
        holder, self._owner = outer or (f"#{self.at}" if self.scope.kind == facts.CLASS else ""), ""
        with self.opening(facts.FUNCTION, name, node, binds=not outer) as scope:
            scope.owner, listed = outer, node.child_by_field_name("parameters")
            if holder:
                scope.binds |= {"Self": [(scope.parent, holder)], "self": [(scope.parent, f"{holder} *")]}
            for child in listed.named_children if listed else ():
                pattern = child.child_by_field_name("pattern") or child
                if pattern.type == "identifier":
                    self.parameter(text(pattern), self._type(child.child_by_field_name("type")))
                elif child.type != "self_parameter":
                    self._store(pattern, ANYTHING)
            scope.returns += self._type(node.child_by_field_name("return_type"))
            self.field(node, "body")
            self._owner = outer
            return (f"#{self.at}",)

    on_function_signature_item = on_closure_expression = on_function_item

    def _type(self, node: Node | None) -> Values:
        if node is None:
            return ()
        if node.type in ("type_identifier", "scoped_type_identifier"):
            return BUILT_IN if text(node) == "String" else then(self.read(node), "*")
        if node.type in ("reference_type", "dynamic_type", "abstract_type"):
            return self._type(node.named_children[-1])
        if node.type == "array_type":
            return then(self._type(node.named_children[0]), "{}")
        if node.type == "generic_type":
            name = text(node.children[0]).rpartition(":")[2]
            inner = [child for child in node.children[-1].named_children if child.type != "lifetime"]
            if inner and name in (*_WRAPPERS, *_CONTAINERS):
                return self._type(inner[0]) if name in _WRAPPERS else then(self._type(inner[-1]), "{}")
            return self._type(node.children[0])
        return BUILT_IN if node.type == "primitive_type" else ANYTHING
