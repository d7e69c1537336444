"""The blocks in an engine's prefix cache and in the tiers below it, as its events tell them."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from agentmem_kv_monitor.events import DEVICE, BlockHash, Event, Kind, Layers

# Until the engine has said how large its cache is.
_DEFAULT_CAPACITY = 2_000_000
# No engine says how large a lower tier is, and LMCache reports no removals.
_LOWER_TIER_CAPACITY = 500_000


@dataclass(frozen=True)
class Count:
    """Of the device's blocks."""

    blocks: int
    is_lower_bound: bool


@dataclass(frozen=True)
class Breakdown:
    layers: Mapping[int, Layers] = field(default_factory=dict)
    # The device's blocks by group, and all blocks by tier.
    groups: Mapping[int, int] = field(default_factory=dict)
    tiers: Mapping[str, int] = field(default_factory=dict)
    # By tier, since the monitor started.
    evicted: Mapping[str, int] = field(default_factory=dict)


class _Tier:
    def __init__(self) -> None:
        # A tier may hold one content in several blocks, and reports each one's removal.
        self.copies: OrderedDict[tuple[int, BlockHash], int] = OrderedDict()
        self.by_group, self.evicted = Counter[int](), 0

    def store(self, group: int, hashes: list[BlockHash]) -> None:
        copies, before = self.copies, len(self.copies)
        for block in hashes:
            key = group, block
            copies[key] = copies.get(key, 0) + 1
        self.by_group[group] += len(copies) - before

    def remove(self, group: int, hashes: list[BlockHash]) -> None:
        copies, before = self.copies, len(self.copies)
        for block in hashes:
            key = group, block
            if (held := copies.get(key, 0)) > 1:
                copies[key] = held - 1
            elif held:
                del copies[key]
        self.by_group[group] += len(copies) - before
        self.evicted += len(hashes)

    def trim(self, capacity: int) -> None:
        while len(self.copies) > capacity:
            (group, _), _ = self.copies.popitem(last=False)
            self.by_group[group] -= 1


class CachedBlocks:
    def __init__(self) -> None:
        self.capacity = _DEFAULT_CAPACITY
        self._tiers = defaultdict(_Tier, {DEVICE: _Tier()})
        self._layers: dict[int, Layers] = {}
        self._is_lower_bound = False

    def count(self) -> Count:
        return Count(len(self._tiers[DEVICE].copies), self._is_lower_bound)

    def breakdown(self) -> Breakdown:
        return Breakdown(
            dict(self._layers),
            dict(self._tiers[DEVICE].by_group),
            {name: len(tier.copies) for name, tier in self._tiers.items()},
            {name: tier.evicted for name, tier in self._tiers.items()},
        )

    def reset(self, *, events_lost: bool) -> None:
        """Lost events may have removed any block, so none that was known counts any longer."""
        for tier in self._tiers.values():
            tier.trim(0)
        self._is_lower_bound = events_lost
        if not events_lost:  # The engine has restarted, perhaps with another model.
            self._layers.clear()
            self._tiers[DEVICE].by_group.clear()

    def apply(self, event: Event) -> None:
        tier = self._tiers[event.tier]
        if event.kind is Kind.cleared:  # The lower tiers keep their blocks.
            tier.trim(0)
            self._is_lower_bound = False
        elif event.kind is Kind.stored:
            tier.store(event.group, event.hashes)
            if event.layers:
                self._layers[event.group] = event.layers
        else:
            tier.remove(event.group, event.hashes)

    def trim(self) -> None:
        """More blocks than fit means removals that were never reported. The oldest are the likeliest."""
        for name, tier in self._tiers.items():
            tier.trim(self.capacity if name == DEVICE else _LOWER_TIER_CAPACITY)
