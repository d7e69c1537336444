"""The relay for a reply that is not streamed. The client sees nothing until the last round has ended."""

from collections.abc import Callable, Sequence

from agentmem_gateway.wire.protocol import Relay
from agentmem_gateway.wire.reply import Reply, Report
from agentmem_kv.text import JsonObject


class PlainRelay(Relay):
    def __init__(
        self,
        read: Callable[[JsonObject], Reply],
        write: Callable[[Reply, Report], JsonObject],
        first_keys: Sequence[str] = ("id",),
    ) -> None:
        """`first_keys` are the members that name a reply. The client gets those of the first round."""
        self._read, self._write, self._first_keys = read, write, first_keys
        self._names: JsonObject = {}
        self._payload: JsonObject = {}

    def start_round(self) -> None:
        self._payload = {}

    def add(self, payload: JsonObject) -> Sequence[JsonObject]:
        self._names = self._names or {key: payload[key] for key in self._first_keys if key in payload}
        self._payload = payload
        return ()

    def keep_alive(self) -> Sequence[JsonObject]:
        return ()

    def end_round(self) -> Reply:
        return self._read(self._payload)

    def finish(self, reply: Reply, report: Report) -> Sequence[JsonObject]:
        return [self._write(reply, report) | self._names]
