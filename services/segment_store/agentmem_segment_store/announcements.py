"""Telling waiting gateways which topics have changed, so that none has to poll."""

import secrets
import threading
from collections import deque
from itertools import islice

from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.teamwork_pb2 import Changes, ChangesQuery

# Each gateway keeps one call waiting, and that holds one of the store's threads.
WAITERS = 32
_KEPT = 1000
_WAIT_S = 10.0


class Announcements:
    def __init__(self) -> None:
        self._changed, self._topics = threading.Condition(), deque[str](maxlen=_KEPT)
        self._epoch, self._position, self._waiters = secrets.token_hex(8), 0, 0
        self.is_closed = False

    def add(self, topic: str) -> None:
        with self._changed:
            self._topics.append(topic)
            self._position += 1
            self._changed.notify_all()

    def start_epoch(self) -> None:
        """Every waiter then looks for itself."""
        with self._changed:
            self._epoch = secrets.token_hex(8)
            self._changed.notify_all()

    def close(self) -> None:
        self.is_closed = True
        self.start_epoch()

    def wait(self, known: ChangesQuery) -> Changes:
        with self._changed:
            if self._waiters >= WAITERS:
                raise Unavailable("Too many gateways are waiting")
            self._waiters += 1
            self._changed.wait_for(
                lambda: (self._epoch, self._position) != (known.epoch, known.position), _WAIT_S
            )
            self._waiters -= 1
            missed = self._position - known.position
            if known.epoch != self._epoch or missed > _KEPT:
                return Changes(
                    epoch="" if known.epoch == self._epoch else self._epoch, position=self._position
                )
            return Changes(
                epoch=self._epoch, position=self._position, topics=set(islice(reversed(self._topics), missed))
            )
