"""How much cache there is for this gateway's conversations, as evictions show it.

An engine evicts what was used least recently. So if a conversation comes back to find that some tokens are
gone, the cache holds that many fewer than the conversation's distance. This needs no knowledge of other
replicas, other clients, routers or lower tiers: they all show in what is evicted.
"""

from collections import deque
from dataclasses import dataclass

from agentmem_gateway.pressure.engines import Engines

# Smaller losses come from partial blocks, chat templates and per-request text.
_LOST_SHARE = 0.2
_LOST_TOKENS = 256
# A cache that is less full than this has evicted nothing. The loss had another cause, such as a restart.
_FULL_SHARE = 0.5
# Where the engine does not count its prompt tokens, most of them might be someone else's.
_LEAST_OWN_SHARE = 0.25
# Unless the capacity explains it, one loss may be chance. So many in a cycle are not.
_LOSSES = 3
_SHORTEST_CYCLE = 8
# A hit at this many times the capacity proves that there is more cache than the monitor knows of.
_OUTGROWN = 1.25
# After some cycles with no eviction, the room is taken to grow, until an eviction shows its end.
_GROWTH = 1.05
_PATIENCE_CYCLES = range(8, 512)


@dataclass(frozen=True)
class Return:
    """A conversation has sent its next request. All is in tokens."""

    # What should have been cached, and what the engine says was.
    expected: int
    cached: int | None
    # The engine looked for the prefix at some moment between the request's start and its end.
    distance_at_start: int
    distance_at_end: int


class Room:
    def __init__(self) -> None:
        # None until the cache has been seen to overflow.
        self.tokens: int | None = None
        self._returns = self._calm_returns = 0
        self._losses: deque[int] = deque(maxlen=_LOSSES)
        self._patience_cycles, self._is_growing = _PATIENCE_CYCLES.start, False
        self._has_cached = self._has_outgrown = False

    def known_limit(self, engines: Engines) -> int | None:
        """The engines' capacity, if it is the most that can be cached."""
        return None if self._has_outgrown or engines.has_lower_tier else engines.capacity_tokens

    def learn(self, back: Return, engines: Engines, cycle: int) -> int:
        """Returns the tokens that were evicted. `cycle` is the number of active conversations."""
        self._returns += 1
        self._has_cached |= bool(back.cached)
        limit, distance = self.known_limit(engines), back.distance_at_end
        if back.cached is not None:
            lost = back.expected - back.cached
        else:  # The engine does not say, so the loss is worked out from its capacity.
            lost = min(distance - int(limit * (engines.own_share or 1)), back.expected) if limit else 0
        if lost <= max(back.expected * _LOST_SHARE, 2 * engines.block_tokens, _LOST_TOKENS):
            if back.cached and limit and back.distance_at_start > limit * _OUTGROWN:
                self._has_outgrown = True
            self._grow(cycle, self.known_limit(engines))
            return 0
        if distance <= back.expected or not engines.may_evict or not self._may_be_full(distance, engines):
            return 0
        self._losses.append(self._returns)
        is_repeated = len(self._losses) == _LOSSES and self._returns - self._losses[0] < max(
            cycle, _SHORTEST_CYCLE
        )
        if is_repeated:
            self._shrink(distance - lost, limit)
        elif limit and distance > limit:
            self._shrink(limit, limit)
        return lost

    def note_preemption(self, held_tokens: int, engines: Engines) -> None:
        """The engine could not even hold the requests that it was running."""
        if self._may_be_full(held_tokens, engines):
            self._shrink(held_tokens, self.known_limit(engines))

    def _may_be_full(self, held_tokens: int, engines: Engines) -> bool:
        if not engines.smallest_tokens:
            return self._has_cached  # Otherwise the engine may have no prefix cache at all.
        share = _LEAST_OWN_SHARE if engines.own_share is None else engines.own_share
        return held_tokens >= engines.smallest_tokens * share * _FULL_SHARE

    def _shrink(self, tokens: int, limit: int | None) -> None:
        self.tokens = min(filter(None, (self.tokens, limit, max(tokens, 1))))
        if self._is_growing:  # That try failed, so the next one comes later.
            self._patience_cycles = min(2 * self._patience_cycles, _PATIENCE_CYCLES.stop)
        self._calm_returns, self._is_growing = 0, False

    def _grow(self, cycle: int, limit: int | None) -> None:
        self._calm_returns += 1
        if self.tokens is None or self._calm_returns < self._patience_cycles * cycle:
            return
        grown = min(int(self.tokens * _GROWTH ** (1 / cycle)) + 1, limit or 1 << 40)
        self.tokens, self._is_growing = grown, grown > self.tokens
