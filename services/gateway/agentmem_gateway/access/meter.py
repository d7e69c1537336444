"""Counting what each owner uses, and holding each to its limits."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentmem_gateway.access import counting
from agentmem_gateway.clients.features import Features
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.engines.visit import too_many_open
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.record import Record
from agentmem_kv import times, usage
from agentmem_kv.errors import AgentMemError, OverAllowance
from agentmem_kv.internal.v1 import access_pb2 as pb
from agentmem_kv.internal.v1.memory_store_pb2 import Actor
from agentmem_kv.v1.access_pb2 import UsageRow

# A tenant, a day, an owner, a model and a client.
_Key = tuple[str, int, str, str, str]


class Meter(Extension):
    def __init__(self, store: Features) -> None:
        self._store, self._id, self._telling = store, secrets.token_hex(16), asyncio.Lock()
        # This gateway's running totals, and which of them the store has not been told.
        self._tallies, self._untold = dict[_Key, pb.Tally](), set[_Key]()
        # By tenant, day and owner: the tokens counted here, and at other gateways.
        self._here, self._elsewhere = Counter[tuple[str, int, str]](), Counter[tuple[str, int, str]]()
        self._open = Counter[tuple[str, str]]()

    def spent_today(self, tenant: str, owner: str) -> int:
        key = tenant, times.today(), owner
        return self._here[key] + self._elsewhere[key]

    @contextmanager
    def using_engine(self, caller: Caller) -> Iterator[None]:
        """The scheduler also counts open requests, over all gateways."""
        owner = caller.tenant, caller.owner
        if 0 < caller.daily_tokens <= self.spent_today(*owner):
            tomorrow = times.today() + 1
            raise OverAllowance(
                f"This key's owner has spent its allowance of {caller.daily_tokens:,} tokens a day"
                f" (daily_tokens). It starts again at midnight, UTC: {times.iso_day(tomorrow)}T00:00:00Z",
                retry_after_s=tomorrow * times.DAY_MS // 1000 - int(time.time()),
            )
        if 0 < caller.open_requests <= self._open[owner]:
            raise too_many_open(caller.open_requests)
        self._open[owner] += 1
        try:
            yield
        finally:
            self._open[owner] -= 1

    def on_finished(self, record: Record) -> None:
        if record.result:
            self.count(record.result.tenant, counting.of_result(record, record.result))

    def count(self, tenant: str, used: UsageRow) -> None:
        if not used.requests:
            return
        key = tenant, (day := times.today()), used.owner, used.model, used.client
        rows = [self._tallies[key].usage, used] if key in self._tallies else [used]
        total = usage.summed(rows, owner=used.owner, model=used.model, client=used.client)
        self._tallies[key] = pb.Tally(tenant=tenant, day=day, usage=total)
        self._here[tenant, day, used.owner] += usage.tokens(used)
        self._untold.add(key)

    async def refresh(self) -> None:
        async with self._telling:
            today, told, self._untold = times.today(), self._untold, set()
            request = pb.Tallies(gateway=self._id, today=today, tallies=[self._tallies[key] for key in told])
            try:
                with suppress(AgentMemError):
                    found = await self._store.perform(Actor(), request, pb.Spendings)
                    self._elsewhere = Counter(
                        {(each.tenant, today, each.owner): each.tokens for each in found.spendings}
                    )
                    told = set() if found.is_kept else told
            finally:
                self._untold |= told & self._tallies.keys()
            # Yesterday's stay, in case the clock is set back.
            self._drop({key for key in self._tallies if key[1] < today - 1} - self._untold)

    async def before_erasure(self, tenant: str) -> None:
        await self.refresh()

    def forget_tenant(self, tenant: str) -> None:
        self._drop({key for key in self._tallies if key[0] == tenant})

    def _drop(self, keys: set[_Key]) -> None:
        self._untold -= keys
        for key in keys:
            del self._tallies[key]
            self._here.pop(key[:3], None)

    async def close(self) -> None:
        if self._untold:
            await self.refresh()
