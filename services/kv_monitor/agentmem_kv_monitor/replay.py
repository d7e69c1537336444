"""Asking an engine's replay socket for the batches that it still holds."""

from collections.abc import Generator

import zmq

from agentmem_kv_monitor import endpoints

_END = b"\xff" * 8
# vLLM looks at this socket every 100 ms, on a thread that competes with the scheduler.
_TIMEOUT_MS = 3000


class NoAnswer(Exception):
    pass


class Replay:
    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._socket = self._connect()

    def _connect(self) -> "zmq.Socket[bytes]":
        # vLLM sends its whole buffer at once, and drops what the receiver has no room for.
        return endpoints.connect(zmq.DEALER, self._endpoint, {zmq.IMMEDIATE: 1, zmq.RCVHWM: 0})

    def batches(self, start: int) -> Generator[tuple[int, bytes], None, None]:
        """Sequence numbers and payloads, from `start` on."""
        if not self._socket.poll(100, zmq.POLLOUT):
            raise NoAnswer
        ended = False
        try:
            self._socket.send_multipart([b"", start.to_bytes(8, "big")], zmq.NOBLOCK)
            while not ended:
                if not self._socket.poll(_TIMEOUT_MS):
                    raise NoAnswer
                # 0.19.1 sends no topic frame before these.
                *_, sequence, payload = [b"", *self._socket.recv_multipart()]
                if not (ended := sequence == _END):
                    yield int.from_bytes(sequence, "big"), payload
        except zmq.Again as error:
            raise NoAnswer from error
        finally:
            if not ended:  # The rest of this answer must not be taken for the next.
                self._socket.close()
                self._socket = self._connect()

    def close(self) -> None:
        self._socket.close()
