"""A real `agentmem-kv serve`, on free ports, for as long as a benchmark or a test needs it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from agentmem_kv.errors import StartupError
from agentmem_kv.http_client import Client

_READY = re.compile(r"point your agent at (\S+) \(gRPC on port (\d+)\)")
_MODELS = re.compile(r"The models are ready|(lexical only|retrieval goes on without it)")
_START_TIMEOUT_S = 600


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def environment(settings: Mapping[str, Any]) -> dict[str, str]:
    """The caller's own settings are left out, since they must not change what is measured."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("AGENTMEM_", "OTEL_"))
    } | {
        f"AGENTMEM_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in settings.items()
    }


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


class Stack:
    # A program that runs the gateway's command, such as a tracer.
    launcher: Sequence[str] = ()
    url: str
    grpc_port: int
    client: Client
    process: subprocess.Popen[bytes]

    def __init__(self, upstream: str, variables: Mapping[str, str] | None = None, /, **settings: Any) -> None:
        """Settings go by their names in the config file. The data folder is a temporary one."""
        self._folder = tempfile.TemporaryDirectory(prefix="agentmem-stack-")
        self._log = Path(self._folder.name, "log")
        self.data_dir = Path(self._folder.name, "data")
        defaults = {"upstream": upstream, "data_dir": str(self.data_dir), "http_port": 0, "grpc_port": 0}
        self.settings, self._variables = defaults | settings, dict(variables or {})

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def start(self) -> None:
        with self._log.open("wb") as log:
            command = [*self.launcher, sys.executable, "-P", "-m", "agentmem_cli", "serve"]
            self.process = subprocess.Popen(
                command, env=environment(self.settings) | self._variables, stdout=log, stderr=log
            )
        ready = self._wait_for_log(_READY)
        self.url, self.grpc_port = ready[1], int(ready[2])
        self.client = Client(self.url)

    def wait_for_models(self) -> None:
        if self.settings.get("profile") != "fast" and self._wait_for_log(_MODELS)[1]:
            raise StartupError(f"The gateway has no models:\n{self.log[-2000:]}")

    def _wait_for_log(self, pattern: re.Pattern[str]) -> re.Match[str]:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not (found := pattern.search(self.log)):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise StartupError(f"The gateway did not start:\n{self.log[-2000:]}")
            time.sleep(0.02)
        return found

    def stop(self) -> int:
        """Returns the exit status."""
        if hasattr(self, "client"):
            self.client.close()
        self.process.terminate()
        return self.process.wait()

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
