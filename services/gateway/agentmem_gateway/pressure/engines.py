"""What the monitor's reports say about the engines behind this gateway."""

import math
from dataclasses import dataclass, replace

from agentmem_gateway.pressure.crowd import IDLE_S
from agentmem_kv.v1.kv_pb2 import EngineReport, KvReport

_DEVICE = "device"
# The time over which this gateway's traffic is compared with the engines'.
_SHARE_MS = 120_000


@dataclass(frozen=True)
class Engines:
    """A figure that is not known is None."""

    # Of all engines together, and of the smallest.
    capacity_tokens: int | None = None
    smallest_tokens: int | None = None
    block_tokens: int = 0
    # A lower tier keeps what the device evicts, so the capacity is no limit.
    has_lower_tier: bool = False
    # False if prefix caching is off, or if KV events show that no block has been evicted lately.
    may_evict: bool = True
    # This gateway's conversations' share of the prompt tokens. The rest is other replicas' and clients'.
    own_share: float | None = None


class EngineWatch:
    def __init__(self) -> None:
        self.engines, self.time_ms = Engines(), 0
        self._own_tokens = self._all_tokens = 0.0
        self._evicted_ms = -math.inf

    def count_own(self, prompt_tokens: int) -> None:
        self._own_tokens += prompt_tokens

    def read(self, report: KvReport) -> None:
        """The report's window must start where the last one's ended."""
        engines, kept = report.engines, math.exp(min(self.time_ms - report.time_ms, 0) / _SHARE_MS)
        self.time_ms = report.time_ms
        self._own_tokens *= kept
        self._all_tokens = (self._all_tokens + sum(engine.window.prompt_tokens for engine in engines)) * kept
        if any(tier.evicted_blocks for engine in engines for tier in engine.tiers):
            self._evicted_ms = report.time_ms
        is_calm = all(map(_tells_evictions, engines)) and report.time_ms - self._evicted_ms > 1000 * IDLE_S
        is_off = all(e.state.HasField("prefix_caching") and not e.state.prefix_caching for e in engines)
        sizes = [engine.state.capacity_tokens for engine in engines if engine.state.capacity_tokens]
        self.engines = Engines(
            # An engine that is too busy to answer has not lost its cache.
            capacity_tokens=sum(sizes) or self.engines.capacity_tokens,
            smallest_tokens=min(sizes, default=self.engines.smallest_tokens),
            block_tokens=max((engine.state.block_size_tokens for engine in engines), default=0),
            has_lower_tier=any(tier.name != _DEVICE for engine in engines for tier in engine.tiers),
            may_evict=not (is_calm or is_off),
            own_share=min(max(self._own_tokens, 0) / self._all_tokens, 1) if self._all_tokens >= 1 else None,
        )

    def lose_sight(self) -> None:
        """The monitor is down. The sizes still hold, but nothing is known of what happens meanwhile."""
        self._own_tokens = self._all_tokens = 0.0
        self._evicted_ms, self.time_ms = self.time_ms, 0
        self.engines = replace(self.engines, may_evict=True, own_share=None)


def _tells_evictions(engine: EngineReport) -> bool:
    return "events" in engine.state.sources
