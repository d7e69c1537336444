"""Choosing the units that fill a token budget, and writing them out in document order."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import heappop, heappush
from math import log

import numpy as np

from agentmem_kv.tokens import TokenCounter
from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.postings import Flags, Floats, Ints
from agentmem_retriever.selectors.line_range import with_number
from agentmem_retriever.units.document import NONE

# Tokens are counted only for the best units: those that would fill the budget this many times.
_SHORTLIST_BUDGETS = 2.0
_MAX_SHORTLIST = 500
_CHARS_PER_TOKEN = 4
# Keeps the very shortest units from looking like the best buys.
_BASE_TOKENS = 10


class _Offers:
    """Units by their odds for their cost, which may fall."""

    def __init__(self, units: list[int], scores: list[float], thrift: float) -> None:
        self.units, self._scores, self._thrift = units, scores, thrift
        self._costs, self._heap = [-1] * len(units), list[tuple[float, int, int]]()

    def price(self, offer: int, cost: int) -> None:
        if cost != self._costs[offer]:
            self._costs[offer] = cost
            heappush(self._heap, (self._thrift * log(cost + _BASE_TOKENS) - self._scores[offer], offer, cost))

    def best(self, room_tokens: float, chosen: set[int]) -> tuple[int, int] | None:
        """The best offer that fits, and its cost."""
        while self._heap:
            _, offer, cost = heappop(self._heap)
            if cost == self._costs[offer] <= room_tokens and self.units[offer] not in chosen:
                return offer, cost
        return None


class Selection:
    """The units chosen so far. Each brings the headings that make it readable."""

    def __init__(self, original: Original, counter: TokenCounter) -> None:
        self._original, self._counter = original, counter
        self._units, self._layout = original.units, original.document.layout
        self._tokens = original.unit_tokens.setdefault(counter.name, {})
        self._gap_tokens = counter.count(f"{self._layout.gap}\n") if self._layout.gap else 0
        self._chosen = set[int]()
        # What each choice added, so that the last ones can be taken back.
        self._steps: list[list[int]] = []
        self._headings: dict[int, list[int]] = {}
        self.used_tokens = 0.0

    @property
    def units(self) -> Ints:
        return np.array(sorted(self._chosen), np.int32)

    def fill(self, score: Floats, eligible: Flags, limit_tokens: float) -> None:
        """Takes the unit with the best odds for its cost, again and again, up to the limit."""
        shortlist = self._shortlist(score, eligible, limit_tokens - self.used_tokens)
        if not len(shortlist):
            return
        offers = _Offers(shortlist.tolist(), score[shortlist].tolist(), self._layout.thrift)
        contexts, chosen = [self._context(unit) for unit in offers.units], self._chosen
        self._count({unit for context in contexts for unit in context})
        # The offers whose cost falls once a unit is chosen.
        cheaper = defaultdict[int, list[int]](list)
        for offer, (unit, *headings) in enumerate(contexts):
            for other in [*headings, unit - 1, unit + 1] if self._gap_tokens else headings:
                cheaper[other].append(offer)
            offers.price(offer, self._cost(contexts[offer]))
        while best := offers.best(limit_tokens - self.used_tokens, chosen):
            added = [unit for unit in contexts[best[0]] if unit not in chosen]
            chosen.update(added)
            self._steps.append(added)
            self.used_tokens += best[1]
            for offer in {offer for unit in added for offer in cheaper.pop(unit, ())}:
                offers.price(offer, self._cost(contexts[offer]))

    def _cost(self, context: list[int]) -> int:
        unit, chosen, tokens = context[0], self._chosen, self._tokens
        cost = 0 if unit - 1 in chosen or unit + 1 in chosen else self._gap_tokens
        for needed in context:
            if needed not in chosen:
                cost += tokens[needed]
        return cost

    def drop_last(self) -> bool:
        if not self._steps:
            return False
        self._chosen.difference_update(self._steps.pop())
        return True

    def lines(self) -> list[str]:
        lines, units, before = [], self.units, self._original.index.visible_before
        skipped = before[units] - before[np.concatenate([[0], units + 1])[:-1]]
        for unit, left_out in zip(units.tolist(), skipped.tolist(), strict=True):
            if left_out and self._layout.gap:
                lines.append(self._layout.gap)
            lines.append(self._written(unit))
        return lines

    def _shortlist(self, score: Floats, eligible: Flags, room_tokens: float) -> Ints:
        index = self._original.index
        open_ = eligible & index.visible
        open_[self.units] = False
        found = np.flatnonzero(open_)
        guess = index.chars[found] / _CHARS_PER_TOKEN
        order = np.argsort(self._layout.thrift * np.log(guess + _BASE_TOKENS) - score[found], kind="stable")[
            :_MAX_SHORTLIST
        ]
        enough = np.searchsorted(np.cumsum(guess[order] + 2), room_tokens * _SHORTLIST_BUDGETS)
        return found[order[: enough + 1]].astype(np.int32)

    def _context(self, unit: int) -> list[int]:
        parent = self._units[unit].parent
        if (above := self._headings.get(parent)) is None:
            above = self._headings[parent] = self._headings_from(parent)
        return [unit, *above] if unit not in above else [unit, *(other for other in above if other != unit)]

    def _headings_from(self, parent: int) -> list[int]:
        context, depth = list[int](), 0
        while parent != NONE:
            above = self._units[parent]
            # Without its record's heading, a line would seem to belong to the record before.
            if depth < self._layout.context_depth or above.place:
                context += [
                    each
                    for each in (NONE if above.silent else parent, above.companion)
                    if each not in (NONE, *context)
                ]
                depth += not above.silent
            parent = above.parent
        return context

    def _count(self, units: Iterable[int]) -> None:
        if new := [unit for unit in units if unit not in self._tokens]:
            sizes = self._counter.count_each([self._written(unit) + "\n" for unit in new])
            self._tokens.update(zip(new, sizes, strict=True))

    def _written(self, index: int) -> str:
        unit = self._units[index]
        if not unit.line:
            return unit.place + unit.text
        lines, number = (unit.place + unit.text).split("\n"), self._original.number
        if self._layout.number_every_line or self._original.document.numbers:
            return "\n".join(with_number(number(at), line) for at, line in enumerate(lines, unit.line))
        return with_number(number(unit.line), "\n".join(lines))
