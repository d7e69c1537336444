"""Plain lines: whatever no other reader takes."""

import re
from collections import Counter
from dataclasses import replace

from agentmem_retriever.units.document import NONE, RECORD_LINES, Document, Layout, Source, Unit
from agentmem_retriever.units.failures import mark_verdict
from agentmem_retriever.units.splitting import add_line, paragraphs
from agentmem_retriever.units.terminal import counted_repeats
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(overview_share=0.8)
# A path, alone or before a line that was found in the file.
_HIT = re.compile(r"(?![\w.+-]+@)[\w.~@+/-]+\.[A-Za-z]\w{0,7}(?::|-\d+-|$)|--$")
_LABELLED = re.compile(r"[A-Za-z][\w-]*: +\S")
# What `grep -rn` and compilers put first, or the folder of a bare path.
_ORIGIN = re.compile(r"([^\s:]+\.\w{1,8}):(?=\S|\s)|(\S+/)[^\s/]*$")


def read_hits(source: Source) -> Document | None:
    if source.share(_HIT.match) < 0.7:
        return None
    return replace(read(source), material="a list of search hits")


def read_records(source: Source) -> Document | None:
    """Blocks of labelled lines, as `apt show`, `git log` and mail have. Long values may read like prose."""
    if source.share(_LABELLED.match) <= 0.4:
        return None
    lines = source.lines
    starts = [lines[start].partition(" ")[0] for start, end in paragraphs(lines) if end - start > 2]
    has_one_start = any(2 * count > max(len(starts), 4) for _, count in Counter(starts).most_common(1))
    return read(source) if has_one_start else None


def read(source: Source) -> Document:
    lines = source.lines
    document = Document(
        f"text, {counted(len(lines), 'line')}", _LAYOUT, compact=lambda: counted_repeats(lines)
    )
    for start, end in paragraphs(lines):
        # A short block is often a record, which its first line names.
        group = NONE
        if 1 < end - start <= RECORD_LINES:
            group = document.add(Unit("", companion=len(document.units) + 1))
        for at in range(start, end):
            add_line(document, lines[at], at + 1, group)
    mark_verdict(document, lines, run=False)
    origins = Counter(found[1] or found[2] for line in lines if (found := _ORIGIN.match(line[:300])))
    if origins.total() * 2 > len(lines) and len(origins) > 1:
        document.summary.append(listed("Lines by path", [f"{name} {n}" for name, n in origins.most_common()]))
    return document
