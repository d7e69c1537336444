"""Sharing the room: the budget for one conversation, and which conversations must fold to it now."""

from bisect import bisect_right
from collections.abc import Sequence

from agentmem_gateway.assemble.fold.make import TARGET_SHARE
from agentmem_gateway.pressure.crowd import Footprint, Member, held_tokens, shared_tokens, wanted_tokens

# The rest of the room is for what conversations add before their turn to fold comes.
FILL_SHARE = 0.9
# However large its head, a conversation keeps this share of the smallest budget for its steps.
_STEPS_SHARE = 0.75
_STEP_TOKENS = 500
# So that it does not swing, the budget follows the fair share only when that has moved this far from it.
_FALL, _RISE = 0.9, 1.25
_RISE_CYCLES = 2


class Share:
    def __init__(self, least_tokens: int) -> None:
        self.least_tokens = least_tokens
        # None while there is no pressure.
        self.budget_tokens: int | None = None
        # The conversations that fold on their next request, although their prefix may still be cached.
        self.due: set[Member] = set()
        self._tight_at = 0

    def limit(self, footprint: Footprint, budget_tokens: int) -> int:
        """What a budget allows one conversation."""
        if not footprint.may_fold:
            return footprint.wanted_tokens
        return max(budget_tokens, footprint.head_tokens + int(self.least_tokens * _STEPS_SHARE))

    def update(self, active: Sequence[Member], room_tokens: int | None, turn: int) -> None:
        footprints = [member.footprint for member in active]
        if room_tokens is None or len(active) < 2:
            self.budget_tokens, self.due = None, set()
            return
        usable, budget = int(room_tokens * FILL_SHARE), self.budget_tokens
        fair = self._fair_share(footprints, usable)
        if fair and (budget is None or fair < budget * _FALL or fair == self.least_tokens):
            budget = fair
        if budget and fair and fair < budget * _RISE:
            self._tight_at = turn
        elif turn - self._tight_at >= _RISE_CYCLES * len(active):
            budget, self._tight_at = fair, turn
        self.budget_tokens = budget
        self.due = self._largest(active, held_tokens(footprints) - usable, budget) if budget else set()

    def _fair_share(self, footprints: Sequence[Footprint], usable: int) -> int | None:
        """The largest budget at which all fit. What small conversations leave goes to the large ones."""
        if wanted_tokens(footprints) <= usable:
            return None

        def taken(budget: int) -> int:
            return sum(min(each.wanted_tokens, self.limit(each, budget)) for each in footprints)

        budgets = range(self.least_tokens, max(usable, self.least_tokens + 1), _STEP_TOKENS)
        return budgets[max(bisect_right(budgets, usable + shared_tokens(footprints), key=taken) - 1, 0)]

    def _largest(self, active: Sequence[Member], excess: int, budget: int) -> set[Member]:
        """As few as make the rest fit. So folds are spread out, and each gains the most."""
        due = set()
        for member in sorted(active, key=lambda member: -member.footprint.tokens):
            footprint, limit = member.footprint, self.limit(member.footprint, budget)
            if excess > 0 and footprint.may_fold and footprint.tokens > limit:
                due.add(member)
                excess -= footprint.tokens - int(limit * TARGET_SHARE)
        return due
