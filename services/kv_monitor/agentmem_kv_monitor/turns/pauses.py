"""How long conversations stay away between two requests, and so how long an idle seat is worth keeping."""

import math
from collections import deque
from dataclasses import dataclass

_REMEMBERED = 200
_FIRST_GUESSES = 5
_SLACK = 0.25


@dataclass(slots=True)
class Pause:
    began: float
    # None until the conversation is back.
    seconds: float | None = None


class Pauses:
    """The latest pauses of one kind: after a tool call, or after an answer to a person."""

    def __init__(self) -> None:
        self._latest: deque[Pause] = deque(maxlen=_REMEMBERED)

    def begin(self, now: float) -> Pause:
        self._latest.append(pause := Pause(now))
        return pause

    def patience(self, worth_s: float, now: float) -> float | None:
        """The wait that gains most, if a return is worth `worth_s` of waiting. None until enough is known.

        A pause that has not ended counts for as long as it has lasted, as in a survival curve.
        """
        known = sorted(
            (now - each.began, False) if each.seconds is None else (each.seconds, True)
            for each in self._latest
        )
        if len(known) < _FIRST_GUESSES:
            return None
        away, gain, last_s, best = 1.0, 0.0, 0.0, (0.0, 0.0)
        for at, (seconds, came_back) in enumerate(known):
            gain, last_s = gain - away * (seconds - last_s), seconds
            if came_back:
                back = away / (len(known) - at)
                away, gain = away - back, gain + back * worth_s
                best = max(best, (gain, seconds))
        # The next pause may be a little longer than any so far. A little slack covers that.
        return best[1] + math.sqrt(best[1] * worth_s) * _SLACK
