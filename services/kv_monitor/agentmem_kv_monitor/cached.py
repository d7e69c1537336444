"""The blocks in an engine's prefix cache, as its events tell them."""

from collections import OrderedDict
from dataclasses import dataclass

from agentmem_kv_monitor.events import BlockHash, Event, Kind

# Until the engine has said how large its cache is.
_DEFAULT_CAPACITY = 2_000_000


@dataclass(frozen=True)
class Count:
    blocks: int
    is_lower_bound: bool


class CachedBlocks:
    def __init__(self) -> None:
        self.capacity = _DEFAULT_CAPACITY
        # The engine may hold one content in several blocks, and reports each one's removal.
        self._copies: OrderedDict[tuple[int, BlockHash], int] = OrderedDict()
        self._is_lower_bound = False

    def count(self) -> Count:
        return Count(len(self._copies), self._is_lower_bound)

    def reset(self, *, events_lost: bool) -> None:
        """Lost events may have removed any block, so none that was known counts any longer."""
        self._copies.clear()
        self._is_lower_bound = events_lost

    def apply(self, event: Event) -> None:
        copies = self._copies
        if event.kind is Kind.cleared:
            self.reset(events_lost=False)
        elif event.kind is Kind.stored:
            for each in event.hashes:
                key = event.group, each
                copies[key] = copies.get(key, 0) + 1
        else:
            for each in event.hashes:
                key = event.group, each
                if (held := copies.get(key, 0)) > 1:
                    copies[key] = held - 1
                elif held:
                    del copies[key]

    def trim(self) -> None:
        """More blocks than fit means removals that were never reported. The oldest are the likeliest."""
        while len(self._copies) > self.capacity:
            self._copies.popitem(last=False)
