"""How long a gateway takes to check a key, among many stored ones."""

import asyncio
import random
import secrets
import time
from statistics import quantiles
from typing import cast

from agentmem_bench.report import print_table
from agentmem_gateway.access.keyring import PREFIX, Keyring, hashed
from agentmem_gateway.api.auth import Auth
from agentmem_gateway.clients.features import Features
from agentmem_kv.internal.v1 import access_pb2 as pb
from agentmem_kv.settings import Settings

_CHECKS = 100_000


class _Store:
    """It stands in for the one call with which a gateway loads the keys. A check makes no call."""

    def __init__(self, keys: list[str]) -> None:
        self.calls = 0
        self._keys = [
            pb.StoredKey(tenant="team", owner=f"p{at}", digest=hashed(key)) for at, key in enumerate(keys)
        ]

    async def perform(self, *_: object) -> pb.Keyring:
        self.calls += 1
        return pb.Keyring(stamp="1", keys=self._keys)


def run(count: int) -> None:
    rows = [asyncio.run(_measure(each)) for each in sorted({1, count})]
    print_table(["Keys", "Median, ms", "99th percentile", "Calls to the store"], rows)


async def _measure(count: int) -> list[object]:
    keys, settings = [PREFIX + secrets.token_hex(24) for _ in range(count)], Settings.model_validate({})
    auth, times_ms = Auth(settings, Keyring(settings, cast(Features, store := _Store(keys)))), list[float]()
    for key in random.choices(keys, k=_CHECKS):
        headers = {"authorization": f"Bearer {key}", "host": "gateway", "user-agent": "codex_cli_rs"}
        started = time.perf_counter()
        await auth.admit(headers, "id")
        times_ms.append(1000 * (time.perf_counter() - started))
    shares = quantiles(times_ms, n=100)
    return [count, shares[49], shares[98], store.calls]
