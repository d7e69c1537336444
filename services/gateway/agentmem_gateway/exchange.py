"""One HTTP request: admitted, observed, answered, and cancelled if its client leaves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agentmem_gateway import telemetry
from agentmem_gateway.caller import Caller
from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.gateway import Gateway
from agentmem_gateway.record import Record
from agentmem_gateway.request import check_size
from agentmem_kv.errors import (
    AgentMemError,
    InvalidRequest,
    Overloaded,
    TooSlow,
    Unauthenticated,
    Unavailable,
)
from agentmem_kv.text import dump_json, shorten

_MAX_DIGITS = 15
# For sending a body, and for taking the next piece of a response.
_CLIENT_TIMEOUT_S = 120


@dataclass(frozen=True)
class Exchange:
    """One admitted request. What is put on `cleanup` is closed once the response has been sent."""

    gateway: Gateway
    caller: Caller
    request: Request
    content: bytes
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


Handler = Callable[[Exchange], Awaitable[Response]]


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


def error_response(error: AgentMemError) -> Response:
    if isinstance(error, EngineRefusal):
        return Response(error.content, error.status, error.headers)
    headers = {"retry-after": "1"} if isinstance(error, Unavailable | Overloaded) else {}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    return json_response(error.body(), error.http_status, headers)


class Endpoint:
    def __init__(self, gateway: Gateway, route: str, handler: Handler, *, traced: bool = True) -> None:
        """Routes that are polled have no trace, which would bury the agents' own."""
        self._gateway, self._route, self._handler, self._traced = gateway, route, handler, traced

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        headers = dict(request.headers)
        record = telemetry.begin(f"{request.method} {self._route}", headers, traced=self._traced)
        send = _observed(send, record, self._gateway)
        with ExitStack() as held:
            held.callback(self._gateway.finish, record)
            try:
                caller = self._gateway.doorkeeper.admit(headers, record)
                # An overloaded gateway can still be looked at.
                take = held.enter_context(self._gateway.capacity.place()) if self._traced else None
                content = await _read_body(request, take) if take else b""
            except ClientDisconnect:
                return
            except AgentMemError as error:
                await error_response(telemetry.note_error(record, error))(scope, receive, send)
                return
            await _until_disconnected(
                asyncio.create_task(self._respond(caller, request, content, send)), receive
            )

    async def _respond(self, caller: Caller, request: Request, content: bytes, send: Send) -> None:
        async with AsyncExitStack() as cleanup:
            try:
                response = await self._handler(Exchange(self._gateway, caller, request, content, cleanup))
            except Exception as error:
                response = error_response(telemetry.note_error(caller.record, error))
            try:
                await response(request.scope, request.receive, send)
            except AgentMemError as error:  # The status has gone out. The unfinished body tells the client.
                telemetry.note_error(caller.record, error)
            except TimeoutError:  # The client has stopped reading.
                pass


def _observed(send: Send, record: Record, gateway: Gateway) -> Send:
    status = 0

    async def observed(message: Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            ours = [
                (name.encode(), value.encode()) for name, value in telemetry.response_headers(record).items()
            ]
            message = {**message, "headers": [*message["headers"], *ours]}
        elif not message.get("more_body"):
            record.status = record.status if record.error else status
            gateway.nearly_done(record)
        async with asyncio.timeout(_CLIENT_TIMEOUT_S):
            await send(message)

    return observed


async def _until_disconnected(work: asyncio.Task[None], receive: Receive) -> None:
    async def disconnect() -> None:
        """It also comes when the response ends."""
        while (await receive())["type"] != "http.disconnect":
            pass

    gone = asyncio.create_task(disconnect())
    try:
        await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
    finally:
        gone.cancel()
        work.cancel()
    await asyncio.wait([work])
    if not work.cancelled():
        work.result()


async def _read_body(request: Request, take: Callable[[int], None]) -> bytes:
    check_size(int(request.headers.get("content-length", 0)))
    content = bytearray()
    try:
        async with asyncio.timeout(_CLIENT_TIMEOUT_S):
            async for piece in request.stream():
                content += piece
                check_size(len(content))
                take(len(piece))
    except TimeoutError:
        raise TooSlow(
            f"The request's body did not arrive within the limit of {_CLIENT_TIMEOUT_S} s"
        ) from None
    return bytes(content)
