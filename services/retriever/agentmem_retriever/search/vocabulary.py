"""The terms that some text uses, and those among them that resemble another."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from agentmem_kv.lazy import lazy

MAX_RELATIVES = 12
_MAX_RIVALS = 500
_initial = itemgetter(slice(1))


class Vocabulary(ABC):
    @abstractmethod
    def __contains__(self, each: str) -> bool: ...

    @abstractmethod
    def units_with(self, phrase: Sequence[str]) -> NDArray[np.int32]:
        """A unit's index for each place where the terms stand in a row."""

    @abstractmethod
    def parts_of(self, word: str) -> tuple[str, ...]:
        """The terms of a word that the text spells in several parts: "github" finds "GitHub"."""

    @abstractmethod
    def terms_holding(self, piece: str, *, at_start: bool) -> list[str]:
        """Longer terms that hold this one, such as "spacedelimiter" for "delimit"."""

    @abstractmethod
    def _starting(self, start: str, shortest: int, longest: int, limit: int) -> list[str]:
        """Terms of these lengths that go on from `start`."""

    def terms_like(self, misspelt: str) -> list[str]:
        """Terms that differ by about a letter, such as "yogurt" from "yoghurt"."""
        rivals = self._starting(misspelt[:2], len(misspelt) - 1, len(misspelt) + 1, _MAX_RIVALS)
        return difflib.get_close_matches(misspelt, rivals, 2, 0.85)


class HeldVocabulary(Vocabulary, ABC):
    """In memory."""

    def __init__(self, term_ids: dict[str, int], compounds: dict[str, tuple[str, ...]]) -> None:
        self._term_ids, self._compounds = term_ids, compounds

    def __contains__(self, each: str) -> bool:
        return each in self._term_ids

    def parts_of(self, word: str) -> tuple[str, ...]:
        return self._compounds.get(word, ())

    def terms_holding(self, piece: str, *, at_start: bool) -> list[str]:
        if at_start:
            return holding(self._by_initial.get(piece[:1], ""), f"\n{piece}", piece)
        return holding(self._listing, piece, piece)

    def _starting(self, start: str, shortest: int, longest: int, limit: int) -> list[str]:
        rest = rf"[^\n]{{{shortest - len(start)},{longest - len(start)}}}"
        return re.findall(rf"\n({re.escape(start)}{rest})(?=\n)", self._by_initial.get(start[:1], ""))[:limit]

    @lazy
    def _listing(self) -> str:
        return "\n".join(["", *self._term_ids, ""])

    @lazy
    def _by_initial(self) -> dict[str, str]:
        """The same listing in parts, of which a search for a term's start needs only one."""
        grouped = groupby(sorted(self._term_ids, key=_initial), _initial)
        return {initial: "\n".join(["", *some, ""]) for initial, some in grouped}


def holding(listing: str, sought: str, excepted: str) -> list[str]:
    """The lines of the listing in which `sought` stands."""
    found, at = list[str](), listing.find(sought)
    while at >= 0 and len(found) < MAX_RELATIVES:
        end = at + len(sought)
        if (whole := listing[listing.rfind("\n", 0, at + 1) + 1 : listing.find("\n", end)]) != excepted:
            found.append(whole)
        at = listing.find(sought, end)
    return found
