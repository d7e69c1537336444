"""How many tokens one engine's cache keeps for us, as hits and evictions show it.

An engine evicts what was used least recently. A prefix's **depth** is its own tokens and all that were used
after it. If a conversation comes back to find some tokens gone, the cache holds that many fewer than that
depth. Other clients, routers and lower tiers all show in this way, so none of them has to be known.
"""

import math
from collections import deque
from statistics import median_high

# Smaller losses come from partial blocks, chat templates and per-request text.
_LOST_SHARE = 0.1
_LOST_TOKENS = 600
# One surprise may have another cause, such as a restart of the engine, or a fork that shares the prefix.
_SURPRISES, _RETURNS = 4, 12
# A cache that is less full than this has evicted nothing.
_LEAST_SHARE = 0.4
# Depths are reckoned only so exactly.
_ERROR = 1.15
# With each hit the room is taken to grow, since what took it may have gone.
_DRIFT = 1.001


class Room:
    def __init__(self) -> None:
        # What the engine says of itself.
        self.capacity_tokens: int | None = None
        self.has_lower_tier, self.is_caching = False, True
        self._learnt: int | None = None
        # Set once the engine has found anything cached, if only a head. Until then it may keep nothing.
        self.has_hit = False
        self._has_outgrown = False
        # The room that each of the latest losses and deep hits has shown, or 0 if it was no surprise.
        self._shown: deque[int] = deque(maxlen=_RETURNS)

    @property
    def tokens(self) -> int | None:
        """None while nothing shows a limit, or if no prefix is kept anyway."""
        if not self.is_caching:
            return None
        return self._learnt or (None if self.has_lower_tier or self._has_outgrown else self.capacity_tokens)

    def learn(self, expected: int, cached: int, least_depth: int, most_depth: int) -> int:
        """Returns the tokens that were evicted. The counts are without the head, which others keep cached.

        The engine looked for the prefix at a moment when it lay between those two depths.
        """
        lost, room, capacity = expected - max(cached, 0), self.tokens, self.capacity_tokens
        if lost <= max(expected * _LOST_SHARE, _LOST_TOKENS):
            if room and least_depth > room and cached > _LOST_TOKENS:
                self._note(least_depth - max(lost, 0))
            elif self._learnt and (self._has_outgrown or self._learnt < (capacity or math.inf)):
                self._learnt = math.ceil(self._learnt * _DRIFT)
            return 0
        shown = most_depth - lost
        if not (shown >= capacity * _LEAST_SHARE if capacity else shown >= 2 * expected and self.has_hit):
            return 0
        self._note(shown if room is None or shown * _ERROR < room else 0)
        return lost

    def _note(self, shown: int) -> None:
        self._shown.append(shown)
        room, capacity = self.tokens or math.inf, self.capacity_tokens
        less, more = (
            [each for each in self._shown if 0 < each < room],
            [each for each in self._shown if each > room],
        )
        if len(less) >= _SURPRISES:
            self._learnt = max(median_high(less), (self.has_lower_tier and capacity) or 0)
        elif len(more) < _SURPRISES:
            return
        elif capacity and median_high(more) <= capacity * _ERROR:
            self._learnt = min(int(median_high(more) * _ERROR), capacity)
        elif capacity and not self._has_outgrown:  # There is a lower tier, whose end only evictions can show.
            self._has_outgrown, self._learnt = True, None
        else:
            self._learnt = median_high(more)
        self._shown.clear()
