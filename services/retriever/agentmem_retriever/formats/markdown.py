"""Markdown."""

import re
from dataclasses import replace

from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.sections import HEADING, find_blocks, read_sections
from agentmem_retriever.wording import counted

_FENCE = re.compile(r"\s*(```|~~~)")
_MARKUP = re.compile(r"\s*(?:[-*+] |\d+\. |> |\|)|.*?(?:\]\(|\*\*\w|`\w)")
_CODE = re.compile(r"\s*(?:def |class |import |return |\w[\w.]* ?= ?\S)|.*[;{]$")
_DOCSTRING = re.compile(r'\s*r?"""|\s*/\*\*')


def read(source: Source) -> Document | None:
    lines = [line[:400] for line in source.lines[:600]]
    blocks = find_blocks(lines) if any(map(_FENCE.match, lines)) else {}
    fences = [range(start, block.end) for start, block in blocks.items() if not block.level]
    fenced = {at for fence in fences for at in fence}
    outside = [line for at, line in enumerate(lines) if at not in fenced]
    headings, marked, code = (
        sum(1 for line in outside if sign.match(line)) for sign in (HEADING, _MARKUP, _CODE)
    )
    marked += 2 * sum(1 for fence in fences for at in {fence[0], fence[-1]} if _FENCE.match(lines[at]))
    if not fences and source.share(_DOCSTRING.match):
        return None
    # In scripts, `#` starts a comment.
    if code > marked + 2 or not (
        headings >= 2 or (marked >= 6 and (headings or source.share(_MARKUP.match) > 0.25))
    ):
        return None
    return replace(
        read_sections(source.lines, f"Markdown, {counted(len(source.lines), 'line')}"), is_text=True
    )
