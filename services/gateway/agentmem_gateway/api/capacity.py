"""How much the gateway takes on at once. It refuses further requests, and keeps no queue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentmem_kv.errors import Overloaded

# A body takes about four times its size while it is served.
MAX_OPEN_BYTES = 512 << 20


class Capacity:
    def __init__(self, max_requests: int) -> None:
        self._max_requests = max_requests
        self._requests = self._bytes = 0

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """Holds one request's place. Call the yielded function with the size of each piece of the body."""
        if self._requests >= self._max_requests:
            raise Overloaded(
                f"The gateway is serving its limit of {self._max_requests} requests (max_open_requests)"
            )
        taken = 0

        def take(size_bytes: int) -> None:
            nonlocal taken
            if self._bytes + size_bytes > MAX_OPEN_BYTES:
                raise Overloaded(f"The open requests hold the gateway's limit of {MAX_OPEN_BYTES >> 20} MB")
            taken, self._bytes = taken + size_bytes, self._bytes + size_bytes

        self._requests += 1
        try:
            yield take
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - taken
