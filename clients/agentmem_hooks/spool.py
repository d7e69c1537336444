"""What a hook keeps on disk: events that wait for the gateway, and what each session has been shown."""

import fcntl
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from agentmem_hooks.events import Json

MAX_WAITING = 10_000
# After the gateway has failed to answer in time, hooks do not wait for it for this long.
_PAUSE_S = 30
KEPT_DAYS = 14
# An event on which the gateway has failed goes behind all others, and waits this long for its next try.
_FAILED, _RETRY_S = "failed-", 600


def home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "agentmem-kv")


class Spool:
    """Each gateway and key has its own, so that no event goes to another owner."""

    def __init__(self, url: str, key: str) -> None:
        self.folder = os.path.join(home(), f"{zlib.crc32(f'{url} {key}'.encode(errors='replace')):08x}")
        self._events, self._sessions = (os.path.join(self.folder, name) for name in ("events", "states"))
        self._pause = os.path.join(self.folder, "paused")

    def waiting(self) -> list[str]:
        """Those that are due, the oldest first."""
        due = []
        with suppress(OSError):
            for entry in os.scandir(self._events):
                is_resting = entry.name.startswith(_FAILED) and entry.stat().st_ctime > time.time() - _RETRY_S
                due += [entry.path] * (entry.name.endswith(".json") and not is_resting)
        return sorted(due)

    def adopt(self, keyless: "Spool") -> None:
        """Events from before a key was set are this key's."""
        for path in keyless.waiting() if keyless.folder != self.folder else ():
            with suppress(OSError):
                os.makedirs(self._events, 0o700, exist_ok=True)
                os.replace(path, os.path.join(self._events, os.path.basename(path)))

    def put_off(self, path: str) -> None:
        with suppress(OSError):
            os.replace(
                path,
                failed := os.path.join(self._events, _FAILED + os.path.basename(path).removeprefix(_FAILED)),
            )
            os.chmod(failed, 0o600)  # It marks the time of this try, and leaves that of the event.

    def add(self, event: Json) -> str:
        _write(path := os.path.join(self._events, f"{time.time_ns()}-{os.getpid()}.json"), event)
        return path

    def drop(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(path)

    @property
    def is_paused(self) -> bool:
        try:
            return 0 <= time.time() - os.stat(self._pause).st_mtime < _PAUSE_S
        except OSError:
            return False

    def pause(self) -> None:
        _write(self._pause, {})

    def resume(self) -> None:
        self.drop(self._pause)

    @contextmanager
    def session(self, session: str) -> Iterator[dict[str, Any]]:
        """Its state, for one hook at a time to change. Without a disk, it is empty."""
        state, path = dict[str, Any](), self._session_path(session)
        with ExitStack() as held:
            with suppress(OSError, ValueError):
                os.makedirs(home(), 0o700, exist_ok=True)
                os.makedirs(self._sessions, 0o700, exist_ok=True)
                held.callback(os.close, lock := os.open(self._sessions, os.O_RDONLY))
                fcntl.flock(lock, fcntl.LOCK_EX)
                with open(path, "rb") as file:
                    state = dict(json.load(file))
            yield state
            with suppress(OSError):
                _write(path, state)

    def _session_path(self, session: str) -> str:
        return os.path.join(self._sessions, session.encode(errors="replace").hex()[:200])


def sweep() -> None:
    """Deletes what is old, of every gateway and key. The last release kept prompts in `sessions`."""
    for folder, _, names in os.walk(home()):
        for path in (os.path.join(folder, name) for name in names):
            with suppress(OSError):
                if folder.endswith("/sessions") or os.stat(path).st_mtime < time.time() - KEPT_DAYS * 86_400:
                    os.unlink(path)


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _write(path: str, value: object) -> None:
    """It appears whole or not at all, and only its user can read it."""
    os.makedirs(home(), 0o700, exist_ok=True)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(partial := f"{path}.{os.getpid()}", "wb") as file:
        file.write(as_json(value))
    os.replace(partial, path)
