"""Another project's server, in a process group of its own, for as long as a run needs it."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agentmem_kv.errors import StartupError, Unavailable
from agentmem_kv.http_client import Client

_STOP_S = 20


@contextmanager
def serving(
    command: Sequence[str], variables: Mapping[str, str], url: str, log: Path, timeout_s: float
) -> Iterator[subprocess.Popen[bytes]]:
    """Returns once the server's /health answers."""
    with log.open("wb") as file:
        try:
            process = subprocess.Popen(
                command, env={**os.environ, **variables}, stdout=file, stderr=file, start_new_session=True
            )
        except OSError as error:
            raise StartupError(f"Cannot start {command[0]}: {error.strerror}") from error
    try:
        deadline = time.monotonic() + timeout_s
        while not is_healthy(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise StartupError(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.5)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_S)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_healthy(url: str) -> bool:
    with closing(Client(url, timeout_s=30)) as client, suppress(Unavailable):
        return client.request("GET", "/health").status == 200
    return False


def cpu_s(group: int) -> float | None:
    """The CPU time of a process group's living members. None where there is no /proc."""
    ticks = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if int(fields[2]) == group:
                ticks.append(int(fields[11]) + int(fields[12]))
    return sum(ticks) / os.sysconf("SC_CLK_TCK") if ticks else None
