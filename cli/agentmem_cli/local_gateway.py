"""A real `agentmem-kv serve` on free ports, for as long as the demo, a benchmark or a test needs it."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from agentmem_kv.errors import StartupError
from agentmem_kv.http_client import Client

_READY = re.compile(r"point your agent at (\S+) \(gRPC on port (\d+)\)")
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


class LocalGateway:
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
