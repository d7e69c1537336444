"""Reading the block trace that the scheduler plug-in serves."""

import re
from contextlib import suppress

import msgspec
import zmq

from agentmem_kv_monitor import endpoints

_TIMEOUT_MS = 3000
# vLLM numbers the samples of one request, and adds eight random digits to each id. In the Responses
# protocol it also numbers the turns of a reply.
_ENGINE_ID = re.compile(r"(?:\d+_)?(?:(resp_[0-9a-f]+)_\d+|(.*?))(?:-[0-9a-f]{8})?", re.DOTALL)


class Finished(msgspec.Struct, frozen=True):
    """A request that has left the engine."""

    id: str
    trace_headers: dict[str, str]
    # How long before the reading it first held blocks, and gave them up.
    started_ago_s: float
    ended_ago_s: float
    peak_blocks: int
    preemptions: int
    # By group: the blocks that it found cached. An older plug-in does not say.
    hit_blocks: list[int] = []

    @property
    def response_id(self) -> str:
        found = _ENGINE_ID.fullmatch(self.id)
        return found[1] or found[2] if found else self.id


class Reading(msgspec.Struct, frozen=True):
    # Opaque. Sent back, it asks for what has happened since.
    cursor: str
    total_blocks: int
    active_blocks: int
    peak_blocks: int
    # False if the plug-in has forgotten part of the time since the cursor.
    complete: bool
    finished: list[Finished]


class BlockTrace:
    def __init__(self, endpoint: str) -> None:
        self._endpoint, self._cursor = endpoint, ""
        self._socket = self._connect()

    def _connect(self) -> "zmq.Socket[bytes]":
        return endpoints.connect(zmq.REQ, self._endpoint, {zmq.IMMEDIATE: 1})

    def read(self) -> Reading | None:
        """What has happened since the last reading. None if no plug-in answers."""
        if not self._socket.poll(20, zmq.POLLOUT):
            return None
        with suppress(zmq.Again, msgspec.DecodeError):
            self._socket.send(self._cursor.encode(), zmq.NOBLOCK)
            if self._socket.poll(_TIMEOUT_MS):
                reading = msgspec.json.decode(self._socket.recv(), type=Reading)
                self._cursor = reading.cursor
                return reading
        self._socket.close()
        self._socket = self._connect()
        return None

    def close(self) -> None:
        self._socket.close()
