"""What taking turns has cost, and when, so that a burst is still known when it is over."""

from collections import defaultdict, deque
from itertools import takewhile

from agentmem_kv.v1.kv_pb2 import CachePressure

# A request makes about four.
_KEPT_ENTRIES = 200_000


class Ledger:
    def __init__(self) -> None:
        # Since the start. None until an engine has said what it found cached.
        self.evicted_tokens: int | None = None
        # Each has a time, a field of CachePressure, and a value.
        self._entries: deque[tuple[float, str, int]] = deque(maxlen=_KEPT_ENTRIES)
        self._demand = 0, 0

    def note(self, now: float, **values: int) -> None:
        self._entries.extend((now, name, value) for name, value in values.items() if value)

    def note_evicted(self, now: float, tokens: int) -> None:
        self.evicted_tokens = (self.evicted_tokens or 0) + tokens
        self.note(now, evicted_prefill_tokens=tokens)

    def note_demand(self, now: float, waiting: int, wanted_tokens: int) -> None:
        if self._demand != (demand := (waiting, wanted_tokens)):
            self._demand = demand
            self.note(now, peak_waiting_requests=waiting, peak_wanted_tokens=wanted_tokens)

    def between(self, since: float, until: float) -> CachePressure:
        values = defaultdict[str, list[int]](list)
        for time, name, value in takewhile(lambda entry: entry[0] > since, reversed(self._entries)):
            if time <= until:
                values[name].append(value)
        return CachePressure(
            requests=sum(values["requests"]),
            held_requests=sum(values["held_requests"]),
            held_ms=sum(values["held_ms"]),
            longest_hold_ms=max(values["held_ms"], default=0),
            overdue_requests=sum(values["overdue_requests"]),
            refused_requests=sum(values["refused_requests"]),
            peak_waiting_requests=max(values["peak_waiting_requests"], default=0),
            peak_wanted_tokens=max(values["peak_wanted_tokens"], default=0),
            budget_tokens=min(values["budget_tokens"], default=None),
            evicted_prefill_tokens=None
            if self.evicted_tokens is None
            else sum(values["evicted_prefill_tokens"]),
        )
