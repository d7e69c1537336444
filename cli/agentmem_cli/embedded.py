"""All services behind one command.

The gateway runs in this process and each other service in a child, so that parsing a large result
never holds the gateway's interpreter lock. They talk gRPC over sockets in a private folder.
"""

import fcntl
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentmem_cli import container
from agentmem_cli.logs import configure_logging
from agentmem_cli.services import Service, load, run_service
from agentmem_kv.errors import StartupError
from agentmem_kv.settings import Settings

log = logging.getLogger(__name__)

_BACK_ENDS = [service for service in Service if service is not Service.gateway]
_RESTART_DELAY_S = 0.5
_STOP_TIMEOUT_S = 10.0
# glibc gives each thread a heap of its own, and each heap would grow to hold the largest result.
# It would also keep large arrays there, where they are not given back.
_LEAN_HEAP = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": "1048576",
    "MALLOC_TRIM_THRESHOLD_": "8388608",
}


class Child:
    """One back-end service, started again whenever it dies."""

    def __init__(self, service: Service, settings: Settings, socket: Path) -> None:
        self._service, self._settings, self._socket = service, settings, socket
        self._stopping = False
        self._lock = threading.Lock()
        self._process = self._spawn()

    def _spawn(self) -> subprocess.Popen[str]:
        # In a session of its own, Ctrl-C reaches only the gateway, which can then finish its requests.
        # -P keeps files in the working folder from being imported.
        command = [sys.executable, "-P", "-m", "agentmem_cli.child", self._service]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, text=True, start_new_session=True, env=_LEAN_HEAP | os.environ
        )
        assert process.stdin
        print(self._settings.model_dump_json(), file=process.stdin, flush=True)
        return process

    def wait_until_listening(self) -> None:
        while not self._socket.exists():
            if self._process.poll() is not None:
                raise StartupError(f"The {self._service} service could not start")
            time.sleep(0.02)
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def _keep_alive(self) -> None:
        while True:
            self._process.wait()
            time.sleep(_RESTART_DELAY_S)
            with self._lock:
                if self._stopping:
                    return
                log.warning(
                    "The %s service ended (%d); starting it again", self._service, self._process.returncode
                )
                self._release()
                self._process = self._spawn()

    def _release(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def begin_stop(self) -> None:
        with self._lock:
            self._stopping = True
            self._release()

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_TIMEOUT_S)
        self._process.kill()


@contextmanager
def _locked(data_dir: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((data_dir / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise StartupError(
                f"Another agentmem-kv is using {data_dir}. Stop it, or set --data-dir"
            ) from error
        except OSError as error:
            raise StartupError(f"Cannot use the data folder {data_dir}: {error.strerror}") from error
        yield


def serve(settings: Settings) -> None:
    configure_logging(Service.gateway, settings)
    # Until the gateway takes over, SIGTERM must still run the clean-up below.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with _locked(settings.data_dir), tempfile.TemporaryDirectory(prefix="agentmem-") as folder:
        sockets = {service: Path(folder, service) for service in _BACK_ENDS}
        addresses = {f"{service}_address": f"unix:{socket}" for service, socket in sockets.items()}
        token = settings.internal_token or container.secret(settings.data_dir, "internal_token", 0o600)
        settings = settings.model_copy(
            update=addresses | {"listen": "", "tls_ca": None, "internal_token": token}
        )
        # The gateway's page of metrics has theirs too.
        shared = settings.model_copy(update={"metrics_port": None, "tls_cert": None, "tls_key": None})
        children = [Child(service, shared, socket) for service, socket in sockets.items()]
        try:
            load(Service.gateway)
            for child in children:
                child.wait_until_listening()
            run_service(Service.gateway, settings)
        finally:
            for child in children:
                child.begin_stop()
            for child in children:
                child.wait()
