"""Cutting text into units of a readable size."""

import re
from collections.abc import Iterator, Sequence

from agentmem_kv.references import omission
from agentmem_retriever.units.document import NONE, Document, Unit, bulk

PIECE_CHARS = 500
_BLOB_CHARS = 300
# A list's item that is as long as a sentence stands alone, since it is about something of its own.
_ITEM, _ITEM_CHARS = re.compile(r" {0,3}(?:[-*•]|\d{1,3}\.) \w"), 45
_BLOB = re.compile(rf"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{{{_BLOB_CHARS},}}={{0,2}}")
_BREAKS = [
    re.compile(each) for each in (r"\n", r"[.!?][\"')\]]?\s|[。！？]", r"[;,]\s|[，；、]", r"\s", r"[,;>}]")
]


def without_blobs(text: str) -> str:
    """Replaces long runs of base64 or hex, which no model can read, by a description."""
    return _BLOB.sub(_describe, text) if len(text) >= _BLOB_CHARS else text


def _describe(found: re.Match[str]) -> str:
    run = found[0]
    if sum(map(run.count, "/_-")) > len(run) // 10 or not any(map(str.isdigit, run)):
        return run  # A path, a rule, or a sequence of letters.
    return omission(f"{len(run)} characters of encoded data")


def pieces(text: str, max_chars: int = PIECE_CHARS) -> Iterator[str]:
    """Cuts at the strongest break in the last third of each piece. Nothing is dropped but blobs."""
    text, start = without_blobs(text), 0
    max_chars = max_chars * len(text) // bulk(text) if text else max_chars
    while len(text) - start > max_chars:
        earliest, end = start + max_chars * 2 // 3, start + max_chars
        for pattern in _BREAKS:
            if found := pattern.search(text, earliest, end):
                end = found.end()
                break
        yield text[start:end]
        start = end
    yield text[start:]


def add_line(document: Document, text: str, number: int, parent: int = NONE, prior: float = 0.0) -> int:
    """Adds one line, in pieces if it is long, and returns the index of its last unit."""
    if bulk(text) <= _BLOB_CHARS:
        return document.add(Unit(text, parent, number, prior=prior))
    for position, piece in enumerate(pieces(text)):
        document.add(Unit(piece.rstrip("\n"), parent, number, "…" if position else "", prior=prior))
    return len(document.units) - 1


def add_block(
    document: Document,
    lines: Sequence[str],
    number: int,
    parent: int = NONE,
    *,
    max_chars: int = 320,
    prior: float = 0.0,
) -> None:
    """Adds consecutive lines, the first of which has this number, several to a unit."""
    start = chars = 0

    def flush(end: int) -> None:
        if end > start:
            document.add(Unit("\n".join(lines[start:end]), parent, number + start, prior=prior))

    for at, line in enumerate(lines):
        if bulk(line) > _BLOB_CHARS:
            flush(at)
            add_line(document, line, number + at, parent, prior)
            start, chars = at + 1, 0
            continue
        # Indentation costs next to nothing in tokens, but each line costs its number.
        size = bulk(line.strip()) + 8
        starts_item = chars > _ITEM_CHARS and _ITEM.match(line)
        if starts_item or (chars + size > max_chars and line.strip()):
            flush(at)
            start, chars = at, 0
        chars += size
    flush(len(lines))


def paragraphs(lines: Sequence[str], start: int = 0) -> Iterator[tuple[int, int]]:
    """The start and end of each run of filled lines."""
    first = None
    for at in range(start, len(lines)):
        if lines[at].strip():
            first = at if first is None else first
        elif first is not None:
            yield first, at
            first = None
    if first is not None:
        yield first, len(lines)


def indentation(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))
