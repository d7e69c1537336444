"""The five services as separate processes, each with any number of replicas, on PostgreSQL."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Self

from agentmem_bench.network import Network
from agentmem_bench.postgres import Postgres
from agentmem_bench.stack import environment
from agentmem_kv.errors import StartupError

BACK_ENDS = ("segment_store", "canonicalizer", "retriever", "kv_monitor")
_PORT = 18700
_METRICS_PORT = 18701
_START_TIMEOUT_S = 120
_RESTARTS = 20


@dataclass
class Replica:
    service: str
    address: str
    process: subprocess.Popen[bytes]

    @property
    def target(self) -> str:
        return f"{self.address}:{_PORT}"

    @property
    def url(self) -> str:
        return f"http://{self.target}/v1"

    @property
    def metrics_url(self) -> str:
        return f"http://{self.address}:{_METRICS_PORT}"


class Cluster:
    def __init__(self, upstream: str, counts: dict[str, int], **settings: Any) -> None:
        """`counts` names the services that are to have more than one replica."""
        self._counts = dict.fromkeys((*BACK_ENDS, "gateway"), 1) | counts
        addresses = {f"{each}_address": f"{each}:{_PORT}" for each in BACK_ENDS}
        ports = {"http_port": _PORT, "grpc_port": 0, "metrics_port": _METRICS_PORT}
        self._settings = (
            {"upstream": upstream, "profile": "fast", "internal_token": "token"}
            | addresses
            | ports
            | settings
        )
        self.replicas: list[Replica] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with self._cleanup:
            self.postgres = self._cleanup.enter_context(Postgres())
            self.network = self._cleanup.enter_context(Network())
            for services in (BACK_ENDS, ("gateway",)):
                for replica in [self._new(each) for each in services for _ in range(self._counts[each])]:
                    self._join(replica)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def of(self, service: str) -> list[Replica]:
        return [each for each in self.replicas if each.service == service]

    def add(self, service: str) -> Replica:
        self._join(replica := self._new(service))
        return replica

    def restart(self, replica: Replica) -> None:
        """As a container's restart policy would, it tries again while the database is down."""
        for attempts_left in reversed(range(_RESTARTS)):
            replica.process.kill()
            replica.process.wait()
            replica.process = self._spawn(replica.service, replica.address)
            try:
                self._join(replica)
                return
            except StartupError:
                if not attempts_left:
                    raise

    def log(self, replica: Replica) -> str:
        return self.network.log(replica.address).read_text(errors="replace")

    def _new(self, service: str) -> Replica:
        self.replicas.append(
            replica := Replica(service, (at := self.network.reserve()), self._spawn(service, at))
        )
        return replica

    def _spawn(self, service: str, address: str) -> subprocess.Popen[bytes]:
        own = {
            "host": address,
            "listen": f"{address}:{_PORT}",
            "data_dir": str(self.network.folder / address),
        }
        variables = environment(self._settings | own | {"database_url": self.postgres.url()})
        return self.network.start(
            address, [sys.executable, "-P", "-m", "agentmem_cli", "service", service], variables
        )

    def _join(self, replica: Replica) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while replica.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((replica.address, _PORT), 1):
                self.network.publish(replica.service, replica.address)
                return
            time.sleep(0.05)
        raise StartupError(f"The {replica.service} service did not start:\n{self.log(replica)[-2000:]}")
