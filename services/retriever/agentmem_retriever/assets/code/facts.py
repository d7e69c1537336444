"""What one source file says, in terms that all languages share. It does not depend on any other file.

An expression is a head and then steps, with spaces between: `self.store.get(key)` is `self .store .get ()`.

| Head | Is | Step | Gives |
|---|---|---|---|
| `name` | A variable | `.name` | A member |
| `#3` | The file's scope 3 | `()` | What a call returns |
| `@a.b` | A module, as it was imported | `{}`, `[]` | A container of it; an element of it |
| `^` | `super` | `*`, `+` | An instance of this class or a subclass; any such class |
| `%` | Java: whatever has the method that is called | | |
| `!` | A built-in value | `~` | The same, as a guess |
| `?` | Anything | `|3:key` | If it is unknown: what callers pass to scope 3 as `key` |
"""

import re
import zlib
from collections.abc import Iterable

import msgspec
import numpy as np

MODULE, CLASS, FUNCTION, LAMBDA = "module", "class", "function", "lambda"
# What a use does with its expression.
CALL, IMPLIED, LOAD, BIND, PASS, RETURN, EXTEND, IMPORT = range(8)
CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "constructor")
# Before a name among the uses: it is a base class, or an attribute that is only read.
BASE, LOADED = "<", "."
# The member of a class that holds its metaclass, which defining a subclass calls.
METACLASS = "__metaclass__"
_NAME = re.compile(r"(?:^|(?<= \.))[^\s#@^%!?]\S*")


class Scope(msgspec.Struct, array_like=True, gc=False):
    name: str
    kind: str
    parent: int
    line: int
    last_line: int
    signature: str = ""
    # The type that a method belongs to, if the method is written outside it.
    owner: str = ""
    is_property: bool = False
    # An interface, or a method that only stands for those of subclasses.
    is_abstract: bool = False
    parameters: list[str] = []
    bases: list[str] = []
    returns: list[str] = []
    # The modules whose every name it imports.
    stars: list[str] = []
    # What each name may hold: expressions, each with the scope that it is written in.
    binds: dict[str, list[tuple[int, str]]] = {}


class Use(msgspec.Struct, array_like=True, frozen=True, gc=False):
    action: int
    scope: int
    line: int
    expression: str
    # For BIND the name, after a dot if other files can reach it. For PASS the callee, and the slot.
    sink: str = ""
    slot: str = ""
    # For CALL: each argument's position or keyword, and its expression.
    arguments: tuple[tuple[str, str], ...] = ()


class Facts(msgspec.Struct, array_like=True, gc=False):
    scopes: list[Scope]
    # By the last name in their expression. Each list stays packed until a question needs it.
    uses: dict[str, msgspec.Raw]


def last_name(expression: str) -> str:
    names = _NAME.findall(expression)
    return names[-1] if names else ""


def name_hash(name: str) -> int:
    return zlib.crc32(name.encode())


def name_hashes(names: Iterable[str]) -> bytes:
    return np.array([*map(name_hash, names)], np.uint32).tobytes()
