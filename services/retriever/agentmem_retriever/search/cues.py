"""What a question asks for beyond its words: who spoke, what kind of statement, which end of the text."""

import re
from collections.abc import Sequence

import numpy as np

from agentmem_retriever.document import Unit
from agentmem_retriever.search.index import Floats, Index
from agentmem_retriever.search.query import Phrase
from agentmem_retriever.search.words import terms

_USERS = {"user", "human", "customer", "me", "用户"}
_ASSISTANTS = {"assistant", "ai", "bot", "agent", "gpt", "model", "助手"}
_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y|[Mm]e)\b|我")
_WHAT_YOU_SAID = re.compile(
    r"\byou(?: had|'ve| have)? (?:\w+ed|said|told|gave|wrote|made)\b|\byour\b|remind me", re.I
)
_WHEN = re.compile(r"\bwhen\b|\bhow long\b|\b(?:what|which) (?:year|month|day|date|time)\b", re.IGNORECASE)
_LATEST = re.compile(r"\b(?:the last|latest|final|most recent|newest|at the end)\b", re.IGNORECASE)
_EARLIEST = re.compile(r"\b(?:the first|earliest|oldest|at the start)\b", re.IGNORECASE)
_SELF = [terms(each) for each in ("I", "my", "we", "our", "me")]
_TIME = [
    terms(each)
    for each in [
        "yesterday",
        "today",
        "tomorrow",
        "tonight",
        "ago",
        "last",
        "recently",
        "week",
        "weekend",
        "month",
        "year",
        "since",
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
        "sunday",
    ]
]


class Cues:
    def __init__(self, units: Sequence[Unit], index: Index) -> None:
        self._size = index.size
        self._speakers: dict[str, list[int]] = {}
        for at, unit in enumerate(units):
            if unit.speaker:
                self._speakers.setdefault(unit.speaker, []).append(at)
        self._names = {speaker: terms(speaker)[:1] for speaker in self._speakers}
        self._is_dialogue = sum(map(len, self._speakers.values())) * 2 > len(units)
        self._tells_time = self._news = np.zeros(index.size)
        if self._is_dialogue:
            self._tells_time = _holds(index, _TIME)
            asks = np.array([unit.text.rstrip().endswith(("?", "？")) for unit in units])
            since_heading = np.arange(index.size) - index.parent
            self.features = {
                "time": self._tells_time,
                "self": _holds(index, _SELF),
                "asks": asks * 1.0,
                "asked": np.concatenate([[0], asks[:-1]]) * 1.0,
                "early": np.exp(-since_heading / 6),
                "length": np.log(index.length + 3),
                "rare": np.log1p(index.rarity()),
            }
            self._news = sum(W[name] * (each - each.mean()) for name, each in self.features.items())

    def named_speakers(self, question: str) -> list[Phrase]:
        asked = terms(question)
        return sorted(
            {name for name in self._names.values() if name and name[0] in asked},
            key=lambda name: asked.index(name[0]),
        )

    def lift(self, question: str) -> Floats:
        lift = self._news + W["when"] * self._tells_time * bool(_WHEN.search(question))
        named = self.named_speakers(question)
        about_user = (
            0.0 if _WHAT_YOU_SAID.search(question) else 1.0 if _FIRST_PERSON.search(question) else 0.5
        )
        for speaker, turns in self._speakers.items():
            if self._names[speaker] in named and len(named) < len(self._speakers):
                lift[turns] += W["speaker"]
            elif (
                about_user
                and speaker.lower() in _ASSISTANTS
                and any(each.lower() in _USERS for each in self._speakers)
            ):
                lift[turns] -= W["user"] * about_user
        latest, earliest = _LATEST.search(question), _EARLIEST.search(question)
        if bool(latest) != bool(earliest) and not self._is_dialogue:
            # By the logarithm of the distance, so that the very last of many equal matches leads.
            nearness = 1 - np.log1p(np.arange(self._size)) / np.log1p(self._size)
            lift = lift + 3 * (nearness[::-1] if latest else nearness)
        return lift


W = {
    "time": 0.5,
    "self": 0.5,
    "asks": 0.0,
    "asked": 0.0,
    "early": 0.5,
    "length": 0.5,
    "rare": 0.0,
    "when": 1.0,
    "speaker": 2.5,
    "user": 4.0,
}


def _holds(index: Index, phrases: list[Phrase]) -> Floats:
    found = np.zeros(index.size)
    for phrase in phrases:
        found[index.units_with(phrase)] = 1.0
    return found
