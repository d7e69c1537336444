"""Web pages, reduced to their text with its headings, lists, tables, links and form fields."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from agentmem_kv.text import valid
from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.sections import read_sections

_PAGE = re.compile(r"<(?:!doctype html|html[\s>]|body[\s>])", re.IGNORECASE)
_FRAGMENT = re.compile(r"\s*<(?:div|table|section|article|main|ul|p|h\d|span|form|nav)[\s>]", re.IGNORECASE)
_OPENING = re.compile(r"<(?:div|span|table|ul|ol|b|i|font|section|blockquote)\b", re.IGNORECASE)
_MARKDOWN = re.compile(r"^(?:#{1,6} \S|```)", re.MULTILINE)
_UNSEEN = {"script", "style", "svg", "template", "head", "-comment"}
_BLOCKS = {
    *("p", "div", "section", "article", "header", "footer", "nav", "aside", "main", "ul", "ol", "dl", "dt"),
    *(
        "form",
        "blockquote",
        "figure",
        "figcaption",
        "table",
        "hr",
        "details",
        "summary",
        "address",
        "caption",
    ),
}
_MAX_UNCLOSED = 2000
_MAX_DEPTH = 250
_MAX_URL_CHARS = 200


def read(source: Source) -> Document | None:
    text = source.text
    if source.numbers:  # The agent has opened the file, to work on its source.
        return None
    page = _PAGE.search(text, 0, 1000)
    if page and text[: page.start()].rstrip(" \t")[-1:] not in ("", "\n", "\r", ">"):
        return None  # Code or prose that mentions a tag.
    if not page and not (_FRAGMENT.match(text) and text.count("</") > 10 and not _MARKDOWN.search(text)):
        return None
    if (lines := as_markdown(text)) is None:
        return None
    document = read_sections(lines, "HTML, shown as its text")
    document.readable = [line for line in lines if line.strip(" -")]
    for unit in document.units:
        unit.line = 0
    return document if sum(len(unit.text) for unit in document.units) > 100 else None


def as_markdown(text: str) -> list[str] | None:
    """The page's lines. None if it is nested so deeply that the parser would take quadratic time."""
    if _deepest(text) > _MAX_UNCLOSED:
        return None
    tree = LexborHTMLParser(valid(text))
    parts = [f"# {_words(title.text())}\n\n" for title in tree.css("head title")]
    for meta in tree.css('meta[name="description"]'):
        parts.append(f"{_words(meta.attributes.get('content') or '')}\n\n")
    if tree.body:
        _write(tree.body, parts, 0)
    parts += [f"\n\n{_words(data.text())}" for data in tree.css('script[type$="json"]')]
    lines = [line.strip(" ") if line[:1] != "\t" else line[1:] for line in "".join(parts).split("\n")]
    return [line for line in lines if line != "-"]


def _deepest(text: str) -> int:
    depth = deepest = 0
    for tag in re.finditer(rf"{_OPENING.pattern}|</", text, re.IGNORECASE):
        depth = max(0, depth - 1) if tag[0] == "</" else depth + 1
        deepest = max(deepest, depth)
    return deepest


def _words(text: str) -> str:
    return " ".join(text.split())


def _inline(node: LexborNode, depth: int) -> str:
    parts: list[str] = []
    for child in node.iter(include_text=True):
        _write(child, parts, depth + 1)
    return _words("".join(parts))


def _write(node: LexborNode, parts: list[str], depth: int) -> None:
    tag = node.tag or ""
    if tag == "-text" or depth > _MAX_DEPTH:
        parts.append(re.sub(r"\s+", " ", node.text()))
    elif tag in _UNSEEN:
        return
    elif re.fullmatch(r"h[1-6]", tag):
        parts.append(f"\n\n{'#' * int(tag[1])} {_inline(node, depth)}\n\n")
    elif tag == "pre":
        code = node.text().rstrip()
        fence = max(["``", *re.findall("`{3,}", code)], key=len) + "`"
        parts += [f"\n\n{fence}\n", *(f"\t{line}\n" for line in code.split("\n")), f"{fence}\n\n"]
    elif tag == "table" and len(node.css("table")) <= 1 and len(rows := node.css("tr")) > 1:
        cells = [[_inline(cell, depth).replace("|", "\\|") for cell in row.iter()] for row in rows]
        header, *rest = [f"| {' | '.join(row)} |\n" for row in cells]
        parts += [
            "\n\n",
            *(f"{_words(each.text())}\n\n" for each in node.css("caption")),
            header,
            "|---|\n",
            *rest,
            "\n",
        ]
    elif tag == "a" and (label := _inline(node, depth)):
        url = node.attributes.get("href") or "#"
        plain = url.startswith(("#", "javascript:")) or len(url) > _MAX_URL_CHARS
        parts.append(f" {label} " if plain else f" [{label}]({url}) ")
    elif tag in ("img", "input"):
        names = ("alt",) if tag == "img" else ("type", "name", "placeholder", "value")
        if said := " ".join(f'{name}="{value}"' for name in names if (value := node.attributes.get(name))):
            parts.append(f" <{tag} {_words(said)}> ")
    else:
        # Style sheets part such elements on the page.
        if tag in ("code", "span", "b", "label") and node.prev and node.prev.tag not in ("-text", tag):
            parts.append(" ")
        edge = (
            "\n\n"
            if tag in _BLOCKS
            else "\n"
            if tag in ("br", "tr", "dd")
            else " "
            if tag in ("td", "th", "option", "button")
            else ""
        )
        parts.append("\n- " if tag == "li" else edge)
        for child in node.iter(include_text=True):
            _write(child, parts, depth + 1)
        parts.append(edge)
