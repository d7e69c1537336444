"""A gateway whose processes can be inspected, killed and started again."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from agentmem_cli.local_gateway import LocalGateway
from agentmem_cli.local_gateway import environment as environment
from agentmem_cli.local_gateway import free_port as free_port
from agentmem_kv.errors import StartupError

_MODELS = re.compile(r"The models are ready|(retrieval goes on without it)")


def children_of(parent: int) -> dict[int, str]:
    """Their command lines, by process id."""
    listing = subprocess.run(
        ["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], capture_output=True, text=True, check=True
    )
    rows = [line.split(maxsplit=2) for line in listing.stdout.splitlines()]
    return {int(row[0]): row[-1] for row in rows if int(row[1]) == parent}


def resident_mb(pid: int, *, peak: bool = False) -> float:
    """Linux only."""
    (kilobytes,) = re.findall(
        rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()
    )
    return int(kilobytes) * 1024 / 1e6


class Stack(LocalGateway):
    def wait_for_models(self) -> None:
        if self.settings.get("profile") != "fast" and self._wait_for_log(_MODELS)[1]:
            raise StartupError(f"The gateway has no models:\n{self.log[-2000:]}")

    def kill(self) -> None:
        """All its services at once, as a power cut would."""
        self.client.close()
        for pid in self.pids().values():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def pids(self) -> dict[str, int]:
        """By service."""
        children = {command.split()[-1]: pid for pid, command in children_of(self.process.pid).items()}
        return {"gateway": self.process.pid} | children

    def service_pid(self, service: str) -> int:
        return self.pids()[service]

    def memory_mb(self, service: str, *, peak: bool = False) -> float:
        """With that of the service's own helper processes. Their peaks are added, whenever they came."""
        pid = self.service_pid(service)
        helpers = () if service == "gateway" else children_of(pid)
        return sum(resident_mb(each, peak=peak) for each in (pid, *helpers))
