"""XML, read as a tree of values: attributes and child elements become members."""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from agentmem_kv.text import valid
from agentmem_retriever.units.document import TOOL_WORDS, Document, Source
from agentmem_retriever.units.splitting import add_line
from agentmem_retriever.units.values import read_value

_START = re.compile(r"^[ \t]*(<(?:\?xml|!DOCTYPE|!--|[A-Za-z_][\w:.-]*[\s>]))", re.MULTILINE)
_MAX_DEPTH = 100
_MIN_ELEMENTS = 8


@dataclass(slots=True)
class _Element:
    tag: str
    attributes: dict[str, str]
    content: list["_Element | str"] = field(default_factory=list)


def read(source: Source) -> Document | None:
    start = _START.search(source.text, 0, 500)
    if not start:
        return None
    text = source.text[start.start(1) :]
    try:
        top, elements, whole, after = _parse(text)
    except ValueError:
        return None
    roots = [each for each in top.content if isinstance(each, _Element)]
    if elements < _MIN_ELEMENTS or not roots:
        return None
    repeated: set[tuple[str, str]] = set()
    _find_repeated(roots[0], repeated)
    kind = "XML" if whole else "XML that is cut short"
    document = read_value(source, {roots[0].tag: _value(roots[0], repeated)}, f"{kind}, shown as JSON")
    document.partial = not whole
    compact, words = document.compact or str, f"{source.text[: start.start(1)]}\n{after}".strip()
    for line in filter(str.strip, words.split("\n")):
        document.units[add_line(document, line, 0)].must_show = TOOL_WORDS

    def compact_if_lossless() -> str:
        loses = not whole or words or "<!--" in text or len(roots) > 1 or _has_inline_tags(roots[0])
        return source.text if loses else compact()

    document.compact = compact_if_lossless
    return document


def _refuse(*_: object) -> NoReturn:
    raise ValueError("entities are never expanded")


def _parse(text: str) -> tuple[_Element, int, bool, str]:
    """The tree, the number of its elements, whether it is whole, and any words that follow it."""
    stack, elements = [_Element("", {})], 0

    def open_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal elements
        if len(stack) > _MAX_DEPTH:
            raise ValueError("nested too deeply")
        elements += 1
        element = _Element(tag, attributes)
        stack[-1].content.append(element)
        stack.append(element)

    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    parser.StartElementHandler = open_element
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda data: stack[-1].content.append(data)
    parser.EntityDeclHandler = _refuse
    data, after = valid(text).encode(), b""
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        if parser.ErrorByteIndex < len(data) - 300:
            raise ValueError("not XML") from error
        after = data[parser.ErrorByteIndex :] if len(stack) == 1 else b""
    return stack[0], elements, len(stack) == 1, after.decode(errors="ignore")


def _find_repeated(element: _Element, repeated: set[tuple[str, str]]) -> None:
    """A tag that repeats under one parent is a list under all parents of that name."""
    seen = set()
    for child in element.content:
        if isinstance(child, _Element):
            if child.tag in seen:
                repeated.add((element.tag, child.tag))
            seen.add(child.tag)
            _find_repeated(child, repeated)


def _has_inline_tags(element: _Element) -> bool:
    children = [item for item in element.content if isinstance(item, _Element)]
    has_text = any(isinstance(item, str) and item.strip() for item in element.content)
    return bool(children) and (has_text or any(map(_has_inline_tags, children)))


def _text(element: _Element) -> str:
    return "".join(each if isinstance(each, str) else _text(each) for each in element.content)


def _value(element: _Element, repeated: set[tuple[str, str]]) -> Any:
    members: dict[str, Any] = dict(element.attributes)
    children = [each for each in element.content if isinstance(each, _Element)]
    # In running text, inline elements count for their words and attributes alone.
    if not children or any(isinstance(each, str) and each.strip() for each in element.content):
        text = _text(element).strip()
        children = [each for each in children if each.attributes]
        if not members and not children:
            return text
        if text:
            members["text" if "text" not in members else "#text"] = text
    for child in children:
        key = child.tag if child.tag not in element.attributes and child.tag != "text" else f"<{child.tag}>"
        if (element.tag, child.tag) in repeated:
            members.setdefault(key, []).append(_value(child, repeated))
        else:
            members[key] = _value(child, repeated)
    return members
