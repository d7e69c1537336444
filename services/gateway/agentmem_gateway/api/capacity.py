"""How much the gateway takes on at once, and each tenant's share of that. It refuses further requests."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentmem_kv.errors import Overloaded

# A body takes about four times its size while it is served.
MAX_OPEN_BYTES = 512 << 20
# Where there are several tenants, one may hold this many times what it leaves free.
_SHARE = 3
# Parsing a body holds up all other requests. So a tenant's large bodies are spaced out, to this rate.
_LARGE_BYTES = 500_000
_BYTES_PER_S = 40e6


class _Pool:
    def __init__(self, limit: int, name: str, is_shared: Callable[[], bool]) -> None:
        self._limit, self._name, self._is_shared = limit, name, is_shared
        self._held, self._total = Counter[str](), 0

    def take(self, tenant: str, amount: int) -> None:
        free = self._limit - self._total
        if amount > free:
            raise Overloaded(f"The gateway is at its limit of {self._name}")
        if self._is_shared() and self._held[tenant] >= _SHARE * free > 0:
            raise Overloaded(f"This tenant holds its share of the gateway's limit of {self._name}")
        self.give_back(tenant, -amount)

    def give_back(self, tenant: str, amount: int) -> None:
        self._held[tenant] -= amount
        self._total -= amount


class Capacity:
    def __init__(self, max_requests: int, has_several_tenants: Callable[[], bool]) -> None:
        self._requests = _Pool(
            max_requests, f"{max_requests} requests (max_open_requests)", has_several_tenants
        )
        self._bytes = _Pool(
            MAX_OPEN_BYTES, f"{MAX_OPEN_BYTES >> 20} MB of open requests", has_several_tenants
        )
        self._next_large_at = defaultdict[str, float](float)

    @contextmanager
    def place(self, tenant: str) -> Iterator[Callable[[int], None]]:
        """Holds one request's place. Call the yielded function with the size of each piece of the body."""
        taken = 0

        def take(size_bytes: int) -> None:
            nonlocal taken
            self._bytes.take(tenant, size_bytes)
            taken += size_bytes

        self._requests.take(tenant, 1)
        try:
            yield take
        finally:
            self._requests.give_back(tenant, 1)
            self._bytes.give_back(tenant, taken)

    async def turn_to_parse(self, tenant: str, size_bytes: int) -> None:
        if size_bytes > _LARGE_BYTES:
            now = time.monotonic()
            start = max(self._next_large_at[tenant], now)
            self._next_large_at[tenant] = start + size_bytes / _BYTES_PER_S
            await asyncio.sleep(start - now)
