"""A question, as weighted things to look for in one index."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from agentmem_retriever.dates import NUMBER_WORDS, find_moments
from agentmem_retriever.search.vocabulary import Vocabulary
from agentmem_retriever.search.words import CJK, WORD, parts, term, terms

Phrase = tuple[str, ...]

STOP_WORDS = frozenset(
    (
        "a about after again all also am an and any are as at be because been before being both but by "
        "can could d did do does doing don during each for from had has have having he her here hers him "
        "his how i if in into is it its just likely ll m many me mention mentioned might much my of "
        "on or our please re s shall she should so some such t tell than that the their them then there "
        "these they this those to us ve very was we were what when where which while who whom whose "
        "why will with would you your "
        "的 了 是 在 吗 呢 么 什 哪 多 少 个 一 有 和 里 は が の を に で か す と"
    ).split()
)
_IDENTIFIER = re.compile(rf"[^\W{CJK}]+(?:(?:[-./:@,]|::)[^\W{CJK}]+)*")
_GROUPED_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_ARGUMENTS_WEIGHT = 0.3
_REMARKS_WEIGHT = 0.3
_PAIR_WEIGHT = 0.15
_RELATIVE_SHARE = 0.3
_MIN_STEM_CHARS = 4
_MAX_WORDS = 300


@dataclass(frozen=True)
class Query:
    question: str
    arguments: str = ""
    remarks: str = ""

    @property
    def text(self) -> str:
        """For the models, which read one short text."""
        return self.question.strip() or f"{self.remarks} {self.arguments}".strip()


@dataclass
class Target:
    """One thing to look for, with each of its spellings and how much a match on that counts."""

    weight: float
    spellings: dict[Phrase, float] = field(default_factory=dict)
    # A word or a date of the question itself, as opposed to a pair of its words or an argument.
    essential: bool = False
    # How the question spells it.
    word: str = ""


def targets(query: Query, index: Vocabulary) -> list[Target]:
    found: dict[Phrase, Target] = {}
    sources = (query.question, 1.0), (query.arguments, _ARGUMENTS_WEIGHT), (query.remarks, _REMARKS_WEIGHT)
    for position, (text, weight) in enumerate(sources):
        own = list(_targets(text, index))
        # A long task statement says less with each word than a short question does, and must not
        # drown the call's own arguments.
        damping = min(1.0, (25 / len(own)) ** 0.5) if own else 1.0
        for target in own:
            target.weight *= weight * damping
            target.essential &= position == 0
            earlier = found.setdefault(next(iter(target.spellings)), target)
            earlier.weight = max(earlier.weight, target.weight)
    return list(found.values())


def _targets(text: str, index: Vocabulary) -> Iterator[Target]:
    plain = text
    for moment in find_moments(text):
        spellings = {terms(each): 1.0 for each in moment.spellings}
        if moment.epoch:
            spellings |= {
                (each,): 1.0 for each in [moment.epoch, *index.terms_holding(moment.epoch, at_start=True)]
            }
        yield Target(1.0, spellings, True, text[moment.start : moment.end])
        plain = plain[: moment.start] + "\0" * (moment.end - moment.start) + plain[moment.end :]
    weights: dict[str, float] = {}
    for identifier in _IDENTIFIER.findall(plain)[:_MAX_WORDS]:
        split = [part for word in WORD.findall(identifier) for part in parts(word)]
        if len(split) > 1:
            yield Target(1.0, _whole(identifier, split), True, identifier)
            weights |= dict.fromkeys(split, 1 / len(split) ** 0.5)
    words = [part for word in WORD.findall(plain)[:_MAX_WORDS] for part in parts(word)]
    for word in dict.fromkeys(words):
        if word not in STOP_WORDS and word != "\0":
            is_character = len(word) == 1 and not word.isascii()
            yield Target(
                0.4 if is_character else weights.get(word, 1.0),
                _spellings(word, index),
                word not in weights,
                word,
            )
    for first, second in dict.fromkeys(pairwise(words)):
        if "\0" not in (first, second) and not {first, second} & STOP_WORDS:
            is_word = len(first) == len(second) == 1 and not first.isascii()
            spellings = {(term(first), term(second)): 1.0, (term(first + second),): 1.0}
            yield Target(0.7 if is_word else _PAIR_WEIGHT, spellings)
            # "Timed out" is also written "timeout".
            if not is_word and first != term(first) and (joined := term(term(first) + second)) in index:
                yield Target(1.0, {(joined,): 1.0})


def _whole(identifier: str, split: list[str]) -> dict[Phrase, float]:
    spellings = {tuple(map(term, split)): 1.0, (term("".join(split)),): 1.0}
    if _GROUPED_NUMBER.fullmatch(identifier):
        spellings[terms(identifier.replace(",", "."))] = 1.0
    return spellings


def _spellings(word: str, index: Vocabulary) -> dict[Phrase, float]:
    stem = term(word)
    spellings: dict[Phrase, float] = {(stem,): 1.0}
    if compound := index.parts_of(word):
        spellings[compound] = 1.0
    if word in NUMBER_WORDS[2:]:
        spellings[(str(NUMBER_WORDS.index(word)),)] = 0.5
    elif _NUMBER.fullmatch(word) and len(word) < 20:
        whole, point, fraction = word.partition(".")
        grouped = f"{int(whole):,}"
        others = [
            grouped + point + fraction,
            f"{grouped.replace(',', '.')},{fraction}" if point else grouped.replace(",", "."),
        ]
        spellings |= {terms(each): 1.0 for each in others}
        # 6.61 is also 6.610, and 1.2 starts 1.2.3.
        longer = [*index.terms_holding(stem if point else f"{stem}.0", at_start=True), f"{stem}.0"]
        spellings |= {(each,): 0.5 for each in longer if point or not each.partition(".")[2].strip("0")}
    elif len(stem) >= _MIN_STEM_CHARS:
        longer = index.terms_holding(stem, at_start=len(stem) < 6 and stem in index)
        shorter = [
            stem[:length] for length in range(_MIN_STEM_CHARS, min(len(stem), 12)) if stem[:length] in index
        ]
        spellings |= {(each,): _RELATIVE_SHARE for each in longer + shorter[-1:]}
        if stem not in index and stem.isalpha() and len(stem) > _MIN_STEM_CHARS:
            spellings |= {(each,): 0.7 for each in index.terms_like(stem)}
    return spellings
