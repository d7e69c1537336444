"""Reading a stream whose events each say their type, as in the Messages and Responses protocols."""

from collections.abc import Sequence

from agentmem_gateway.wire.errors import EngineRefusal, read_payload, status_of
from agentmem_gateway.wire.protocol import StreamReader
from agentmem_gateway.wire.sse import Event
from agentmem_kv.errors import EngineUnreachable
from agentmem_kv.text import JsonObject, dump_json


class EventReader(StreamReader):
    def __init__(self, closing_types: Sequence[str]) -> None:
        self._closing_types, self._complete = closing_types, False

    def read(self, event: Event) -> JsonObject | None:
        if event.data.strip() in (b"", b"[DONE]"):
            return None
        payload = read_payload(event.data)
        if payload.get("type") in ("error", "response.failed"):
            error = (payload.get("response") or {}).get("error") or {"message": "The engine failed"} | payload
            raise EngineRefusal(
                status_of(error) if isinstance(error, dict) else 502, dump_json({"error": error}).encode()
            )
        self._complete |= payload.get("type") in self._closing_types
        return payload

    def check_complete(self) -> None:
        if not self._complete:
            raise EngineUnreachable("The engine's stream ended before its reply did")
