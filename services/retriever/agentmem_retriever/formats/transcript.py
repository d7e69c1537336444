"""A folded segment: the gateway's own record of earlier steps."""

from agentmem_kv.references import SEGMENT_HEADING, SEGMENT_TITLE
from agentmem_retriever.units.document import Document, Layout, Source, Unit
from agentmem_retriever.units.splitting import add_block
from agentmem_retriever.wording import counted

_LAYOUT = Layout(context_depth=1, overview_share=0.3)
_BLOCK_CHARS = 240


def read(source: Source) -> Document | None:
    if not source.text.startswith(SEGMENT_TITLE):
        return None
    lines = source.lines
    document = Document(f"earlier steps, {counted(len(lines), 'line')}", _LAYOUT)
    starts = [at for at, line in enumerate(lines) if line.startswith(SEGMENT_HEADING) and len(line) < 300]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True) if starts else ():
        heading = document.add(Unit(lines[start], line=start + 1))
        add_block(document, lines[start + 1 : end], start + 2, heading, max_chars=_BLOCK_CHARS)
    return document
