"""From a source file to its facts. The code is only parsed, and never run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

import msgspec
import tree_sitter_go
import tree_sitter_java
import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_rust
import tree_sitter_typescript
from tree_sitter import Language, Node, Parser

from agentmem_retriever.assets.code import facts
from agentmem_retriever.assets.code.facts import Facts, Scope
from agentmem_retriever.assets.code.languages.go import Go
from agentmem_retriever.assets.code.languages.java import Java
from agentmem_retriever.assets.code.languages.javascript import JavaScript
from agentmem_retriever.assets.code.languages.python import Python
from agentmem_retriever.assets.code.languages.reader import Reader
from agentmem_retriever.assets.code.languages.rust import Rust

READERS: dict[str, tuple[type[Reader], Callable[[], object]]] = {
    ".py": (Python, tree_sitter_python.language),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), (JavaScript, tree_sitter_javascript.language)),
    **dict.fromkeys((".ts", ".mts", ".cts"), (JavaScript, tree_sitter_typescript.language_typescript)),
    ".tsx": (JavaScript, tree_sitter_typescript.language_tsx),
    ".go": (Go, tree_sitter_go.language),
    ".rs": (Rust, tree_sitter_rust.language),
    ".java": (Java, tree_sitter_java.language),
}
_BEFORE_GENERIC_CALL = re.compile(rb"((?<![=(,:{|&?\s])(?<!=>)\n[ \t\n]{0,200})[ \t](?=<)")


@dataclass(frozen=True)
class Source:
    scopes: list[Scope]
    packed: bytes
    # Hashes of the names that it uses, of each scope's name, and of the other names that it offers.
    used: bytes
    defined: bytes
    offered: bytes
    # That of the first syntax error, or 0.
    broken_line: int


def reader_of(path: str) -> type[Reader] | None:
    return found[0] if (found := READERS.get(PurePosixPath(path).suffix.lower())) else None


@cache
def _parser(suffix: str) -> Parser:
    return Parser(Language(READERS[suffix][1]()))


def parse(suffix: str, content: bytes) -> Source:
    root = _parser(suffix).parse(content).root_node
    if root.has_error and suffix.endswith("ts"):
        # The grammar needs a semicolon before an interface's generic call signature.
        mended = _parser(suffix).parse(_BEFORE_GENERIC_CALL.sub(rb"\1;", content)).root_node
        root = mended if not mended.has_error or _broken_line(mended) > _broken_line(root) else root
    read = READERS[suffix][0](root)
    scopes = read.scopes
    uses = {name: msgspec.Raw(msgspec.msgpack.encode([*own.values()])) for name, own in read.uses.items()}
    imported = {name for name, bound in scopes[0].binds.items() if bound and bound[0][1][0] == "@"}
    attached = [f"{facts.last_name(scope.owner)}.{scope.name}" for scope in scopes if scope.owner]
    return Source(
        scopes,
        msgspec.msgpack.encode(Facts(scopes, uses)),
        facts.name_hashes({*uses, *_qualified(read)}),
        facts.name_hashes(scope.name for scope in scopes),
        facts.name_hashes([*attached, *scopes[0].binds.keys() - imported]),
        _broken_line(root) if root.has_error else 0,
    )


def _qualified(read: Reader) -> Iterator[str]:
    """`module.name` for what it imports, and for what it takes from an import."""
    for name, own in read.uses.items():
        for use in own.values():
            if name[0] == "@" or use.expression.partition(" ")[0] in read.scopes[0].binds:
                yield ".".join(re.findall(r"[\w$]+", re.sub(r"\.[mc]?[jt]sx?\b", "", use.expression))[-2:])


def _broken_line(node: Node) -> int:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node.start_point.row + 1
