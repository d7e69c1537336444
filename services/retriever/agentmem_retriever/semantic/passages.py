"""Units as the models read them."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from agentmem_kv.text import valid
from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.postings import Ints
from agentmem_retriever.search.words import WORD, parts, term
from agentmem_retriever.units.document import NONE, Unit

MAX_PASSAGES = 20_000
_PASSAGE_CHARS = 450
_HEADING_CHARS = 100
_SENTENCE = re.compile(r"(?:[^\W\d_]+,? ){6}")
_LAST_QUESTION = re.compile(r"[^.!?\n]{1,150}\?(?=\s*(?:\[[^\]]*\])?$)")


@dataclass(frozen=True)
class Passages:
    texts: list[str]
    # For each unit, its text's position, or NONE.
    of_unit: Ints
    digest: str


def cut_passages(original: Original) -> Passages:
    """Units that differ only in numbers and ids mean the same, and share one passage."""
    units, is_noise = original.units, _noise_test(original)
    positions: dict[str, int] = {}
    of_unit = np.full(len(units), NONE, np.int32)
    for index, unit in enumerate(units):
        text = (
            _said(unit) if unit.speaker else _words(f"{unit.keywords} {unit.text}", is_noise, numbers=False)
        )
        if text and (text in positions or len(positions) < MAX_PASSAGES):
            of_unit[index] = positions.setdefault(text, len(positions))
    return Passages(list(positions), of_unit, hashlib.sha256("\0".join(positions).encode()).hexdigest())


def in_context(original: Original, index: int) -> str:
    """For the reranker, which judges a unit by itself and so needs its heading."""
    units, is_noise = original.units, _noise_test(original)
    unit, above = units[index], units[index].parent
    if unit.speaker:
        return _spoken(units, index)
    while above != NONE and not units[above].text:
        above = units[above].parent
    heading = (
        "" if above == NONE else _words(units[above].text, is_noise, numbers=True)[:_HEADING_CHARS] + ": "
    )
    return heading + _words(f"{unit.keywords} {unit.text}", is_noise, numbers=True)


def _said(turn: Unit) -> str:
    """Without the speaker, whose name would outweigh the meaning of a short turn."""
    lead = re.match(rf"(?:.{{0,45}}?{re.escape(turn.speaker)}.{{0,130}}?(?::(?:\s|$)|：|> ))?", turn.text)
    return valid(turn.text[lead.end() if lead else 0 :][:_PASSAGE_CHARS])


def _spoken(units: Sequence[Unit], index: int) -> str:
    """A reply often makes sense only after the question that it answers."""
    before = units[index - 1] if index else None
    asked = before and before.speaker != units[index].speaker and _LAST_QUESTION.search(_said(before)[-200:])
    return valid((f"{asked[0].strip()} " if asked else "") + units[index].text[:_PASSAGE_CHARS])


def _noise_test(original: Original) -> Callable[[str], bool]:
    """A word that most units have, such as "Running" in a list of pods, only blurs their meaning."""
    return cache(lambda word: original.index.is_everywhere(term(word)))


def _words(text: str, is_noise: Callable[[str], bool], *, numbers: bool) -> str:
    """Sentences stay as they are. Anything else is reduced to its words."""
    text = " ".join(text[: 2 * _PASSAGE_CHARS].split())
    if not _SENTENCE.search(text) and text.isascii():
        found = [part for word in WORD.findall(text) for part in parts(word) if not is_noise(part)]
        text = " ".join(
            dict.fromkeys(each for each in found if each.isalpha() or (numbers and len(each) <= 10))
        )
    return valid(text[:_PASSAGE_CHARS])
