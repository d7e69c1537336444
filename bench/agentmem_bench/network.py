"""Processes that find each other by name, as containers do, on loopback addresses. Linux only.

Each process gets a hosts file of its own, through a mount namespace that needs no privilege.
"""

import os
import random
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

_MOUNT_HOSTS = 'mount --bind "$0" /etc/hosts && exec "$@"'


class Network:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="agentmem-network-")
        self.folder = Path(self._folder.name)
        self._subnet = f"127.{random.randrange(64, 255)}.{random.randrange(255)}"
        self._given = 0
        self._names: dict[str, str] = {}
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
        self._folder.cleanup()

    def reserve(self) -> str:
        self._given += 1
        return f"{self._subnet}.{self._given}"

    def publish(self, name: str, address: str) -> None:
        self._names[address] = name
        for hosts in self.folder.glob("*.hosts"):
            self._write_hosts(hosts.stem)

    def withdraw(self, address: str) -> None:
        self.publish("", address)

    def _write_hosts(self, own: str) -> Path:
        lines = [f"{own} localhost", *(f"{address} {name}" for address, name in self._names.items() if name)]
        # In place and in one write, since it is mounted and may be being read.
        descriptor = os.open(path := self.folder / f"{own}.hosts", os.O_WRONLY | os.O_CREAT)
        os.write(descriptor, "\n".join(lines).ljust(4000).encode() + b"\n")
        os.close(descriptor)
        return path

    def command(self, address: str, arguments: Sequence[str]) -> list[str]:
        """The command as the host with this address runs it: `localhost` is that address."""
        hosts = str(self._write_hosts(address))
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT_HOSTS, hosts, *arguments]

    def start(
        self, address: str, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        with self.log(address).open("ab") as log:
            process = subprocess.Popen(
                self.command(address, arguments), env=variables, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process

    def log(self, address: str) -> Path:
        return self.folder / f"{address}.log"
