"""The replicas of one back-end service: found through DNS, each behind a circuit breaker."""

import asyncio
import hashlib
import logging
import socket
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from agentmem_kv import rpc
from agentmem_kv.internal.v1.metrics_pb2 import GetMetricsRequest
from agentmem_kv.internal.v1.metrics_pb2_grpc import MetricsServiceStub
from agentmem_kv.lru import Lru
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

_RESOLVE_S = 2.0
_PROBE_S = 0.1
_PROBE_TIMEOUT_S = 2.0
_METRICS_TIMEOUT_S = 3.0
# A replica that has left DNS may still be finishing calls.
_RETIRE_S = 60.0
_REMEMBERED_KEYS = 50_000


class Replica:
    def __init__(self, address: str, channel: grpc.aio.Channel) -> None:
        self.address, self.channel = address, channel
        # While this task probes the replica, its breaker is open, and no request is sent to it.
        self.probe: asyncio.Task[None] | None = None


class Replicas:
    def __init__(self, service: str, settings: Settings) -> None:
        self.service, self._settings = service, settings
        self._address: str = getattr(settings, f"{service}_address")
        self._credentials = rpc.channel_credentials(settings)
        self.all: dict[str, Replica] = {}
        self._homes: Lru[bytes, str] = Lru(_REMEMBERED_KEYS)
        self._turn = 0
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def is_child(self) -> bool:
        """Whether the service is a child process of `agentmem-kv serve`."""
        return self._address.startswith("unix:")

    def call_options(self, timeout_s: float | None) -> dict[str, Any]:
        return {"timeout": timeout_s, "metadata": rpc.metadata(self._settings)}

    async def metrics_page(self) -> bytes:
        """One replica's metrics, or nothing if it does not answer."""
        for replica in self.available()[:1]:
            with suppress(grpc.RpcError):
                stub, options = MetricsServiceStub(replica.channel), self.call_options(_METRICS_TIMEOUT_S)
                return (await stub.GetMetrics(GetMetricsRequest(), **options)).page
        return b""

    async def start(self) -> None:
        if self._address.startswith(("unix:", "unix-abstract:")) or "://" in self._address:
            self._add(self._address, "")
        else:
            await self._resolve()
            self._spawn(self._keep_resolving())

    def available(self, key: bytes | None = None) -> list[Replica]:
        """The live replicas, best first. All gateways rank them alike for a key. With none, they rotate."""
        live = [replica for replica in self.all.values() if not replica.probe]
        if len(live) < 2:
            return live
        if key is None:
            self._turn = turn = (self._turn + 1) % len(live)
            return live[turn:] + live[:turn]
        # A key stays with the replica that has served it, where its index is. New replicas get new keys.
        home = self._homes.get(key)
        return sorted(
            live,
            key=lambda replica: (
                replica.address != home,
                hashlib.sha256(key + replica.address.encode()).digest(),
            ),
        )

    async def recovery(self, timeout_s: float) -> None:
        """Returns once any replica is available, or the time is up."""
        probes = [replica.probe for replica in self.all.values() if replica.probe]
        if probes and not self.available():
            await asyncio.wait(probes, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)

    def served(self, key: bytes, replica: Replica) -> None:
        self._homes.put(key, replica.address)

    def trip(self, replica: Replica, reason: str) -> None:
        if not replica.probe and self.all.get(replica.address) is replica:
            log.warning("The %s at %s is not answering: %s", self.service, replica.address, reason)
            replica.probe = self._spawn(self._probe(replica))

    async def _probe(self, replica: Replica) -> None:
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
        log.info("The %s at %s is back", self.service, replica.address)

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
        # A host with both an IPv4 and an IPv6 address is one replica, so IPv6 counts only without IPv4.
        addresses = {f"{address[0]}:{port}" for family, *_, address in found if family == socket.AF_INET}
        addresses = addresses or {f"[{address[0]}]:{port}" for *_, address in found}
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
        self.all[address] = Replica(address, channel)

    async def _retire(self, replica: Replica) -> None:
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
