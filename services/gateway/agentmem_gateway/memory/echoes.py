"""Keeping what a reply only repeats from memories out of its own episode.

Such a copy would outlive the memory's deletion, and could share a private one.
"""

import re
from collections.abc import Iterable

from agentmem_kv.memories import MARK

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_SENTENCE = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？\n])")
# How a quotation starts each memory, and what it says about it there.
_LABEL = re.compile(r"^- (?:\(.*?\) |\d{4}-.*:$)", re.MULTILINE)
_NAME = re.compile(r"(?<=\w )[A-Z]\w+|\w*[\d_]\w*")
_FILLERS = frozenset(
    "a an and are as assistant at be but by can do for from has have i if in is it my not of on or our s so "
    "that the there this to tool use user was we were will with you your".split()
)
_SHARE = 0.5


def _words(text: str) -> set[str]:
    return {each.lower() for each in _WORD.findall(text)} - _FILLERS


def without_echoes(reply: str, question: str, shown: Iterable[str]) -> str:
    """Drops each sentence that takes a name or a number from a memory, or half of either's words."""
    asked, known = _words(question), []
    for each in (
        memory for text in shown for memory in _LABEL.split(text) if MARK not in memory or "{" in memory
    ):
        known.append((_words(each) - asked, _words(" ".join(_NAME.findall(each))) - asked))

    def is_echo(sentence: str) -> bool:
        said = _words(sentence) - asked
        return any(
            shared and (shared & names or len(shared) >= _SHARE * min(len(said), len(words)))
            for words, names in known
            for shared in [said & words]
        )

    return "".join(each for each in _SENTENCE.split(reply) if not is_echo(each)) if known else reply
