"""Reading a document: its text, sections, links and passages."""

import io
import logging
import re
from collections.abc import Iterator
from urllib.parse import unquote

from markdown_it import MarkdownIt

from agentmem_kv.errors import InvalidRequest
from agentmem_kv.text import shorten, valid
from agentmem_retriever.assets.indexed import Indexed, Passage, Section
from agentmem_retriever.formats.html import as_markdown
from agentmem_retriever.units.sections import find_blocks

_PASSAGE_CHARS = 900
_FRONT_MATTER = re.compile(r"---\s*\n(.{0,20000}?)\n---[ \t]*(?=\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*([^\n]+)", re.MULTILINE | re.IGNORECASE)
_HEADING_MARKS = re.compile(r"^#+ +| +#+$")
# The links that Markdown does not have: a wiki's, and HTML's.
_OTHER_LINK = re.compile(r"\[\[([^\[\]|\n]{1,200})|\bhref=[\"']([^\"'\n]{1,500})")


def pdf_text(content: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # Its messages quote the file.
    reader = pypdf.PdfReader(io.BytesIO(content))
    if reader.is_encrypted and not reader.decrypt(""):
        raise InvalidRequest("it needs a password")
    texts = [valid(page.extract_text()).replace("\0", "").strip() for page in reader.pages]
    if not any(texts):
        raise InvalidRequest("it has no text. A scan needs OCR first")
    return "\n\n".join(f"# Page {number}\n\n{text}" for number, text in enumerate(texts, 1))


def html_text(text: str) -> str:
    if (lines := as_markdown(text)) is None:
        raise InvalidRequest("its elements are nested too deeply")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def read_page(indexed: Indexed, *, has_title: bool) -> None:
    lines = indexed.lines
    if found := _FRONT_MATTER.match((indexed.text or b"")[:21_000].decode(errors="ignore")):
        indexed.title = title[1].strip(" \t\"'") if (title := _TITLE.search(found[1])) else ""
        lines[0] = lines[found[0].count("\n")] = ""
    for at, block in find_blocks(lines).items():
        if block.level:
            indexed.sections.append(
                Section(shorten(_HEADING_MARKS.sub("", lines[at].strip()), 200), block.level, at + 1)
            )
    if has_title and not indexed.title and indexed.sections:
        indexed.title = indexed.sections[0].title
    indexed.links = list(dict.fromkeys(_links("\n".join(lines))))
    indexed.note_passages([*passages_of(lines, indexed.sections)])


def _links(text: str) -> Iterator[str]:
    for block in MarkdownIt("commonmark").parse(text):
        for token in block.children or [block]:
            if token.type in ("link_open", "image"):
                yield unquote(str(token.attrs.get("href") or token.attrs.get("src") or ""))
            elif token.type in ("text", "html_inline", "html_block"):
                yield from ("".join(link).strip() for link in _OTHER_LINK.findall(token.content))


def passages_of(lines: list[str], sections: list[Section]) -> Iterator[tuple[Passage, str]]:
    """A passage stays within its section, and ends with a paragraph unless that is very long."""
    starts, above = {section.line: section for section in sections}, list[Section]()
    first = last = chars = 0
    for number, line in enumerate([*lines, ""], 1):
        is_full = (
            chars > _PASSAGE_CHARS * (2 if line.strip() else 0.6) or chars + len(line) > 3 * _PASSAGE_CHARS
        )
        if first and (is_full or number in starts or number > len(lines)):
            headings = " > ".join(section.title for section in above)
            yield Passage(first, last, headings), "\n".join([headings, *lines[first - 1 : last]])
            first = chars = 0
        if section := starts.get(number):
            above = [*(outer for outer in above if outer.level < section.level), section]
        if line.strip():
            first, last, chars = first or number, number, chars + len(line)
