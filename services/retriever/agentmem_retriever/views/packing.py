"""Choosing the units that fill a token budget, and writing them out in document order."""

from collections.abc import Iterable

import numpy as np

from agentmem_kv.tokens import TokenCounter
from agentmem_retriever.originals.original import Original
from agentmem_retriever.search.index import Flags, Floats, Ints
from agentmem_retriever.selectors.line_range import with_number
from agentmem_retriever.units.document import NONE

# Tokens are counted only for the best units: those that would fill the budget this many times.
_SHORTLIST_BUDGETS = 3.5
_MAX_SHORTLIST = 500
_CHARS_PER_TOKEN = 4
# Keeps the very shortest units from looking like the best buys.
_BASE_TOKENS = 10


class Selection:
    """The units chosen so far. Each brings the headings that make it readable."""

    def __init__(self, original: Original, counter: TokenCounter) -> None:
        self._original, self._counter = original, counter
        self._units, self._layout = original.document.units, original.document.layout
        self._tokens = original.unit_tokens.setdefault(counter.name, np.zeros(len(self._units)))
        self._gap_tokens = counter.count(f"{self._layout.gap}\n") if self._layout.gap else 0
        self._chosen = np.zeros(len(self._units) + 1, np.bool_)
        # What each choice added, so that the last ones can be taken back.
        self._steps: list[Ints] = []
        self.used_tokens = 0.0

    @property
    def units(self) -> Ints:
        return np.flatnonzero(self._chosen).astype(np.int32)

    def fill(self, score: Floats, eligible: Flags, limit_tokens: float) -> None:
        """Takes the unit with the best odds for its cost, again and again, up to the limit."""
        shortlist = self._shortlist(score, eligible, limit_tokens - self.used_tokens)
        if not len(shortlist):
            return
        contexts = [self._context(int(each)) for each in shortlist]
        self._count({unit for context in contexts for unit in context})
        width = max(map(len, contexts))
        needs = np.array([context + [NONE] * (width - len(context)) for context in contexts], np.int32)
        tokens = np.where(needs == NONE, 0.0, self._tokens[needs])
        while True:
            cost = np.where(self._chosen[needs], 0.0, tokens).sum(axis=1)
            if self._gap_tokens:
                cost += self._gap_tokens * ~(self._chosen[shortlist - 1] | self._chosen[shortlist + 1])
            open_ = ~self._chosen[shortlist] & (cost <= limit_tokens - self.used_tokens)
            if not open_.any():
                return
            value = score[shortlist] - self._layout.thrift * np.log(cost + _BASE_TOKENS)
            best = int(np.argmax(np.where(open_, value, -np.inf)))
            added = needs[best][(needs[best] != NONE) & ~self._chosen[needs[best]]]
            self._chosen[added] = True
            self._steps.append(added)
            self.used_tokens += cost[best]

    def drop_last(self) -> bool:
        if not self._steps:
            return False
        self._chosen[self._steps.pop()] = False
        return True

    def lines(self) -> list[str]:
        lines, visible, previous = [], self._original.index.visible, -1
        for unit in self.units:
            if self._layout.gap and visible[previous + 1 : unit].any():
                lines.append(self._layout.gap)
            lines.append(self._written(unit))
            previous = unit
        return lines

    def _shortlist(self, score: Floats, eligible: Flags, room_tokens: float) -> Ints:
        index = self._original.index
        found = np.flatnonzero(eligible & index.visible & ~self._chosen[:-1])
        guess = index.chars[found] / _CHARS_PER_TOKEN
        order = np.argsort(self._layout.thrift * np.log(guess + _BASE_TOKENS) - score[found], kind="stable")[
            :_MAX_SHORTLIST
        ]
        enough = np.searchsorted(np.cumsum(guess[order] + 2), room_tokens * _SHORTLIST_BUDGETS)
        return found[order[: enough + 1]].astype(np.int32)

    def _context(self, unit: int) -> list[int]:
        context, parent, depth = [unit], self._units[unit].parent, 0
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
        if new := [unit for unit in units if not self._tokens[unit]]:
            self._tokens[new] = self._counter.count_each([self._written(unit) + "\n" for unit in new])

    def _written(self, index: int) -> str:
        unit = self._units[index]
        if not unit.line:
            return unit.place + unit.text
        lines, number = (unit.place + unit.text).split("\n"), self._original.number
        if self._layout.number_every_line or self._original.document.numbers:
            return "\n".join(with_number(number(at), line) for at, line in enumerate(lines, unit.line))
        return with_number(number(unit.line), "\n".join(lines))
