"""What prefill costs on one engine, as its replies show it."""

from collections import deque
from statistics import median

from agentmem_kv.internal.v1.kv_monitor_pb2 import Outcome

_REMEMBERED = 32
# A request whose prompt was at least this much uncached spent its time on prefill.
_MISS_SHARE = 0.5


class Costs:
    def __init__(self) -> None:
        # The uncached tokens of requests that missed, with their seconds and the tokens written in those.
        self._misses: deque[tuple[int, float, int]] = deque(maxlen=_REMEMBERED)
        self._writing_s: deque[float] = deque(maxlen=_REMEMBERED)
        # The seconds for one token of prefill. 0 until it is known.
        self.prefill_s = 0.0

    def learn(self, prompt_tokens: int, cached_tokens: int, outcome: Outcome) -> None:
        uncached = prompt_tokens - cached_tokens
        if uncached > prompt_tokens * _MISS_SHARE:
            self._misses.append((uncached, outcome.seconds, outcome.written_tokens))
        elif outcome.written_tokens:
            self._writing_s.append(outcome.seconds / outcome.written_tokens)
        if self._misses:
            writing_s = median(self._writing_s) if self._writing_s else 0.0
            # A time also holds any wait behind others' prefill, so one of the quicker counts.
            rates = sorted(
                (max(seconds - written * writing_s, seconds / 10) / tokens, tokens)
                for tokens, seconds, written in self._misses
            )
            rest = sum(tokens for _, tokens in rates) / 4
            self.prefill_s = next(rate for rate, tokens in rates if (rest := rest - tokens) <= 0)
