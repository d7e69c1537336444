"""Units as the models read them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import dropwhile

import numpy as np

from agentmem_kv.text import valid
from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.postings import Ints
from agentmem_retriever.search.words import WORD, parts, term
from agentmem_retriever.units.document import NONE, Unit

MAX_PASSAGES = 20_000
_PASSAGE_CHARS = 450
_HEADING_CHARS = 100
_PLAIN_WORD = re.compile(r"\W?[A-Za-z][A-Za-z'-]*[,.:]?")
_NAME = re.compile(r"([^\W\d_]{4,})[\d.]+[a-z]?")
_SENTENCE = re.compile(r"(?:[^\W\d_]+,? ){6}")
# Between the fields of JSON, of a table or of a CSV file.
_FIELD_BREAK = re.compile(r'(?<!\\)"|\t|\||[,;](?=[^\s\d])')
_LAST_QUESTION = re.compile(r"[^.!?\n]{1,150}\?(?=\s*(?:\[[^\]]*\])?$)")


@dataclass(frozen=True)
class Passages:
    texts: list[str]
    # For each unit, its text's position, or NONE.
    of_unit: Ints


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
    return Passages(list(positions), of_unit)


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


def is_prose(text: str) -> bool:
    """A script other than Latin may have no spaces by which to tell a sentence."""
    return bool(_SENTENCE.search(text)) or not text.isascii()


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
    """A field that holds a sentence stays as it is. Anything else is reduced to its words."""
    kept = dict[str, None]()
    for field in _FIELD_BREAK.split(text[: 2 * _PASSAGE_CHARS]):
        field = " ".join(field.split())
        if is_prose(field):
            # A log's line starts with its time and its level.
            kept[" ".join(dropwhile(lambda word: _is_label(word, is_noise), field.split()))] = None
        else:
            found = (part for word in WORD.findall(field) for part in parts(word) if not is_noise(part))
            named = (each if numbers and len(each) <= 10 else _name(each) for each in found)
            kept |= dict.fromkeys(filter(None, named))
    return valid(" ".join(kept).strip()[:_PASSAGE_CHARS])


def _name(word: str) -> str:
    """Empty for a number or an id. A name may end in a version, as "libssl3" does."""
    if word.isalpha():
        return word
    return found[1] if (found := _NAME.fullmatch(word)) else ""


def _is_label(word: str, is_noise: Callable[[str], bool]) -> bool:
    if not word.isascii():
        return False
    return not _PLAIN_WORD.fullmatch(word) or (word.isupper() and len(word) > 2 and is_noise(word.lower()))
