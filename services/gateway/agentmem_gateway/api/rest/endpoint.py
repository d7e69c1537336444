"""One HTTP request: admitted, watched, answered, and cancelled if its client leaves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from agentmem_gateway.api.gate import Gate
from agentmem_gateway.api.watch import Watch
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.wire.errors import EngineRefusal, error_body
from agentmem_gateway.wire.json_body import check_size, decompress
from agentmem_kv.errors import (
    AgentMemError,
    InvalidRequest,
    OverAllowance,
    Overloaded,
    TooSlow,
    Unauthenticated,
    Unavailable,
)
from agentmem_kv.text import JsonObject, dump_json, shorten

_MAX_DIGITS = 15
# How long a client may take to send its body, and to read the next piece of a response.
_CLIENT_TIMEOUT_S = 120


@dataclass(frozen=True)
class Admitted:
    """A request whose key has been checked and whose body has been read."""

    caller: Caller
    request: Request
    content: bytes
    watch: Watch
    # What a handler puts here is closed after the response has been sent.
    cleanup: AsyncExitStack

    def number(self, name: str, max_digits: int = _MAX_DIGITS) -> int | None:
        """A whole number from the query string."""
        text = self.request.query_params.get(name)
        if text is not None and not (text.isascii() and text.isdigit() and len(text) <= max_digits):
            raise InvalidRequest(
                f"'{name}' must be a whole number of at most {max_digits} digits, not {shorten(text, 40)!r}",
                param=name,
            )
        return None if text is None else int(text)


ErrorWriter = Callable[[AgentMemError], JsonObject]


@dataclass(frozen=True)
class Endpoint:
    methods: list[str]
    path: str
    handler: Callable[[Admitted], Awaitable[Response]]
    # A route that monitors poll gets no trace, which would bury the agents' traces. It is also served
    # when the gateway is overloaded.
    polled: bool = False
    write_error: ErrorWriter = error_body
    asks_for_reply: bool = False

    def route(self, gate: Gate) -> Route:
        return Route(self.path, _App(gate, self), methods=self.methods)


class Streamed(Response):
    def __init__(
        self, first: bytes, rest: AsyncIterator[bytes], headers: Mapping[str, str], status: int = 200
    ) -> None:
        self.status_code, self._first, self._rest = status, first, rest
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self._first, "more_body": True})
        async for piece in self._rest:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(dump_json(value), status, headers, "application/json")


def error_response(error: AgentMemError, write_error: ErrorWriter = error_body) -> Response:
    if isinstance(error, EngineRefusal):
        if error.body and (body := write_error(error)) is not error.body:
            return json_response(body, error.status, error.headers)
        return Response(error.content, error.status, error.headers)
    headers = {"retry-after": "1"} if isinstance(error, Unavailable) else {}
    if isinstance(error, Overloaded):
        headers["retry-after"] = str(error.retry_after_s)
    if isinstance(error, OverAllowance):  # OpenAI's and Anthropic's clients heed this.
        headers["x-should-retry"] = "false"
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    return json_response(write_error(error), error.http_status, headers)


class _App:
    def __init__(self, gate: Gate, endpoint: Endpoint) -> None:
        self._gate, self._endpoint, self._name = gate, endpoint, endpoint.path.replace(":path", "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, polled = Request(scope, receive), self._endpoint.polled
        headers = dict(request.headers)
        watch = self._gate.watch(f"{request.method} {self._name}", headers, traced=not polled)
        send = _watched(send, watch)
        with ExitStack() as held:
            held.callback(asyncio.get_running_loop().call_soon, watch.finish)
            try:
                caller = await self._gate.admit(headers, watch.id)
                if self._endpoint.asks_for_reply:
                    watch.note_asks_for_reply(caller)
                content = (
                    b""
                    if polled
                    else await _read_body(
                        request, held.enter_context(self._gate.capacity.place(caller.tenant))
                    )
                )
            except ClientDisconnect:
                return
            except AgentMemError as error:
                await error_response(watch.note_error(error), self._endpoint.write_error)(
                    scope, receive, send
                )
                return
            admitted = Admitted(caller, request, content, watch, AsyncExitStack())
            await _until_disconnected(self._respond(admitted, send), receive)

    async def _respond(self, admitted: Admitted, send: Send) -> None:
        await self._gate.capacity.turn_to_parse(admitted.caller.tenant, len(admitted.content))
        async with admitted.cleanup:
            try:
                response = await self._endpoint.handler(admitted)
            except Exception as error:
                response = error_response(admitted.watch.note_error(error), self._endpoint.write_error)
            try:
                await response(admitted.request.scope, admitted.request.receive, send)
            except AgentMemError as error:  # The status has gone out. The unfinished body tells the client.
                admitted.watch.note_error(error)
            except TimeoutError:  # The client has stopped reading.
                pass


def _watched(send: Send, watch: Watch) -> Send:
    status = 0

    async def watched(message: Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            ours = [(name.encode(), value.encode()) for name, value in watch.id_headers().items()]
            message = {**message, "headers": [*message["headers"], *ours]}
        async with asyncio.timeout(_CLIENT_TIMEOUT_S):
            await send(message)
        if message["type"] == "http.response.body" and not message.get("more_body"):
            watch.note_answered(status)
            # This runs after the response has been written, and before the client's next request is read.
            # So the client does not wait for it, and yet finds this request in the log.
            asyncio.get_running_loop().call_soon(watch.finish)

    return watched


async def _until_disconnected(work: Awaitable[None], receive: Receive) -> None:
    async def cancel_on_disconnect() -> None:
        """The server also sends this message when the response has ended."""
        while (await receive())["type"] != "http.disconnect":
            pass
        deadline.reschedule(0)

    with suppress(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(cancel_on_disconnect())
            try:
                await work
            finally:
                watcher.cancel()


async def _read_body(request: Request, take: Callable[[int], None]) -> bytes:
    check_size(int(request.headers.get("content-length", 0)))
    content = bytearray()
    try:
        async with asyncio.timeout(_CLIENT_TIMEOUT_S):
            async for piece in request.stream():
                content += piece
                check_size(len(content))
                take(len(piece))
    except TimeoutError as error:
        raise TooSlow(
            f"The request's body did not arrive within the limit of {_CLIENT_TIMEOUT_S} s"
        ) from error
    if (encoding := request.headers.get("content-encoding", "").strip().lower()) in ("", "identity"):
        return bytes(content)
    plain = await asyncio.to_thread(decompress, bytes(content), encoding)
    take(len(plain))
    return plain
