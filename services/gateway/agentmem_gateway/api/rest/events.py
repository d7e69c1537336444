"""A streamed reply on its way to the client."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agentmem_gateway.api.rest.endpoint import error_response
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.reply.pipeline import Turn
from agentmem_gateway.wire import sse
from agentmem_gateway.wire.protocol import Wire
from agentmem_kv.text import JsonObject

_COMMENT = b": waiting\n\n"
_HEADERS = {
    "content-type": f"{sse.CONTENT_TYPE}; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class EventStream(Response):
    """The headers wait for the first event or keep-alive, so that an earlier error keeps its HTTP status."""

    def __init__(
        self,
        wire: Wire,
        turn: Turn,
        payloads: AsyncIterator[JsonObject],
        named: Callable[[JsonObject], JsonObject],
        watch: Watch,
        keep_alive_s: float,
    ) -> None:
        self._wire, self._turn, self._payloads, self._watch = wire, turn, payloads, watch
        self._keep_alive_s, self._sent_at = keep_alive_s, time.monotonic()
        self._named = named
        self._has_started, self._sending = False, asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        wire, ticker = self._wire, asyncio.create_task(self._keep_alive(send))
        try:
            error = await self._relay(send)
        finally:
            ticker.cancel()
        ending = wire.stream_end
        if error:
            told = self._watch.note_error(error)
            if not self._has_started:
                return await error_response(told, wire.write_error)(scope, receive, send)
            ending = wire.write_event(wire.write_error(told)) + ending
        await self._send(send, ending)
        return await send({"type": "http.response.body"})

    async def _relay(self, send: Send) -> Exception | None:
        """Returns what stopped the reply. A failure to reach the client is raised."""
        while True:
            try:
                payload = await anext(self._payloads, None)
            except Exception as error:
                return error
            if payload is None:
                return None
            await self._send(send, self._event(payload))

    async def _keep_alive(self, send: Send) -> None:
        """A wait for a seat, a prefill or a hidden round can take longer than a client waits for a byte."""
        with suppress(TimeoutError):  # The client has stopped reading.
            while True:
                await asyncio.sleep(self._keep_alive_s / 2)
                is_quiet = time.monotonic() - self._sent_at >= self._keep_alive_s / 2
                if (
                    is_quiet
                    and not self._sending.locked()
                    and (payloads := self._turn.keep_alive()) is not None
                ):
                    await self._send(send, b"".join(map(self._event, payloads)) or _COMMENT)

    def _event(self, payload: JsonObject) -> bytes:
        return self._wire.write_event(self._named(payload))

    async def _send(self, send: Send, data: bytes) -> None:
        async with self._sending:
            if not self._has_started:
                self._has_started = True
                ours = self._watch.report_headers(self._turn.token_counts)
                self.init_headers(_HEADERS | ours | self._turn.headers)
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": "http.response.body", "body": data, "more_body": True})
            self._sent_at = time.monotonic()
