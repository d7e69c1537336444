"""Keeping what a reply only repeats from memories, or from private spans, out of its own episode.

Such a copy would outlive the memory's deletion, and could share what is private.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agentmem_kv.memories import MARK, PRIVATE

MASK = "[withheld]"
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")
# How a quotation, a pin or an MCP tool starts each memory, and what it says about it there.
_LABEL = re.compile(r'(^- (?:\(.*?\) |\d{4}-.*:$)|\{"id": .{0,4000}?"text": )', re.MULTILINE)
_IS_PRIVATE = re.compile(rf'(?:episode|fact|procedure), {PRIVATE},|"visibility": "{PRIVATE}"')
_NAME = re.compile(r"(?<=\w )[A-Z]\w+|\b\w*[\d_]\w*")
_FILLERS = frozenset(
    "a an and are as assistant at be but by can do for from has have i if in is it my not of on or our s so "
    "that the there this to tool use user was we were will with you your withheld".split()
)
_SHARE = 0.5


@dataclass(frozen=True)
class Source:
    """The words of one memory or span. A single name or number gives it away."""

    words: frozenset[str]
    names: frozenset[str]
    private: bool = False

    @classmethod
    def of(cls, text: str, *, private: bool) -> "Source":
        return cls(words_of(text), words_of(" ".join(_NAME.findall(text))), private)


@dataclass(frozen=True)
class Echo:
    # The words that it has taken, and what can be kept of it.
    taken: frozenset[str]
    rest: str
    private: bool


def words_of(text: str) -> frozenset[str]:
    return frozenset(each.lower() for each in _WORD.findall(text)) - _FILLERS


def sentences(text: str) -> list[str]:
    return _SENTENCE.split(text)


def memories_in(quotation: str) -> Iterator[Source]:
    before, *parts = _LABEL.split(quotation)
    if not parts:  # A client may have wrapped or escaped it.
        yield Source.of(before.replace(MARK, ""), private=PRIVATE in before)
    for label, text in zip(parts[::2], parts[1::2], strict=True):
        yield Source.of(text, private=bool(_IS_PRIVATE.search(label)))


def echo_of(sentence: str, sources: Iterable[Source], asked: frozenset[str]) -> Echo:
    """A sentence that shares half of either's words is left out. Of any other, the names are."""
    said, taken, is_copy, private = words_of(sentence) - asked, frozenset[str](), False, False
    for source in sources:
        shared = said & source.words
        copies = bool(shared) and len(shared) >= _SHARE * min(len(said), len(source.words - asked))
        if own := shared if copies else shared & source.names:
            # Of a short memory, one word is half. A sentence that says much more is still worth keeping.
            is_copy |= copies and len(said) < len(shared) / _SHARE + 3
            taken, private = taken | own, private or source.private
    rest = "" if is_copy else _WORD.sub(lambda word: MASK if word[0].lower() in taken else word[0], sentence)
    return Echo(taken, rest, private)
