"""Finding echoes: the parts of a reply that only repeat a memory or a private span.

An echo is left out of the reply's episode. It would outlive the memory's deletion, and could share
what is private. Hooks use this too, so it imports little.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

# Text that shows memories to a model holds this, so that it is not remembered a second time.
MARK = "agentmem-kv memory"
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_FILLERS = frozenset(
    "a an and are as assistant at be but by can do for from has have i if in is it my not of on or our s so "
    "that the there this to tool use user was we were will with you your withheld".split()
)
MASK = "[withheld]"
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")
# The label that stands before each memory in a quotation, in a pin, or in an MCP tool's result.
_LABEL = re.compile(r'(^- (?:\(.*?\) |\d{4}-.*:$)|\{"id": .{0,4000}?"text": )', re.MULTILINE)
_IS_PRIVATE = re.compile(r'(?:episode|fact|procedure|profile), private,|"visibility": "private"')
# What was captured is private only by default, and an agent's calls repeat it all the time.
_IS_CAPTURED = re.compile(r"\W{0,9}(?:user: |assistant: |tool [^\s(]{1,64}\()")
_NAME = re.compile(r"(?<=\w )[A-Z]\w+|\b\w*[\d_]\w*")
_SHARE = 0.5
# Of a call's arguments, this much is searched for echoes.
ARGUMENT_CHARS = 5000


def words_of(text: str) -> frozenset[str]:
    """The words by which one text is seen to repeat another."""
    return frozenset(word.lower() for word in WORD.findall(text)) - _FILLERS


def is_quotation(result: str) -> bool:
    """Whether a tool's result shows memories."""
    return MARK in result[:200]


class Source(NamedTuple):
    """The words of one memory or private span. Even a single name or number from it counts as an echo."""

    words: frozenset[str]
    names: frozenset[str]
    private: bool = False

    @classmethod
    def of(cls, text: str, *, private: bool) -> "Source":
        return cls(words_of(text), words_of(" ".join(_NAME.findall(text))), private)


class Echo(NamedTuple):
    # The words that the sentence took from its sources, and what can be kept of the sentence.
    taken: frozenset[str]
    rest: str
    private: bool


def sentences(text: str) -> list[str]:
    return _SENTENCE.split(text)


def memories_in(quotation: str) -> Iterator[Source]:
    before, *parts = _LABEL.split(quotation)
    if not parts:  # A client may have wrapped or escaped the quotation.
        yield Source.of(before.replace(MARK, ""), private="private" in before)
    for label, text in zip(parts[::2], parts[1::2], strict=True):
        yield Source.of(text, private=bool(_IS_PRIVATE.search(label)) and not _IS_CAPTURED.match(text))


def echo_of(
    sentence: str, sources: Iterable[Source], asked: frozenset[str], key: Callable[[str], str] = str
) -> Echo:
    """A sentence is dropped if it shares half of its own words, or half of a source's, with that source.

    In any other sentence, only the source's names are masked. Words that the user `asked` never count.
    If the sources and `asked` hold hashes of words, `key` makes those.
    """
    said = frozenset(map(key, words_of(sentence))) - asked
    taken = frozenset[str]()
    is_copy = False
    private = False
    for source in sources:
        shared = said & source.words
        copies = bool(shared) and len(shared) >= _SHARE * min(len(said), len(source.words - asked))
        if own := shared if copies else shared & source.names:
            # One word can be half of a short memory. So a sentence that says much more is kept.
            is_copy |= copies and len(said) < len(shared) / _SHARE + 3
            taken, private = taken | own, private or source.private
    rest = (
        "" if is_copy else WORD.sub(lambda word: MASK if key(word[0].lower()) in taken else word[0], sentence)
    )
    return Echo(taken, rest, private)
