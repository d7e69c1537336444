"""A tolerant reader for JSON that is cut short, and for Python and JavaScript literals.

It only matches tokens: nothing is ever evaluated.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from agentmem_kv.exact_json import Number

_MAX_DEPTH = 100
_TOKEN = re.compile(
    r"""(?:\s|,|//[^\n]*+)*+(?:
      [bur]?(?:"(?P<double>(?:[^"\\]++|\\.)*+)(?:"|\\?\Z)|'(?P<single>(?:[^'\\]++|\\.)*+)(?:'|\\?\Z))
    | (?P<number>-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][+-]?\d++)?(?![\w.]))
    | (?P<open>[\[{(]|[A-Za-z_][\w.]*+\()
    | (?P<close>[\]})])
    | (?P<keyword>[A-Za-z_]\w*+)=
    | (?P<colon>:)
    | (?P<word>[\w$.+…-]++|<(?:[^<>\n]|<[^<>\n]*+>){1,300}+>)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})|(.))", re.S
)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", **{each: each for each in "\\'\"/"}}
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_KEYWORD_FIRST = re.compile(r"[A-Za-z_]\w*=")


@dataclass(frozen=True)
class Literal:
    value: Any
    end: int
    # False if the text ended, or stopped making sense, inside the value.
    whole: bool


@dataclass
class _Open:
    opener: str
    start: int
    items: list[Any] = field(default_factory=list)
    members: dict[str, Any] = field(default_factory=dict)
    key: str | None = None

    def add(self, value: Any) -> None:
        if self.key is None:
            self.items.append(value)
        else:
            self.members[self.key], self.key = value, None

    def closed(self, text: str, end: int) -> Any:
        is_call = len(self.opener) > 1
        if (
            is_call
            and not any(isinstance(each, (dict, list)) for each in self.items)
            and (self.items or not self.members)
        ):
            return text[self.start : end]  # Such as Decimal('1.5') or datetime.date(2024, 1, 2).
        if self.members or (self.opener == "{" and not self.items):
            unnamed = {str(at): item for at, item in enumerate(self.items)} if is_call else {}
            return unnamed | self.members
        return self.items[0] if is_call and len(self.items) == 1 else self.items


def read_literal(text: str, start: int = 0) -> Literal | None:
    """Reads one bracketed value, or a run of `name=value` as pydantic prints a model."""
    bare = bool(_KEYWORD_FIRST.match(text, start))
    stack, end = [_Open("", start)], start
    while (bare or not stack[0].items) and (token := _TOKEN.match(text, end)):
        kind, top = token.lastgroup or "", stack[-1]
        spelling = token[kind]
        if len(stack) == 1 and bare and top.key is None and kind != "keyword":
            break
        if kind == "open":
            if len(stack) > _MAX_DEPTH:
                return None
            stack.append(_Open(spelling, token.start(kind)))
        elif kind == "close":
            if len(stack) == 1:
                break
            stack[-2].add(top.closed(text, token.end()))
            stack.pop()
        elif kind == "keyword":
            top.key = spelling
        elif kind == "colon":
            if top.opener != "{" or len(top.items) != 1:
                break
            top.key = str(top.items.pop())
        elif kind == "word":
            # Two bare words in a row are prose.
            if top.items and text[end : token.start(kind)].isspace():
                break
            top.add(_CONSTANTS.get(spelling, spelling))
        else:
            top.add(Number(spelling) if kind == "number" else _unescaped(spelling))
        end = token.end()
    whole = len(stack) == 1
    while len(stack) > 1:
        top = stack.pop()
        stack[-1].add(top.closed(text, end))
    value = stack[0].members if bare else next(iter(stack[0].items), None)
    return Literal(value, end, whole) if isinstance(value, (dict, list)) and value else None


def _unescaped(body: str) -> str:
    if "\\" not in body:
        return body
    text = _ESCAPE.sub(_character, body)
    # Joins surrogate pairs.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _character(found: re.Match[str]) -> str:
    digits = found[1] or found[2] or found[3]
    return chr(int(digits, 16)) if digits else _ESCAPED.get(found[4], found[0])
