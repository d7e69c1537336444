"""What a hook keeps on disk: events that wait for the gateway, and what each session has been shown."""

import json
import os
import time
import zlib
from contextlib import suppress

from agentmem_cli.hooks.events import Json

MAX_WAITING = 10_000
# After the gateway has failed to answer in time, hooks do not wait for it for this long.
_PAUSE_S = 30
_SESSION_S = 14 * 86_400


def home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "agentmem-kv")


class Spool:
    """Each gateway and key has its own, so that no event goes to another."""

    def __init__(self, url: str, key: str) -> None:
        self.folder = os.path.join(home(), f"{zlib.crc32(f'{url} {key}'.encode(errors='replace')):08x}")
        self._events, self._sessions = (os.path.join(self.folder, name) for name in ("events", "sessions"))
        self._pause = os.path.join(self.folder, "paused")

    def waiting(self) -> list[str]:
        """The oldest first."""
        try:
            return sorted(entry.path for entry in os.scandir(self._events) if entry.name.endswith(".json"))
        except OSError:
            return []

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

    def session(self, session: str) -> dict[str, list[object]]:
        try:
            with open(self._session_path(session), "rb") as file:
                return dict(json.load(file))
        except (OSError, ValueError):
            return {}

    def keep_session(self, session: str, state: dict[str, list[object]]) -> None:
        _write(self._session_path(session), state)

    def forget_old_sessions(self) -> None:
        with suppress(OSError):
            for entry in os.scandir(self._sessions):
                if entry.stat().st_mtime < time.time() - _SESSION_S:
                    self.drop(entry.path)

    def _session_path(self, session: str) -> str:
        return os.path.join(self._sessions, session.encode(errors="replace").hex()[:200])


def as_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _write(path: str, value: object) -> None:
    """It appears whole or not at all, and only its user can read it."""
    os.makedirs(home(), 0o700, exist_ok=True)
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with open(partial := f"{path}.{os.getpid()}", "wb") as file:
        file.write(as_json(value))
    os.replace(partial, path)
