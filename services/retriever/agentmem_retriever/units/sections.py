"""Units for Markdown: sections under their headings, table rows under their header, code in its fences."""

import re
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from agentmem_kv.text import shorten
from agentmem_retriever.tables.cells import text_table
from agentmem_retriever.tables.table import Table
from agentmem_retriever.units.document import NONE, Document, Layout, Unit
from agentmem_retriever.units.splitting import add_block, add_line
from agentmem_retriever.wording import listed

LAYOUT = Layout(context_depth=3, neighbour_share=0.15, overview_share=1.0)
HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_UNDERLINE = re.compile(r"(={3,}|-{3,}|~{3,})\s*$")
_TABLE_RULE = re.compile(r"[\s:|+-]*\|[\s:|+-]*$")
_CELL_BREAK = re.compile(r"(?<!\\)\|")
_TITLE_CHARS = 100
# A text that lays down a rule this often is instructions. A longer text could not be shown whole anyway.
_RULE = re.compile(r"\b(?:must|never|always|do not|don't|should|make sure|please|required?)\b", re.IGNORECASE)
_CHARS_PER_RULE = 1000
_GUIDE_CHARS = 200_000
# The start of a line decides which block it belongs to, so the parser gets no more than this of it.
_PARSED_CHARS = 120


def _underlined_title(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A block rule for one short line over a row of =, - or ~. The last is reStructuredText's."""
    if start + 1 >= end:
        return False
    title, underline = (state.src[state.bMarks[line] : state.eMarks[line]] for line in (start, start + 1))
    title = title.strip()
    if not (title[:1].isalnum() and len(title) < _TITLE_CHARS and _UNDERLINE.match(underline)):
        return False
    if underline[0] == "~" and len(underline) < len(title):  # That opens a fence.
        return False
    state.line = start + 2
    state.push("heading_open", f"h{1 + '=-~'.index(underline[0])}", 0).map = [start, state.line]
    return True


# Tables are found below. Tools print many that a strict parser refuses, such as psql's.
_PARSER = (
    MarkdownIt("zero").enable(["code", "fence", "heading", "list", "blockquote", "hr"]).disable("inline")
)
_PARSER.block.ruler.before("paragraph", "underlined_title", _underlined_title)


@dataclass(frozen=True)
class Block:
    """A heading or a fenced block."""

    end: int
    # 0 for a fenced block.
    level: int


def find_blocks(lines: list[str]) -> dict[int, Block]:
    """By the index of their first line."""
    blocks = {}
    for token in _PARSER.parse("\n".join(line[:_PARSED_CHARS].replace("\r", " ") for line in lines)):
        start, end = token.map or (0, 0)
        if token.type == "fence":
            blocks[start] = Block(end, 0)
        # An indented or quoted # is more often a comment than a heading.
        elif token.type == "heading_open" and (end > start + 1 or HEADING.match(lines[start])):
            blocks[start] = Block(end, int(token.tag[1]))
    return blocks


def read_sections(lines: list[str], shape: str) -> Document:
    document, blocks = Document(shape, LAYOUT), find_blocks(lines)
    # The level and the unit of each heading that is still open.
    sections: list[tuple[int, int]] = []
    titles: list[tuple[int, str]] = []
    grids: list[list[str]] = []
    # The latest line that stands alone at the margin. What is indented below it belongs to it.
    lead, at = NONE, 0
    while at < len(lines):
        line, block, end = lines[at], blocks.get(at), at + 1
        while block and block.level and sections and sections[-1][0] >= block.level:
            sections.pop()
        lead = NONE if line[:1].strip() or (block and block.level) else lead
        parent = lead if lead != NONE else sections[-1][1] if sections else NONE
        if block and block.level:
            heading, end = HEADING.match(line), block.end
            sections.append((block.level, add_line(document, line, at + 1, parent)))
            titles.append((block.level, shorten((heading[2] if heading else line).strip(), 50)))
        elif block:
            end = block.end
            add_block(document, lines[at:end], at + 1, document.add(Unit("", parent)))
        elif _starts_table(lines, at) and "-" in lines[at + 1]:
            end = next(
                (n for n in range(at + 2, len(lines)) if "|" not in lines[n] or n in blocks), len(lines)
            )
            header = add_line(document, _tight(line), at + 1, parent)
            for n in range(at + 2, end):
                add_line(document, _tight(lines[n]), n + 1, header)
            grids.append([line, *lines[at + 2 : end]])
        elif line.lstrip().startswith("<table"):
            end = next((n + 1 for n in range(at, len(lines)) if "</table" in lines[n]), len(lines))
            _add_html_rows(document, lines, at, end, parent)
        elif line.strip():
            end = next(
                (n for n in range(end, len(lines)) if n in blocks or _ends_paragraph(lines, n)), len(lines)
            )
            add_block(document, lines[at:end], at + 1, parent)
            if end == at + 1 and line[0].strip() and len(line) <= _TITLE_CHARS:
                lead = len(document.units) - 1
        at = end
    if titles:
        levels = sorted({level for level, _ in titles})
        deepest = next(
            (depth for depth in levels if sum(level <= depth for level, _ in titles) >= 4), levels[-1]
        )
        document.summary.append(listed("Sections", [title for level, title in titles if level <= deepest]))
    chars = sum(map(len, lines))
    if chars < _GUIDE_CHARS and sum(len(_RULE.findall(line)) for line in lines) * _CHARS_PER_RULE > chars:
        document.material = "instructions"
    if grids:
        document.tables = cache(lambda: _tables(grids))
    return document


def _starts_table(lines: list[str], at: int) -> bool:
    return "|" in lines[at] and at + 1 < len(lines) and bool(_TABLE_RULE.match(lines[at + 1][:400]))


def _ends_paragraph(lines: list[str], at: int) -> bool:
    return not lines[at].strip() or lines[at].startswith(("#", "<table")) or _starts_table(lines, at)


def _tight(row: str) -> str:
    return " ".join(row.split())


def _add_html_rows(document: Document, lines: list[str], start: int, end: int, parent: int) -> None:
    starts = [at for at in range(start + 1, end) if "<tr" in lines[at]] or [start]
    for first, last in zip([start, *starts[1:]], [*starts[1:], end], strict=True):
        cells = re.sub(r"<[^<>]*>", "", re.sub(r"</t[dh]>", " | ", " ".join(lines[first:last])))
        row = add_line(document, _tight(cells) or "|", first + 1, parent)
        parent = row if first == start else parent


def _tables(grids: list[list[str]]) -> list[Table]:
    tables = []
    for number, grid in enumerate(grids, 1):
        header, *rows = [[cell.strip() for cell in _CELL_BREAK.split(row.strip().strip("|"))] for row in grid]
        tables.append(text_table(f"table{number}", header, rows))
    return sorted(tables, key=len, reverse=True)[:8]
