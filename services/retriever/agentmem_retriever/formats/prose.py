"""Running text, in paragraphs and, where those are long, in runs of sentences."""

import re

from agentmem_retriever.units.document import Document, Source
from agentmem_retriever.units.sections import read_sections
from agentmem_retriever.wording import counted

_WORDY = re.compile(r"[^\W\d_]{2,}[,.;:!?]? |[\u3040-\u9fff\uac00-\ud7af，。、]")
_TITLE = re.compile(
    r"(?:(?:chapter|section|part|article|appendix) [\dIVXA-Z]+\b|\d+(?:\.\d+)*\.? [A-Z]"
    r"|第.{1,6}[章节節条]).{0,70}(?<![.,;])",
    re.IGNORECASE,
)


def read(source: Source) -> Document | None:
    text = " ".join(source.sample)
    if sum(map(len, _WORDY.findall(text))) < len(text) * 0.6 or len(text) < 30 * len(source.sample):
        return None
    lines = source.lines
    # A numbered line that stands alone is a heading.
    titled = {
        at
        for at, line in enumerate(lines)
        if _TITLE.fullmatch(line)
        and not any(each.strip() for each in lines[max(at - 1, 0) : at] + lines[at + 1 : at + 2])
    }
    marked = [f"# {line}" if at in titled else line for at, line in enumerate(lines)]
    document = read_sections(marked, f"prose, {counted(len(lines), 'line')}")
    document.is_text = True
    for unit in document.units:
        if unit.line - 1 in titled:
            unit.text = lines[unit.line - 1]
    return document
