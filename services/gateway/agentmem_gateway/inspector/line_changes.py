"""Telling what kind of change was made to a line, and suggesting a pattern that matches such lines."""

import re
from itertools import pairwise, zip_longest

from agentmem_kv.settings import PART_GROUP

# In English, German, French and Spanish, whole and as `date` shortens them.
_MONTHS = (
    "jan(?:uary?|vier|v)?|ene(?:ro)?|feb(?:ruary?|rero)?|f[ée]v(?:rier|r)?|m[aä]r(?:ch|zo?|s)?|mrz|a[pb]r(?:il)?"
    "|avr(?:il)?|ma[yi]o?|jun(?:e|io?)?|juin|jul(?:y|io?)?|juil(?:let)?|aug(?:ust)?|ao[uû]t|agosto"
    "|sep(?:t|ti?emb(?:er|re))?|o[ck]t(?:ober|[ou]bre)?|nov(?:i?emb(?:er|re))?|d[eéi][cz](?:i?emb(?:er|re))?"
)
_DAYS = (
    "(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    "|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|mi[ée]rcoles|jueves|viernes|s[áa]bado|domingo"
    # These are also common words, so they count only before a date.
    r"|(?:mo|di|mi|do|fr|sa|so|lun|mer|mié|jeu|jue|ven|vie|sam|sáb|dim|dom)(?=[.,]* +\d\d?[. ])"
)
_CALENDAR_WORDS = f"{_MONTHS}|{_DAYS}"
_TIME_PART = re.compile(rf"\b(?:{_CALENDAR_WORDS}|[ap]m)\b|\d+(?:st|nd|rd|th)?", re.IGNORECASE)
_TIME = re.compile(
    rf"\d:\d\d|\d{{4}}[-/.]\d\d?[-/.]\d|\d[/.]\d\d?[/.]\d\d|\b(?:{_CALENDAR_WORDS})\b|\b1\d{{9}}(?:\d{{3}})?\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\w+/-]+=*|\s+|.")
_NONCE = re.compile(r"[\w+/-]{8,}=*|[0-9a-fA-F]{4,}")
_SPECIAL = re.compile(r"[\\.^$|?*+()\[\]{}]")
# "31. Dezember" is no end.
_SENTENCE_END = re.compile(
    rf"(?<=[^\sA-Z.][.!?])(?!(?<=\d\.) +(?i:{_MONTHS})\b)\s+(?=[A-Z]|\d\d?:\d\d)"
    r"|(?<=[A-Z]{2}[.!?])\s+(?=[A-Z])"
)
_CLAUSE_END = re.compile(r"(?<=[a-z\d][,;.])\s+(?=[a-z]+ )")
_MIN_LABEL_LETTERS = 3
_PATTERN_CHARS = 200
_MOST_PARTS = 5


def cause_of(old: str, new: str) -> str | None:
    """Returns "timestamp", "nonce", or None for any other edit."""
    if _TIME.search(old) and _TIME.search(new) and _without_times(old) == _without_times(new):
        return "timestamp"
    before, after = _WORD.findall(old), _WORD.findall(new)
    changed = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    if len(before) == len(after) and 0 < len(changed) <= 3 and all(_are_random(*pair) for pair in changed):
        return "nonce"
    return None


def _without_times(line: str) -> list[str]:
    return _TIME_PART.sub("", line).split()


def _are_random(first: str, second: str) -> bool:
    both = first + second
    unlike_words = any(map(str.isdigit, both)) or (
        sum(map(str.isupper, both)) > len(both) // 4 and not both.isupper()
    )
    return bool(_NONCE.fullmatch(first) and _NONCE.fullmatch(second)) and unlike_words


def holds_more(line: str) -> bool:
    """Whether the line says so much besides its changing part that it should not be moved whole."""
    return len(line) > _PATTERN_CHARS or bool(_SENTENCE_END.search(line) or _CLAUSE_END.search(line))


def changed_sentences(old: str, new: str) -> list[tuple[str, str]]:
    """For the first few sentences that differ: the clauses that do, or the words around the change."""
    pairs = zip_longest(_SENTENCE_END.split(old), _SENTENCE_END.split(new), fillvalue="")
    changed = [pair for pair in pairs if pair[0] != pair[1]][:_MOST_PARTS] or [(old, new)]
    return [_changed_clauses(*pair) for pair in changed]


def _changed_clauses(old: str, new: str) -> tuple[str, str]:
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
    words, changing = _changing_words(old, new)
    has_anchor = any(word[0].isalpha() and not varies for word, varies in zip(words, changing, strict=True))
    # Without a word that stays, only its digits may vary, or it would match any words.
    pattern = _general(words, changing) if has_anchor else re.sub(r"\d+", r"\\d+", _escaped("".join(words)))
    return f"(?P<{PART_GROUP}>{pattern})"


def pattern_for(old: str, new: str) -> str:
    """Matches the line's label if it has one. Otherwise it matches the line, whatever its changing words."""
    words, changing = _changing_words(old, new)
    label = "".join(words[: changing.index(True)] if True in changing else words).rstrip()
    if sum(map(str.isalpha, label)) >= _MIN_LABEL_LETTERS and label.endswith((":", "=")):
        return "^" + _escaped(label)
    return f"^{_general(words, changing)}$"


def _changing_words(old: str, new: str) -> tuple[list[str], list[bool]]:
    new, earlier = new[:_PATTERN_CHARS], set(_WORD.findall(old[: 2 * _PATTERN_CHARS]))
    words, times = [*_WORD.finditer(new)], [found.start() for found in _TIME_PART.finditer(new)]
    changing = [
        not word[0].isspace()
        and (word[0] not in earlier or any(word.start() <= at < word.end() for at in times))
        for word in words
    ]
    return [word[0] for word in words], changing


def _general(words: list[str], changing: list[bool]) -> str:
    """A number may be padded with spaces, as in "Jan  1"."""
    pieces = [r"\S+" if varies else _escaped(word) for word, varies in zip(words, changing, strict=True)]
    for at, (word, next_word) in enumerate(pairwise(words)):
        if word.isspace() and next_word[0].isdigit():
            pieces[at] = " +" if not word.strip(" ") else word
    return "".join(pieces)


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
