"""What a question asks for beyond its words: who spoke, what kind of statement, which end of the text.

Weights are log odds on the scale of the lexical score.
"""

import re
from collections.abc import Sequence

import numpy as np

from agentmem_retriever.search.index import Index
from agentmem_retriever.search.postings import Floats
from agentmem_retriever.search.words import terms
from agentmem_retriever.units.document import Unit

USERS = {"user", "human", "customer", "me", "用户"}
ASSISTANTS = {"assistant", "ai", "bot", "agent", "gpt", "model", "助手"}
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Mm]e)\b|我")
# In these, the user speaks only as the one who asks.
_ASKING = re.compile(
    r"\b(?:(?:tell|show|give|get|find|send|help|let|for|to) me"
    r"|I(?:'d| would)? (?:want|need|like|wonder|forgot))\b"
    r"|告诉我|给我|帮我",
    re.IGNORECASE,
)
_WHAT_YOU_SAID = re.compile(
    r"\byou(?: had|'ve| have)? (?:\w+ed|said|told|gave|wrote|made)\b|\byour\b|\bdid you\b|\bremind me\b"
    r"|\b(?:previous|last|earlier) (?:chat|conversation)\b",
    re.IGNORECASE,
)
_WHEN = re.compile(r"\bwhen\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b", re.IGNORECASE)
_LATEST = re.compile(r"\b(?:the last|latest|final|most recent|newest|at the end)\b", re.IGNORECASE)
_EARLIEST = re.compile(r"\b(?:the first|earliest|oldest|at the start)\b", re.IGNORECASE)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d)?")
_TIME = terms(
    "yesterday today tomorrow tonight ago last recently week weekend month year since "
    "monday tuesday wednesday thursday friday saturday sunday"
)
_NAMED_SPEAKER = 3.5
_NOT_THE_USER = -8.0
_TELLS_WHEN = 2.5
_NAMED_END = 3.0


def about_user(question: str) -> float:
    """1 if it asks what the user said, 0 if what the assistant did, and 0.5 if that is not plain."""
    if _WHAT_YOU_SAID.search(question):
        return 0.0
    return 1.0 if _FIRST_PERSON.search(_ASKING.sub("", question)) else 0.5


class Cues:
    def __init__(self, units: Sequence[Unit], index: Index) -> None:
        self._turns: dict[str, list[int]] = {}
        for at, unit in enumerate(units):
            if unit.speaker:
                self._turns.setdefault(unit.speaker.lower(), []).append(at)
        # People are asked about by their first name.
        self._names = {speaker: next(iter(terms(speaker)), "") for speaker in self._turns}
        self.is_dialogue = sum(map(len, self._turns.values())) * 2 > len(units)
        self._direction = -1 if _is_newest_first(units) else 1
        self._tells_time: Floats = _holds(index, _TIME) * self.is_dialogue

    def named_speakers(self, question: str) -> set[str]:
        """As terms. In a dialogue, a name in the question says who spoke rather than what was said."""
        return set(terms(question)).intersection(self._names.values()) if self.is_dialogue else set()

    def without_speakers(self, question: str) -> str:
        named = self.named_speakers(question)
        return " ".join(word for word in question.split() if named.isdisjoint(terms(word))) or question

    def wanted_end(self, question: str) -> int:
        """1 if what it asks for is near the start, -1 if near the end, else 0."""
        end = bool(_EARLIEST.search(question)) - bool(_LATEST.search(question))
        return 0 if self.is_dialogue else end * self._direction

    def lift(self, question: str) -> Floats:
        lift: Floats = _TELLS_WHEN * self._tells_time * bool(_WHEN.search(question))
        named = self.named_speakers(question)
        for speaker, turns in self._turns.items():
            if self._names[speaker] in named:
                lift[turns] += _NAMED_SPEAKER * (len(named) < len(self._turns))
            elif speaker in ASSISTANTS and USERS & self._turns.keys():
                lift[turns] += _NOT_THE_USER * (about_user(question) == 1)
        if end := self.wanted_end(question):
            lift += _NAMED_END * (1 - np.log1p(np.arange(len(lift))) / np.log1p(len(lift)))[::end]
        return lift


def _is_newest_first(units: Sequence[Unit]) -> bool:
    """As `git log` prints, and many feeds and listings."""
    first, last = (
        [found[0] for unit in part if (found := _MOMENT.search(unit.text))]
        for part in (units[:30], units[-30:])
    )
    return any(unit.text.startswith("commit ") for unit in units[:2]) or bool(
        first and last and min(first) > max(last)
    )


def _holds(index: Index, wanted: Sequence[str]) -> Floats:
    found = np.zeros(index.size)
    for each in wanted:
        found[index.units_with([each])] = 1.0
    return found
