"""Accessibility trees, as browser tools print them."""

import re
from collections import Counter

from agentmem_kv.text import shorten
from agentmem_retriever.units.document import Document, Layout, Source
from agentmem_retriever.units.outline import add_outline
from agentmem_retriever.units.splitting import indentation
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(gap="", context_depth=2, neighbour_share=0.2, overview_share=1.0)
_CONTROLS = (
    "button|link|textbox|searchbox|combobox|checkbox|radio|menuitem|option|tab|switch|slider|spinbutton"
)
_OTHERS = (
    "RootWebArea|WebArea|StaticText|text|heading|generic|img|image|list|listitem|paragraph|row|cell|gridcell"
    "|columnheader|rowheader|table|rowgroup|navigation|main|banner|contentinfo|article|region|group|dialog"
    "|alert|form|menu|LabelText|strong|Section|/url"
)
_NODE = re.compile(
    rf"""\s*(?:- '?)?(?:\[[\w-]+\] |uid=\S+ )?(?:({_CONTROLS})|({_OTHERS}))"""
    r"""(?: ["'](.*?)["'](?=[\s,:]|$)|:| \[|$)"""
)


def read(source: Source) -> Document | None:
    if source.share(_NODE.match) < 0.5 or not any(
        (found := _NODE.match(line)) and found[3] is not None for line in source.sample
    ):
        return None
    document = Document(f"accessibility tree, {counted(len(source.lines), 'line')}", _LAYOUT)
    add_outline(document, source.lines, indentation)
    controls, headings = Counter[str](), []
    for index, unit in enumerate(document.units):
        found = _NODE.match(unit.text)
        if found is None:
            unit.pinned = index < 6  # The page's address and title.
            continue
        if found[1]:
            controls[found[1]] += 1
            unit.prior = 0.0 if found[1] in ("link", "option") else 0.7
        elif found[2] in ("heading", "dialog", "alert", "RootWebArea") and found[3]:
            headings.append(shorten(found[3], 60))
            unit.prior = 1.0
        elif not found[3] and found[2] != "text":
            unit.prior = -1.0
        # Depth is in the tree already, and deep indentation costs tokens.
        unit.text = " " * min(indentation(unit.text) // 2, 8) + unit.text.lstrip()
    if controls:
        document.summary.append(listed("Controls", [f"{role} {n}" for role, n in controls.most_common()]))
    if headings:
        document.summary.append(listed("Headings", headings))
    return document
