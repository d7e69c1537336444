"""Publishes chosen KV events as vLLM does, in either of its encodings."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import zmq

BLOCK_TOKENS = 16
_END = b"\xff" * 8


class Publisher:
    def __init__(self, publish: str, replay: str, *, legacy: bool = False, buffered: int = 10_000) -> None:
        """`legacy` is 0.19.1. As in vLLM, a TCP endpoint without `*` is connected to, not bound."""
        self._legacy, self._next = legacy, 0
        self._buffer: deque[tuple[int, bytes]] = deque(maxlen=buffered)
        self._context = zmq.Context()
        self._socket, self._router = self._context.socket(zmq.PUB), self._context.socket(zmq.ROUTER)
        self._socket.sndhwm = 100_000
        if publish.startswith("tcp://") and "*" not in publish:
            self._socket.connect(publish)
        else:
            self._socket.bind(publish)
        self._router.bind(replay)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve_replay, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._context.destroy(0)

    def stored(self, hashes: Sequence[int | bytes], medium: str = "GPU", salt: str | None = None) -> Any:
        fields = {
            "block_hashes": list(hashes),
            "parent_block_hash": None,
            "token_ids": list(range(30_000, 30_000 + BLOCK_TOKENS)) * len(hashes),
            "block_size": BLOCK_TOKENS,
            "lora_id": None,
            "medium": medium,
            "lora_name": None,
            "extra_keys": [[salt]] if salt else None,
        }
        return self.event("BlockStored", **fields)

    def removed(self, hashes: Sequence[int | bytes], medium: str = "GPU") -> Any:
        return self.event("BlockRemoved", block_hashes=list(hashes), medium=medium)

    def event(self, kind: str, **fields: Any) -> Any:
        return [kind, *fields.values()] if self._legacy else {"type": kind, **fields}

    def publish(self, *events: Any, lost: bool = False) -> None:
        """A batch that is `lost` reaches no subscriber, but can be replayed."""
        self.publish_payload(msgspec.msgpack.encode([time.time(), events, 0]), lost=lost)

    def publish_payload(self, payload: bytes, *, lost: bool = False) -> None:
        if not lost:
            self._socket.send_multipart([b"kv", self._next.to_bytes(8, "big"), payload])
        self._buffer.append((self._next, payload))
        self._next += 1

    def _serve_replay(self) -> None:
        topic = [] if self._legacy else [b"kv"]
        while not self._stop.is_set():
            if self._router.poll(20):
                client, _, start = self._router.recv_multipart()
                for sequence, payload in self._buffer.copy():
                    if sequence >= int.from_bytes(start, "big"):
                        self._router.send_multipart(
                            [client, b"", *topic, sequence.to_bytes(8, "big"), payload]
                        )
                self._router.send_multipart([client, b"", *topic, _END, b""])
