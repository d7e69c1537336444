"""Which of several long texts holds what is sought. It parses none, which would take far longer."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from agentmem_retriever.search.query import STOP_WORDS
from agentmem_retriever.search.words import WORD, parts, term
from agentmem_retriever.selectors.grep import grep
from agentmem_retriever.telemetry import stage

_MAX_WORDS = 24
_ANCHORS = 3
_PLACES = 300
_WINDOW_CHARS = 250


@stage("locate")
def by_pattern(texts: Iterator[str], pattern: str) -> list[float]:
    return [float(bool(grep(text.split("\n"), pattern).body)) for text in texts]


@stage("locate")
def by_question(texts: Sequence[str], question: str) -> list[float]:
    """Scores each text by its best passage: the rarity, over all the texts, of the question's words in it."""
    words = [part for word in WORD.findall(question) for part in parts(word) if part not in STOP_WORDS]
    stems = list(dict.fromkeys(map(_beginning, words)))[:_MAX_WORDS]
    texts = [each.lower() for each in texts]
    counts = [{stem: text.count(stem) for stem in stems} for text in texts]
    passages = sum(map(len, texts)) / _WINDOW_CHARS
    rarity = {stem: math.log1p(passages / (1 + sum(each[stem] for each in counts))) for stem in stems}

    def best(text: str, count: dict[str, int]) -> float:
        anchors = sorted(filter(count.get, stems), key=lambda stem: -rarity[stem])[:_ANCHORS]
        windows = (
            text[max(0, at - _WINDOW_CHARS) : at + _WINDOW_CHARS]
            for anchor in anchors
            for at in islice(_places(text, anchor), _PLACES)
        )
        return max((sum(rarity[stem] for stem in stems if stem in each) for each in windows), default=0.0)

    return [best(*pair) for pair in zip(texts, counts, strict=True)]


def _beginning(word: str) -> str:
    """What a word shares with its stem, which is not always a prefix of it: "city" has "citi"."""
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(word, term(word), strict=False))
    return "".join(letter for letter, _ in shared) or word


def _places(text: str, stem: str) -> Iterator[int]:
    at = text.find(stem)
    while at >= 0:
        yield at
        at = text.find(stem, at + _WINDOW_CHARS)
