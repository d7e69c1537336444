"""Following one engine's KV events, through gaps and restarts."""

import hashlib
import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from agentmem_kv_monitor import endpoints, events
from agentmem_kv_monitor.cached import Breakdown, CachedBlocks, Count
from agentmem_kv_monitor.replay import NoAnswer, Replay

log = logging.getLogger(__name__)

_POLL_MS = 20
_RETRY_S = 1.0
# A subscriber that has just connected misses batches, and nothing may follow to show the gap.
_CHECK_S = 5.0
_CATCH_UP_WAIT_S = 2.0
_QUEUED_BATCHES = 2000


@dataclass
class Tally:
    block_events: int = 0
    gaps: int = 0
    restarts: int = 0
    undecodable: int = 0


@dataclass(frozen=True)
class _Last:
    """The batch applied last. Its hash tells this run of the engine from another."""

    sequence: int = -1
    time: float = 0.0
    digest: bytes = b""


class Tail:
    """All sockets and state belong to one thread. Others read its figures, and call `catch_up`."""

    def __init__(self, publisher: str, replay: str) -> None:
        self._publisher, self._replay_endpoint = publisher, replay
        self.blocks, self.tally = CachedBlocks(), Tally()
        # None while the engine cannot be heard.
        self.count: Count | None = None
        self.breakdown = Breakdown()
        self._last = _Last()
        self._connected = self._replay_answers = self._heard = self._bound = False
        self._check_at = 0.0
        self._waiters: list[threading.Event] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def catch_up(self) -> None:
        """Returns once all that the engine has published by now is counted, or cannot be had."""
        self._waiters.append(done := threading.Event())
        done.wait(_CATCH_UP_WAIT_S)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        options = {zmq.RCVHWM: _QUEUED_BATCHES, zmq.IPV6: int("[" in self._publisher)}
        with (
            endpoints.connect(zmq.SUB, "", options) as subscriber,
            subscriber.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED) as changes,
            closing(Replay(self._replay_endpoint)) as replay,
        ):
            subscriber.subscribe(b"")
            subscriber.connect(self._publisher)
            poller = zmq.Poller()
            poller.register(subscriber, zmq.POLLIN)
            poller.register(changes, zmq.POLLIN)
            while not self._stop.is_set():
                ready = dict(poller.poll(_POLL_MS))
                waiters = [self._waiters.pop() for _ in range(len(self._waiters))]
                if changes in ready:  # What comes next may be from another run of the engine.
                    self._connected = recv_monitor_message(changes)["event"] != zmq.EVENT_DISCONNECTED
                    self._recover(replay)
                with suppress(zmq.Again):
                    for _ in range(100):
                        *_, sequence, payload = [b"", *subscriber.recv_multipart(zmq.NOBLOCK)]
                        self._receive(replay, int.from_bytes(sequence, "big"), payload)
                if waiters or time.monotonic() >= self._check_at:
                    self._recover(replay)
                    self._bind_if_the_engine_connects(subscriber)
                known = self._replay_answers or (self._connected and self._heard)
                self.breakdown = self.blocks.breakdown() if known else Breakdown()
                self.count = self.blocks.count() if known else None
                for each in waiters:
                    each.set()
            subscriber.disable_monitor()

    def _bind_if_the_engine_connects(self, subscriber: "zmq.Socket[bytes]") -> None:
        """Given a plain host name, vLLM connects and does not bind. It does so before it serves replay."""
        unheard = self._replay_answers and not (self._connected or self._bound)
        if unheard and (address := endpoints.unclaimed(self._publisher)):
            subscriber.disconnect(self._publisher)
            try:
                subscriber.bind(address)
                self._bound = True
            except zmq.ZMQError:  # The address is not this machine's.
                subscriber.connect(self._publisher)

    def _receive(self, replay: Replay, sequence: int, payload: bytes) -> None:
        self._heard, batch = True, self._decode(payload)
        if sequence != self._last.sequence + 1 and not self._is_old(sequence, batch):
            if self._replay_answers:
                self._recover(replay)
            if sequence <= self._last.sequence and not self._is_old(sequence, batch):
                self._restarted()
        if sequence > self._last.sequence:
            self._apply(sequence, payload, batch)

    def _is_old(self, sequence: int, batch: events.Batch | None) -> bool:
        """Whether replay has brought it. A restarted engine's batch has an old number but a new time."""
        return sequence <= self._last.sequence and (batch is None or batch.time <= self._last.time)

    def _recover(self, replay: Replay) -> None:
        while True:
            before = self._last
            try:
                self._replay_answers = True
                if self._read_replay(replay):
                    break
            except NoAnswer:
                if self._last == before:
                    self._replay_answers = False
                    break
        self._check_at = time.monotonic() + (_CHECK_S if self._replay_answers else _RETRY_S)

    def _read_replay(self, replay: Replay) -> bool:
        """False if it must be asked again. The last known batch comes too, as proof of the same run."""
        last, answered = self._last, False
        with closing(replay.batches(max(last.sequence, 0))) as batches:
            for sequence, payload in batches:
                if sequence == last.sequence and _digest(payload) != last.digest:
                    self._restarted()
                    return False
                if answered and sequence != self._last.sequence + 1:
                    return False  # Dropped on the way, but still in the engine's buffer.
                answered = True
                if sequence > self._last.sequence:
                    self._apply(sequence, payload, self._decode(payload))
        if not answered and last.sequence >= 0:
            self._restarted()
            return False
        return True

    def _restarted(self) -> None:
        log.info("The engine at %s has restarted", self._publisher)
        self.tally.restarts += 1
        self._last = _Last()
        self.blocks.reset(events_lost=False)

    def _decode(self, payload: bytes) -> events.Batch | None:
        try:
            return events.decode(payload)
        except msgspec.DecodeError:
            return None

    def _apply(self, sequence: int, payload: bytes, batch: events.Batch | None) -> None:
        if sequence != self._last.sequence + 1:
            log.warning("KV events from %s were lost, so cached blocks are a lower bound", self._publisher)
            self.tally.gaps += 1
            self.blocks.reset(events_lost=True)
        if batch is None:
            if not self.tally.undecodable:
                log.warning(
                    "KV events from %s are in a format that this release cannot read", self._publisher
                )
            self.tally.undecodable += 1
            self.blocks.reset(events_lost=True)
        for event in batch.events if batch else ():
            self.blocks.apply(event)
            self.tally.block_events += len(event.hashes)
        self.blocks.trim()
        self._last = _Last(sequence, max(batch.time if batch else 0.0, self._last.time), _digest(payload))


def _digest(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()
