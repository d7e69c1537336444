"""Sending a hook's events to the gateway: its own, and those that have waited."""

import fcntl
import json
import os
import signal
import time
from contextlib import suppress

from agentmem_hooks import posting
from agentmem_hooks.events import Json
from agentmem_hooks.spool import Spool

ROUTE = "/v1/sessions/observe"
_BACKGROUND_S = 60.0
_REFUSED_FOR_GOOD = (400, 413)


def _too_late(*_: object) -> None:
    raise TimeoutError("The gateway did not answer in time. Events wait on disk")


class _Refused(Exception):
    """The gateway cannot take this event, but may take the next."""


class Sender:
    def __init__(self, url: str, key: str, spool: Spool) -> None:
        self._url, self._key, self._spool = url + ROUTE, key, spool

    def post(self, content: bytes, path: str, deadline_s: float) -> Json:
        """`path` is the event's file, which goes once the gateway has it."""
        signal.signal(signal.SIGALRM, _too_late)
        signal.setitimer(signal.ITIMER_REAL, deadline_s)
        try:
            status, answer = posting.post(self._url, self._key, content)
        except OSError as error:
            # A refusal comes at once, so the next hook may as well try.
            if not isinstance(error, ConnectionRefusedError):
                self._spool.pause()
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if path and status in (200, *_REFUSED_FOR_GOOD):
            self._spool.drop(path)
        elif path and status == 500:
            self._spool.put_off(path)
        if status != 200:
            about_event = status in (500, *_REFUSED_FOR_GOOD)
            said = f"The gateway answered {status}: {answer[:300].decode(errors='replace')}"
            raise _Refused(said) if about_event else RuntimeError(said)
        return dict(json.loads(answer))

    def send(self, paths: list[str], for_s: float, deadline_s: float) -> bool:
        """Returns whether all were sent."""
        started = time.monotonic()
        for path in paths:
            if time.monotonic() > started + for_s:
                return False
            with suppress(FileNotFoundError, _Refused), open(path, "rb") as file:
                self.post(file.read(), path, deadline_s)
        return True

    def send_in_background(self) -> None:
        """In one process at a time, which holds none of the client's pipes."""
        lock = os.open(self._spool.folder, os.O_RDONLY)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fork():
                with suppress(BaseException):
                    os.setsid()
                    for stream in range(3):
                        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
                    while waiting := self._spool.waiting():
                        self.send(waiting, float("inf"), _BACKGROUND_S)
                        self._spool.resume()
                os._exit(0)
