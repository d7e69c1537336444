"""The terms that some text uses, and those among them that resemble another."""

import difflib
import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from agentmem_kv.lazy import lazy

_MAX_RELATIVES = 12
_initial = itemgetter(slice(1))


class Vocabulary:
    def __init__(self) -> None:
        self._term_ids: dict[str, int] = {}
        # Words of several parts, under their spelling as one: "github" finds "GitHub".
        self.compounds: dict[str, tuple[str, ...]] = {}

    def __contains__(self, each: str) -> bool:
        return each in self._term_ids

    def learn(self, other: "Vocabulary") -> None:
        new, listing = [each for each in other._term_ids if each not in self._term_ids], self._vocabulary
        by_initial = self._by_initial
        self._term_ids |= {each: at for at, each in enumerate(new, len(self._term_ids))}
        self._vocabulary = listing + "".join(f"{each}\n" for each in new)
        _list_by_initial(by_initial, new)
        self.compounds |= other.compounds

    def terms_holding(self, piece: str, *, at_start: bool) -> list[str]:
        """Longer terms that hold this one, such as "spacedelimiter" for "delimit"."""
        listing = self._by_initial.get(piece[:1], "") if at_start else self._vocabulary
        found, sought = list[str](), "\n" * at_start + piece
        at = listing.find(sought)
        while at >= 0 and len(found) < _MAX_RELATIVES:
            end = at + len(sought)
            if (whole := listing[listing.rfind("\n", 0, at + 1) + 1 : listing.find("\n", end)]) != piece:
                found.append(whole)
            at = listing.find(sought, end)
        return found

    def terms_like(self, misspelt: str) -> list[str]:
        """Terms that differ by about a letter, such as "yogurt" from "yoghurt"."""
        rivals = re.findall(
            rf"\n({re.escape(misspelt[:2])}[^\n]{{{len(misspelt) - 3},{len(misspelt) - 1}}})(?=\n)",
            self._by_initial.get(misspelt[:1], ""),
        )
        return difflib.get_close_matches(misspelt, rivals[:500], 2, 0.85)

    @lazy
    def _vocabulary(self) -> str:
        return "\n".join(["", *self._term_ids, ""])

    @lazy
    def _by_initial(self) -> dict[str, str]:
        """The same listing in parts, of which a search for a term's start needs only one."""
        return _list_by_initial({}, self._term_ids)


def _list_by_initial(listings: dict[str, str], terms: Iterable[str]) -> dict[str, str]:
    for initial, some in groupby(sorted(terms, key=_initial), _initial):
        listings[initial] = listings.get(initial, "\n") + "\n".join(some) + "\n"
    return listings
