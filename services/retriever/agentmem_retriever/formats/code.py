"""Source code, in any language that indents. Its lines stay exact, so that an agent can edit from them."""

import re

from agentmem_retriever.units.document import NONE, Document, Layout, Source, Unit
from agentmem_retriever.units.splitting import add_block, indentation
from agentmem_retriever.wording import counted, listed

_LAYOUT = Layout(context_depth=3, neighbour_share=0.4, thrift=0.0, overview_share=1.0, summary_share=0.35)
# What `grep -n` puts before a line. The numbers of a plain read have been taken off already.
_NUMBERED = re.compile(r"\s*(\d+)(?:\t|[:|→-]|$)")
_CODE = re.compile(
    r"\s*(?:(?:def|class|import|return|elif|raise|assert|yield|func|fn|function|const|let|var|public|private"
    r"|protected|static|package|using|struct|impl|export|#include|#define|end|fi|done|SELECT|FROM|WHERE)\b"
    r"|from \S+ import|(?:if|for|while|with|else|try|except|finally)\b.*(?:[:{)]|then|do)$|@\w|//|/\*|\"\"\""
    r"|[\w.\[\]\"', ]{1,80} ?[-+*|:]?= ?\S|[\w.$>-]+\(.*[(),]$|[)\]}]+,?$)|.*[;{]$"
)
_MODIFIERS = (
    r"(?:(?:export|default|pub(?:\(\w+\))?|public|private|protected|static|final|abstract|async|unsafe) )*"
)
_DEFINITION = re.compile(
    rf"\s*{_MODIFIERS}(?:(?:def|class|fn|function\*?|func(?: \([^)]*\))?|struct|enum|interface|trait"
    r"|impl|module|namespace|type|object|fun) +([\w.$]+)(?![\w.$]| +\**\w+(?:\[\w*\])?[;,)])"
    r"|(?:const|let) (\w+)\b[^=]*= (?:async )?\(.*=> *[{(]$"
    r"|(?!(?:if|else|for|while|switch|catch|return|do|try|new|with|elif|await|yield|raise|assert)\b)"
    r"(?:[\w:<>\[\],*&]+ +){0,4}[*&]?([\w:~]+)\([^;=]*\)[\w\s:,<>\[\]|]*\{$)"
)
_BLOCK_CHARS = 300
_MIN_BLOCK_LINES = 3
_MAX_DEPTH = 20
_MAX_SIGNATURE_LINES = 8


def read(source: Source) -> Document | None:
    numbered = source.share(_NUMBERED.match) > 0.8

    def bare(line: str) -> str:
        found = _NUMBERED.match(line) if numbered else None
        return line[found.end() : 400] if found else line[:400]

    def number(at: int) -> int | str:
        found = _NUMBERED.match(source.lines[at]) if numbered else None
        return found[1] if found else source.number(at)

    definitions = source.share(lambda line: _DEFINITION.match(bare(line)))
    # Documentation can outweigh the code that it stands in.
    documented = definitions > 0 and any(sign in source.text for sign in ('"""', "/**"))
    if source.share(lambda line: _CODE.match(bare(line))) + 4 * definitions < (0.1 if documented else 0.3):
        return None
    lines = source.lines
    document = Document(f"source code, {counted(len(lines), 'line')}", _LAYOUT, material="source code")
    scopes: list[tuple[int, int]] = []
    outline: list[tuple[int, str]] = []
    start = 0

    def flush(end: int) -> None:
        nonlocal start
        add_block(
            document, lines[start:end], start + 1, scopes[-1][1] if scopes else NONE, max_chars=_BLOCK_CHARS
        )
        start = end

    for at, line in enumerate(lines):
        code = bare(line)
        if not code.strip() or at < start:
            continue
        depth = indentation(code)
        # A closing bracket still belongs to what it closes.
        while scopes and depth <= scopes[-1][0] and code.lstrip()[0] not in ")]}{":
            flush(at)
            scopes.pop()
        if at + 1 < len(lines) and bare(lines[at + 1]).strip() == "{":
            code += " {"
        if len(line) < 300 and len(scopes) < _MAX_DEPTH and (found := _DEFINITION.match(code)):
            flush(at)
            end = _signature_end(lines, at)
            outline.append((len(scopes), f"{found[1] or found[2] or found[3]} {number(at)}"))
            scopes.append(
                (
                    depth,
                    document.add(Unit("\n".join(lines[at:end]), scopes[-1][1] if scopes else NONE, at + 1)),
                )
            )
            start = end
        elif at - start > _MIN_BLOCK_LINES and not bare(lines[at - 1]).strip():
            flush(at)
    flush(len(lines))
    if numbered:
        for unit in document.units:
            unit.line = 0  # It has the file's numbers already.
    for title, level in (("Defines (name, line)", 0), ("Inside those", 1)):
        if names := [name for depth, name in outline if depth == level]:
            document.summary.append(listed(title, names, 1200))
    return document


def _signature_end(lines: list[str], start: int) -> int:
    """A short list of parameters stays with its function's name, over however many lines."""
    depth = chars = 0
    for at in range(start, min(start + _MAX_SIGNATURE_LINES, len(lines))):
        depth += lines[at].count("(") - lines[at].count(")")
        if (chars := chars + len(lines[at].strip())) > _BLOCK_CHARS:
            break
        if depth <= 0:
            return at + 1
    return start + 1
