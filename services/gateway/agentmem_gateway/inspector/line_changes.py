"""Telling what kind of change was made to a line, and suggesting a pattern that matches such lines."""

import re
from itertools import zip_longest

from agentmem_kv.settings import PART_GROUP

_MONTHS = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
)
_CALENDAR_WORDS = (
    rf"{_MONTHS}|nov(?:ember)?|dec(?:ember)?|(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
)
_TIME_PART = re.compile(rf"\b(?:{_CALENDAR_WORDS}|[ap]m)\b|\d+(?:st|nd|rd|th)?", re.IGNORECASE)
_TIME = re.compile(
    rf"\d:\d\d|\d{{4}}[-/.]\d\d?[-/.]\d|\d[/.]\d\d?[/.]\d\d|\b(?:{_CALENDAR_WORDS})\b|\b1\d{{9}}(?:\d{{3}})?\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\w+/-]+=*|\s+|.")
_NONCE = re.compile(r"[\w+/-]{8,}=*|[0-9a-fA-F]{4,}")
_SPECIAL = re.compile(r"[\\.^$|?*+()\[\]{}]")
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z.][.!?])\s+(?=[A-Z])|(?<=[A-Z]{2}[.!?])\s+(?=[A-Z])")
_CLAUSE_END = re.compile(r"(?<=[a-z\d][,;.])\s+(?=[a-z]+ )")
_MIN_LABEL_LETTERS = 3
_PATTERN_CHARS = 200


def cause_of(old: str, new: str) -> str | None:
    """Returns "timestamp", "nonce", or None for any other edit."""
    if _TIME.search(old) and _TIME.search(new) and _TIME_PART.sub("", old) == _TIME_PART.sub("", new):
        return "timestamp"
    before, after = _WORD.findall(old), _WORD.findall(new)
    changed = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    if len(before) == len(after) and 0 < len(changed) <= 3 and all(_are_random(*pair) for pair in changed):
        return "nonce"
    return None


def _are_random(first: str, second: str) -> bool:
    both = first + second
    unlike_words = any(map(str.isdigit, both)) or (
        sum(map(str.isupper, both)) > len(both) // 4 and not both.isupper()
    )
    return bool(_NONCE.fullmatch(first) and _NONCE.fullmatch(second)) and unlike_words


def holds_more(line: str) -> bool:
    """Whether the line says so much besides its changing part that it should not be moved whole."""
    return len(line) > _PATTERN_CHARS or bool(_SENTENCE_END.search(line) or _CLAUSE_END.search(line))


def changed_sentences(old: str, new: str) -> tuple[str, str]:
    """The clauses that differ in the first sentence that does. If long, the words around the change."""
    pairs = zip_longest(_SENTENCE_END.split(old), _SENTENCE_END.split(new), fillvalue="")
    old, new = next((pair for pair in pairs if pair[0] != pair[1]), (old, new))
    clauses = list(zip_longest(_CLAUSE_END.split(old), _CLAUSE_END.split(new), fillvalue=""))
    if changed := [index for index, pair in enumerate(clauses) if pair[0] != pair[1]]:
        old, new = (" ".join(side) for side in zip(*clauses[changed[0] : changed[-1] + 1], strict=True))
    if len(new) <= _PATTERN_CHARS:
        return old, new
    before, after = old.split(" "), new.split(" ")
    first = next((index for index, pair in enumerate(zip_longest(before, after)) if pair[0] != pair[1]), 0)
    around = slice(max(0, first - 3), first + 3)
    return " ".join(before[around]), " ".join(after[around])


def pattern_for_part(old: str, new: str) -> str:
    """Matches this part of a line, whatever its changing words, and moves nothing else."""
    return f"(?P<{PART_GROUP}>{_general(*_changing_words(old, new))})"


def pattern_for(old: str, new: str) -> str:
    """Matches the line's label if it has one. Otherwise it matches the line, whatever its changing words."""
    words, changing = _changing_words(old, new)
    label = "".join(words[: changing.index(True)] if True in changing else words).rstrip()
    if sum(map(str.isalpha, label)) >= _MIN_LABEL_LETTERS and label.endswith((":", "=")):
        return "^" + _escaped(label)
    return f"^{_general(words, changing)}$"


def _changing_words(old: str, new: str) -> tuple[list[str], list[bool]]:
    words, earlier = _WORD.findall(new[:_PATTERN_CHARS]), set(_WORD.findall(old[: 2 * _PATTERN_CHARS]))
    return words, [word not in earlier or bool(_TIME_PART.search(word)) for word in words]


def _general(words: list[str], changing: list[bool]) -> str:
    return "".join(r"\S+" if varies else _escaped(word) for word, varies in zip(words, changing, strict=True))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
