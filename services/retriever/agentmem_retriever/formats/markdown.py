"""Markdown: sections under their headings, table rows under their header, code in its fences."""

import re
from functools import cache

from agentmem_kv.text import shorten
from agentmem_retriever.document import NONE, Document, Layout, Source, Unit, counted
from agentmem_retriever.formats.splitting import add_block, add_line, listed
from agentmem_retriever.tables.cells import text_table
from agentmem_retriever.tables.table import Table

LAYOUT = Layout(gap="", context_depth=3, neighbour_share=0.15, overview_share=1.0)
_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_UNDERLINE = re.compile(r"(={3,}|-{3,}|~{3,})\s*$")
_FENCE = re.compile(r"\s*(```|~~~(?=\w))")
_TABLE_RULE = re.compile(r"[\s:|+-]*\|[\s:|+-]*$")
_MARKUP = re.compile(r"\s*(?:[-*+] |\d+\. |> |\|)|.*?(?:\]\(|\*\*\w|`\w)")
_CODE = re.compile(r"\s*(?:def |class |import |return |\w[\w.]* ?= ?\S)|.*[;{]$")
_DOCSTRING = re.compile(r'\s*r?"""|\s*/\*\*')
_CELL_BREAK = re.compile(r"(?<!\\)\|")


def read(source: Source) -> Document | None:
    headings = marked = code = 0
    fenced = False
    for line in (line[:400] for line in source.lines[:600]):
        if _FENCE.match(line):
            fenced, marked = not fenced, marked + 2
        elif not fenced:
            headings += bool(_HEADING.match(line))
            marked += bool(_MARKUP.match(line))
            code += bool(_CODE.match(line))
    if not any(map(_FENCE.match, source.sample)) and source.share(_DOCSTRING.match):
        return None
    # In scripts, `#` starts a comment.
    if code > marked + 2 or not (
        headings >= 2 or (marked >= 6 and (headings or source.share(_MARKUP.match) > 0.25))
    ):
        return None
    return read_sections(source.lines, f"Markdown, {counted(len(source.lines), 'line')}")


def read_sections(lines: list[str], shape: str) -> Document:
    document = Document(shape, LAYOUT)
    sections: list[tuple[int, int]] = []
    titles: list[tuple[int, str]] = []
    grids: list[list[str]] = []
    at = 0
    while at < len(lines):
        line, following = lines[at], lines[at + 1] if at + 1 < len(lines) else ""
        parent = sections[-1][1] if sections else NONE
        heading, end = _HEADING.match(line), at + 1
        underlined = 0 < len(line.strip()) < 100 and line.strip()[0].isalnum() and _UNDERLINE.match(following)
        if heading or underlined:
            level = len(heading[1]) if heading else 1 + "=-~".index(following[0])
            while sections and sections[-1][0] >= level:
                sections.pop()
            sections.append((level, add_line(document, line, at + 1, sections[-1][1] if sections else NONE)))
            titles.append((level, shorten(heading[2] if heading else line.strip(), 50)))
            end += not heading
        elif fence := _FENCE.match(line):
            closing = (n + 1 for n in range(end, len(lines)) if lines[n].lstrip().startswith(fence[1]))
            end = next(closing, len(lines))
            add_block(document, lines[at:end], at + 1, document.add(Unit("", parent)))
        elif "|" in line and "-" in following and _TABLE_RULE.match(following[:400]):
            end = next((n for n in range(at + 2, len(lines)) if "|" not in lines[n]), len(lines))
            header = add_line(document, _tight(line), at + 1, parent)
            for n in range(at + 2, end):
                add_line(document, _tight(lines[n]), n + 1, header)
            grids.append([line, *lines[at + 2 : end]])
        elif line.lstrip().startswith("<table"):
            end = next((n + 1 for n in range(at, len(lines)) if "</table" in lines[n]), len(lines))
            _add_html_rows(document, lines, at, end, parent)
        elif line.strip():
            end = next((n for n in range(end, len(lines)) if _starts_block(lines, n)), len(lines))
            add_block(document, lines[at:end], at + 1, parent)
        at = end
    if titles:
        levels = sorted({level for level, _ in titles})
        deepest = next(
            (each for each in levels if sum(level <= each for level, _ in titles) >= 4), levels[-1]
        )
        document.summary.append(listed("Sections", [title for level, title in titles if level <= deepest]))
    if grids:
        document.tables = cache(lambda: _tables(grids))
    return document


def _starts_block(lines: list[str], at: int) -> bool:
    line = lines[at]
    return (
        not line.strip()
        or line.startswith(("#", "<table"))
        or bool(_FENCE.match(line))
        or ("|" in line and at + 1 < len(lines) and bool(_TABLE_RULE.match(lines[at + 1][:400])))
    )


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
