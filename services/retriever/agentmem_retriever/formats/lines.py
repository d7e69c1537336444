"""Plain lines: whatever no other reader takes."""

import re
from collections import Counter

from agentmem_retriever.units.document import NONE, Document, Layout, Source, Unit
from agentmem_retriever.units.splitting import add_line, paragraphs
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(gap="", overview_share=0.8)
_RECORD_LINES = 40
# What `grep -rn` and compilers put first, or the folder of a bare path.
_ORIGIN = re.compile(r"([^\s:]+\.\w{1,8}):(?=\S|\s)|(\S+/)[^\s/]*$")


def read(source: Source) -> Document:
    lines = source.lines
    document = Document(f"text, {counted(len(lines), 'line')}", _LAYOUT)
    for start, end in paragraphs(lines):
        # A short block is often a record, which its first line names.
        group = NONE
        if 1 < end - start <= _RECORD_LINES:
            group = document.add(Unit("", companion=len(document.units) + 1))
        for at in range(start, end):
            add_line(document, lines[at], at + 1, group)
    if document.units:
        document.units[0].pinned = document.units[-1].pinned = True
    origins = Counter(found[1] or found[2] for line in lines if (found := _ORIGIN.match(line[:300])))
    if origins.total() * 2 > len(lines) and len(origins) > 1:
        document.summary.append(listed("Lines by path", [f"{name} {n}" for name, n in origins.most_common()]))
    return document
