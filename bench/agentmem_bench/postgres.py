"""A real PostgreSQL server, in a temporary folder."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from agentmem_bench.stack import children_of, free_port
from agentmem_kv.errors import StartupError

_START_TIMEOUT_S = 60


def _program(name: str) -> str:
    found = shutil.which(name) or max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default="")
    if not found:
        raise StartupError(f"PostgreSQL's `{name}` is not installed")
    return found


class Postgres:
    process: subprocess.Popen[bytes]

    def __init__(
        self, host: str = "127.0.0.1", port: int = 0, user: str = "agentmem", password: str = "secret"
    ) -> None:
        self.host, self.port, self._user, self._password = host, port or free_port(), user, password
        self._folder = tempfile.TemporaryDirectory(prefix="agentmem-postgres-")
        self._data = Path(self._folder.name, "data")
        # It refuses to run as root.
        self._as: dict[str, Any] = {"cwd": self._folder.name} | (
            {"user": "nobody"} if os.geteuid() == 0 else {}
        )

    def __enter__(self) -> Self:
        (password := Path(self._folder.name, "password")).write_text(self._password)
        if "user" in self._as:
            shutil.chown(self._folder.name, "nobody")
        flags = ["--username", self._user, f"--pwfile={password}", "--auth=scram-sha-256", "--encoding=UTF8"]
        subprocess.run(
            [_program("initdb"), "--no-sync", *flags, self._data], check=True, capture_output=True, **self._as
        )
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._folder.cleanup()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{self._user}:{self._password}@{self.host}:{self.port}/{database}"

    def create(self, database: str) -> str:
        subprocess.run([_program("createdb"), "--maintenance-db", self.url(), database], check=True)
        return self.url(database)

    def start(self) -> None:
        # With mmap, the shared memory that a killed server leaves behind goes with its folder.
        flags = ["-h", self.host, "-p", str(self.port), "-k", "", "-c", "dynamic_shared_memory_type=mmap"]
        probe = [_program("pg_isready"), "--quiet", "--host", self.host, "--port", str(self.port)]
        deadline, log = time.monotonic() + _START_TIMEOUT_S, Path(self._folder.name, "log")
        while (
            time.monotonic() < deadline
        ):  # It does not start while a killed one's children are still ending.
            with log.open("ab") as file:
                self.process = subprocess.Popen(
                    [_program("postgres"), "-D", self._data, *flags], stderr=file, **self._as
                )
            while self.process.poll() is None and time.monotonic() < deadline:
                if subprocess.run(probe).returncode == 0:
                    return
                time.sleep(0.05)
            time.sleep(0.2)
        raise StartupError(f"PostgreSQL did not start:\n{log.read_text()[-2000:]}")

    def send(self, number: signal.Signals) -> None:
        """To all its processes. The first is stopped meanwhile, so that it starts no more."""
        os.kill(self.process.pid, signal.SIGSTOP)
        for pid in [*children_of(self.process.pid), self.process.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self) -> None:
        if self.process.poll() is None:
            self.send(signal.SIGKILL)
            self.process.wait()
