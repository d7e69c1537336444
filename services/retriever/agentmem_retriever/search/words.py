"""How text falls into the terms that are searched."""

import re
import threading
from functools import lru_cache
from itertools import chain

import Stemmer

CJK = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Parts units, so that no phrase runs from one into the next.
BREAK = "\x00"
# Scripts without spaces are cut into characters; a question finds their words as phrases.
# The first alternative is only a quick way to the commonest words.
WORD = re.compile(rf"[A-Za-z]++(?![^\W_])|{BREAK}|\d+(?:\.\d+)+|[{CJK}]|[^\W_{CJK}]+(?:(?<=\d)(?:\.\d+)+)?")
_HUMP = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[A-Z][a-z])|(?<=\d)T(?=\d)|(?<=\d)Z$"
)
_NUMBER = re.compile(r"v?0*(\d[\d.]*)(?:st|nd|rd|th)?")
_MAX_WORD_CHARS = 80
_COMMON_CHARS = 20
# What a stemmer cannot relate.
_IRREGULAR = {
    form: forms.split()[0]
    for forms in (
        "go went gone, buy bought, make made, take took taken, get got gotten, see saw seen, "
        "give gave given, run ran, meet met, win won, lose lost, find found, think thought, tell told, "
        "say said, "
        "write wrote written, eat ate eaten, drink drank, drive drove driven, fly flew flown, teach taught, "
        "bring brought, build built, send sent, pay paid, spend spent, sell sold, feel felt, keep kept, "
        "begin began begun, break broke broken, choose chose chosen, come came, draw drew drawn, fall fell, "
        "grow grew grown, hear heard, hold held, know knew known, ride rode, sing sang sung, sleep slept, "
        "speak spoke spoken, swim swam, throw threw thrown, wear wore worn, catch caught, become became, "
        "child children, person people, man men, woman women, index indices, mother mom mum, father dad"
    ).split(", ")
    for form in forms.split()[1:]
}
_local = threading.local()


def parts(word: str) -> list[str]:
    """The lower-case parts of one match of WORD: `parseHTTPBody` has three."""
    if word.islower() or word == word.lower() or (word.istitle() and word.isalpha()):
        return [word[:_MAX_WORD_CHARS].lower()]
    return [part.lower() for part in _HUMP.split(word[:_MAX_WORD_CHARS]) if part]


def term(part: str) -> str:
    if not part.isalpha():
        if part[0] in "123456789" and part[-1].isdigit():
            return part
        number = _NUMBER.fullmatch(part)
        return number[1] if number else part
    if not hasattr(_local, "stem"):  # A stemmer has state.
        _local.stem = Stemmer.Stemmer("english", 0).stemWord
    return str(_local.stem(_IRREGULAR.get(part, part)))


def word_terms(word: str) -> tuple[str, ...]:
    """The terms of one match of WORD."""
    is_common = word.isalpha() and len(word) <= _COMMON_CHARS
    return _common_terms(word) if is_common else tuple(map(term, parts(word)))


@lru_cache(50_000)
def _common_terms(word: str) -> tuple[str, ...]:
    return tuple(map(term, parts(word)))


def terms(text: str) -> tuple[str, ...]:
    return tuple(chain.from_iterable(map(word_terms, WORD.findall(text))))
