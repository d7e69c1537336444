"""JSON and Python reprs: whole, cut short, or with a few lines of text around them."""

import re

from agentmem_kv import exact_json
from agentmem_retriever.units.document import TOOL_WORDS, Document, Source
from agentmem_retriever.units.literals import Literal, read_literal
from agentmem_retriever.units.splitting import add_line
from agentmem_retriever.units.values import read_value

_START = re.compile(r"""(?:^|(?<=[:=>] )|(?<=[:>]))[ \t]*([\[{])""", re.MULTILINE)
_REPR = re.compile(r"\s*([A-Za-z_][\w.]*\(|[A-Za-z_]\w*=|\()")
_NEXT_RECORD = re.compile(r",?\s*[\[{]")
_PREAMBLE_CHARS = 2000
_MIN_SHARE = 0.6


def read(source: Source) -> Document | None:
    text = source.text
    if text.lstrip().startswith('"') and source.depth < 3:
        try:
            return read_value(source, exact_json.loads(text), "JSON")
        except ValueError:
            pass
    starts = [found.start(1) for found in _START.finditer(text, 0, _PREAMBLE_CHARS)][:4]
    if found := _REPR.match(text):
        starts.insert(0, found.start(1))
    for start in starts:
        literal, kind = _parse(text, start)
        if literal is None or literal.end - start < len(text) * _MIN_SHARE:
            continue
        if literal.whole and _NEXT_RECORD.match(text, literal.end) and "\n" not in text[start : literal.end]:
            return None  # The first of several lines.
        if not any(sign in text[start : start + _PREAMBLE_CHARS] for sign in ",:") and kind != "JSON":
            return None
        return _document(source, literal, start, kind)
    return None


def _parse(text: str, start: int) -> tuple[Literal | None, str]:
    try:
        value, end = exact_json.DECODER.raw_decode(text, start)
    except ValueError:
        opening = text[start : start + 300]
        is_json = text[start] in "[{" and opening.count('"') >= opening.count("'")
        literal = read_literal(text, start)
        if literal and text[start] not in "[{(" and not _holds_quoted_text(text, start, literal):
            return None, ""
        return literal, "JSON" if is_json else "Python repr"
    return Literal(value, end, True), "JSON"


def _holds_quoted_text(text: str, start: int, literal: Literal) -> bool:
    """Tells a model's repr, which is one line, from a file of settings or of code."""
    return (text[start].isupper() and "=" not in text[start : text.find("(", start)]) or "\n" not in text[
        start : literal.end
    ]


def _document(source: Source, literal: Literal, start: int, kind: str) -> Document:
    document = read_value(source, literal.value, kind if literal.whole else f"{kind} that is cut short")
    document.partial = not literal.whole
    before, after = source.text[:start].strip(), source.text[literal.end :].strip()
    if around := [line.rstrip() for line in f"{before}\n{after}".split("\n") if line.strip()]:
        compact, beside = document.compact or str, document.beside
        document.compact = lambda: f"{before}\n{compact()}\n{after}".strip()
        document.beside = lambda: [*around, *beside()] if document.payload is not None else []
        for number, line in enumerate(around):
            unit = document.units[add_line(document, line, 0)]
            if len(line) < 300 and (number < 3 or number >= len(around) - 3):
                unit.must_show = TOOL_WORDS
    return document
