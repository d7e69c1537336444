"""Putting the parts of a system prompt in the order of how often they change. Nothing moves unasked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import re2

from agentmem_canonicalizer.system import Content, Part
from agentmem_kv.settings import PART_GROUP, Band
from agentmem_kv.text import valid

_TAG = re.compile(r"<(/?)agentmem:(stable|context|volatile|per-request)>")
_MOVED: tuple[Band, ...] = ("context", "volatile")


@dataclass(frozen=True)
class Arranged:
    # By the index of the message. A message that has lost all its text is left out.
    contents: dict[int, Content]
    # The per-request texts, as the client wrote them.
    per_request: list[str]


class Bands:
    def __init__(self, patterns: Mapping[Band, Sequence[str]]) -> None:
        # Of several that match a line, the band that changes most wins.
        order: tuple[Band, ...] = ("per_request", "volatile", "context", "stable")
        self._patterns = [(band, re2.compile(each)) for band in order for each in patterns.get(band, ())]
        self._of_parts = [named for named in self._patterns if PART_GROUP in named[1].groupindex]
        self._of_lines = [named for named in self._patterns if PART_GROUP not in named[1].groupindex]

    def arrange(self, contents: Sequence[Content]) -> Arranged:
        """Stable and unmarked text stays in place. Context and then volatile text go to the very end."""
        taken: dict[str, list[str]] = {band: [] for band in (*_MOVED, "per_request")}
        kept = [self._sift(content, taken) for content in contents]
        if moved := "\n\n".join(text for band in _MOVED for text in taken[band]):
            kept[-1] = _extended(kept[-1], moved)
        return Arranged(
            {index: new for index, new in enumerate(kept) if new == contents[index] or not _is_empty(new)},
            taken["per_request"],
        )

    def _sift(self, content: Content, taken: dict[str, list[str]]) -> Content:
        """Returns the stable content, and adds the rest to `taken`."""
        if isinstance(content, str):
            return self._stable(content, taken)
        parts = [
            part if part.text is None else replace(part, text=self._stable(part.text, taken))
            for part in content
        ]
        return [new for new, old in zip(parts, content, strict=True) if new == old or new.text]

    def _stable(self, text: str, taken: dict[str, list[str]]) -> str:
        stable, previous = [], None
        for block, band, line in self._lines(text):
            if band == "stable":
                stable.append(line)
            elif (block, band) == previous:
                taken[band][-1] += line
            elif line.strip():
                taken[band].append(line)
            else:
                continue
            previous = block, band
        for pieces in taken.values():
            pieces[:] = [each.strip("\r\n") for each in pieces]
        return "".join(stable)

    def _lines(self, text: str) -> Iterator[tuple[int, str, str]]:
        """Each line with its band, and a number that it shares with the lines marked together with it."""
        for block, (marked, piece) in enumerate(_marked(text)):
            for line in piece.splitlines(keepends=True) if self._patterns else [piece]:
                for named, part in self._named(line):
                    yield block, named if named == "per_request" else marked or named or "stable", part

    def _named(self, line: str) -> Iterator[tuple[Band | None, str]]:
        """Cuts out the parts that patterns name. What is left of the line has one band."""
        for band, pattern in self._of_parts:
            spans = [found.span(pattern.groupindex[PART_GROUP]) for found in pattern.finditer(valid(line))]
            spans = [(start, end) for start, end in spans if start < end]
            yield from ((band, f"{line[start:end]}\n") for start, end in spans)
            edges = [0, *(edge for span in spans for edge in span), len(line)]
            line = "".join(line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        plain = valid(line.rstrip())
        yield next((band for band, pattern in self._of_lines if plain and pattern.search(plain)), None), line


def _marked(text: str) -> Iterator[tuple[str | None, str]]:
    """Cuts the text at matched pairs of tags, of which the innermost counts. Any other tag is text."""
    paired: list[re.Match[str]] = []
    opened: list[re.Match[str]] = []
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opened.append(tag)
        elif opened and opened[-1][2] == tag[2]:
            paired += [opened.pop(), tag]
    bands: list[str | None] = [None]
    start = outer_start = 0
    for tag in sorted(paired, key=lambda each: each.start()):
        yield bands[-1], text[start : tag.start()]
        if tag[1]:
            bands.pop()
        else:
            outer_start = tag.start() if len(bands) == 1 else outer_start
            bands.append(tag[2].replace("-", "_"))
        start = tag.end()
        # A tag on a line of its own takes that line with it, as does a whole line that moves.
        moves = tag[1] and tag[2] != "stable" and len(bands) == 1
        if any(
            at == 0 or text[at - 1] == "\n" for at in (tag.start(), outer_start if moves else tag.start())
        ):
            start += next((len(end) for end in ("\n", "\r\n") if text.startswith(end, start)), 0)
    yield None, text[start:]


def _extended(content: Content, text: str) -> Content:
    if isinstance(content, list):
        return [*content, Part(text)]
    return f"{content.rstrip()}\n\n{text}" if content.strip() else text


def _is_empty(content: Content) -> bool:
    return not (content.strip() if isinstance(content, str) else content)
