"""The replicas of one back-end service: found through DNS, each behind a circuit breaker."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any, Generic, TypeVar

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from agentmem_kv import rpc
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

Stub = TypeVar("Stub")
_RESOLVE_S = 2.0
_PROBE_S = 0.1
_PROBE_TIMEOUT_S = 2.0
# A replica that has left DNS may still be finishing calls.
_RETIRE_S = 60.0
_REMEMBERED_KEYS = 50_000


class Replica(Generic[Stub]):
    def __init__(self, address: str, channel: grpc.aio.Channel, stub: Stub) -> None:
        self.address, self.channel, self.stub = address, channel, stub
        # While this runs the breaker is open, and no request waits for the replica.
        self.probe: asyncio.Task[None] | None = None


class Replicas(Generic[Stub]):
    def __init__(self, service: str, settings: Settings, stub: Callable[[grpc.aio.Channel], Stub]) -> None:
        self._service, self._make_stub = service, stub
        self._address: str = getattr(settings, f"{service}_address")
        self._credentials = rpc.channel_credentials(settings)
        self.all: dict[str, Replica[Stub]] = {}
        self._homes: Lru[bytes, str] = Lru(_REMEMBERED_KEYS)
        self._turn = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        if self._address.startswith(("unix:", "unix-abstract:")) or "://" in self._address:
            self._add(self._address, "")
        else:
            await self._resolve()
            self._spawn(self._keep_resolving())

    def available(self, key: bytes | None = None) -> list[Replica[Stub]]:
        """Best first. Every gateway ranks a key's replicas alike; without a key they take turns."""
        closed = [each for each in self.all.values() if not each.probe]
        if len(closed) < 2:
            return closed
        if key is None:
            self._turn = turn = (self._turn + 1) % len(closed)
            return closed[turn:] + closed[:turn]
        # A new replica takes its share of new keys only: the old ones are indexed where they are.
        home = self._homes.get(key)
        return sorted(
            closed,
            key=lambda each: (each.address != home, hashlib.sha256(key + each.address.encode()).digest()),
        )

    async def recovery(self, timeout_s: float) -> None:
        """Returns once any replica is available, or the time is up."""
        if not self.available() and (probes := [each.probe for each in self.all.values() if each.probe]):
            await asyncio.wait(probes, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    def served(self, key: bytes, replica: Replica[Stub]) -> None:
        self._homes.put(key, replica.address)

    def trip(self, replica: Replica[Stub], reason: str) -> None:
        if not replica.probe and self.all.get(replica.address) is replica:
            log.warning("The %s at %s is not answering: %s", self._service, replica.address, reason)
            replica.probe = self._spawn(self._probe(replica))

    async def _probe(self, replica: Replica[Stub]) -> None:
        health: Any = health_pb2_grpc.HealthStub(replica.channel)
        while True:
            with suppress(grpc.RpcError):
                answer = await health.Check(
                    health_pb2.HealthCheckRequest(), timeout=_PROBE_TIMEOUT_S, wait_for_ready=True
                )
                if answer.status == health_pb2.HealthCheckResponse.SERVING:
                    break
            await asyncio.sleep(_PROBE_S)
        replica.probe = None
        log.info("The %s at %s is back", self._service, replica.address)

    async def _keep_resolving(self) -> None:
        while True:
            await asyncio.sleep(_RESOLVE_S)
            await self._resolve()

    async def _resolve(self) -> None:
        """While DNS fails, the known replicas stay."""
        host, _, port = self._address.rpartition(":")
        try:
            async with asyncio.timeout(_RESOLVE_S):
                found = await asyncio.get_running_loop().getaddrinfo(
                    host.strip("[]"), port, type=socket.SOCK_STREAM
                )
        except (OSError, UnicodeError):
            return
        # A host that has both kinds of address is one replica.
        addresses = {f"{each[4][0]}:{port}" for each in found if each[0] == socket.AF_INET} or {
            f"[{each[4][0]}]:{port}" for each in found
        }
        for address in sorted(addresses - self.all.keys()):
            self._add(address, self._address)
        for address in self.all.keys() - addresses:
            self._spawn(self._retire(self.all.pop(address)))

    def _add(self, address: str, authority: str) -> None:
        options = [*rpc.CHANNEL_OPTIONS, *([("grpc.default_authority", authority)] if authority else [])]
        if self._credentials:
            channel = grpc.aio.secure_channel(address, self._credentials, options)
        else:
            channel = grpc.aio.insecure_channel(address, options)
        channel.get_state(try_to_connect=True)
        self.all[address] = Replica(address, channel, self._make_stub(channel))

    async def _retire(self, replica: Replica[Stub]) -> None:
        if replica.probe:
            replica.probe.cancel()
        try:
            await asyncio.sleep(_RETIRE_S)
        finally:
            await replica.channel.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work, context=Context()))
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for replica in self.all.values():
            await replica.channel.close()
