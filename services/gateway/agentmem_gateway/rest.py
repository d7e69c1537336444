"""The REST routes."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agentmem_gateway.caller import Caller
from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.gateway import PASS_THROUGH_PATHS, Gateway
from agentmem_gateway.request import check_request, check_size, parse_json
from agentmem_kv.errors import AgentMemError, InvalidRequest, NotFound, Unauthenticated, Unavailable
from agentmem_kv.text import JsonObject, dump_json

log = logging.getLogger(__name__)

_EVENT_STREAM = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}
# An original is a tool's output: a browser must never run it.
_INERT_TEXT = {
    "content-type": "text/plain; charset=utf-8",
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox",
    "cache-control": "no-store",
}
_HOP_HEADERS = {
    "connection",
    "content-encoding",
    "content-length",
    "date",
    "keep-alive",
    "server",
    "transfer-encoding",
}


@dataclass(frozen=True)
class Exchange:
    """One admitted request. What is put on `cleanup` is closed once the response has been sent."""

    gateway: Gateway
    caller: Caller
    request: Request
    content: bytes
    cleanup: AsyncExitStack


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


def _known(error: Exception) -> AgentMemError:
    if isinstance(error, AgentMemError):
        return error
    log.error("Unexpected error", exc_info=error)
    return AgentMemError(f"The gateway failed unexpectedly ({type(error).__name__}); its log has the details")


def _error_response(error: AgentMemError) -> Response:
    if isinstance(error, EngineRefusal):
        return Response(error.content, error.status, error.headers)
    headers = {"retry-after": "1"} if isinstance(error, Unavailable) else {}
    if isinstance(error, Unauthenticated):
        headers["www-authenticate"] = "Bearer"
    return json_response(error.body(), error.http_status, headers)


class Endpoint:
    """Admits the caller, maps errors, and cancels the work when the client goes away."""

    def __init__(self, gateway: Gateway, handler: Callable[[Exchange], Awaitable[Response]]) -> None:
        self._gateway, self._handler = gateway, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            caller = self._gateway.doorkeeper.admit(dict(request.headers))
            content = await _read_body(request)
        except ClientDisconnect:
            return None
        except AgentMemError as error:
            return await _error_response(error)(scope, receive, send)
        work = asyncio.create_task(self._respond(caller, request, content, send))
        # With the body read, the next message is the disconnect. It also comes when the response ends.
        gone = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            gone.cancel()
            work.cancel()
        await asyncio.wait([work])
        if not work.cancelled():
            work.result()
        return None

    async def _respond(self, caller: Caller, request: Request, content: bytes, send: Send) -> None:
        async with AsyncExitStack() as cleanup:
            try:
                response = await self._handler(Exchange(self._gateway, caller, request, content, cleanup))
            except Exception as error:
                response = _error_response(_known(error))
            await response(request.scope, request.receive, send)


async def _read_body(request: Request) -> bytes:
    check_size(int(request.headers.get("content-length", 0)))
    content = bytearray()
    async for piece in request.stream():
        content += piece
        check_size(len(content))
    return bytes(content)


async def _chat(exchange: Exchange) -> Response:
    request = check_request(parse_json(exchange.content))
    chat = await exchange.gateway.chat(exchange.caller, request)
    replies = await exchange.cleanup.enter_async_context(aclosing(chat.replies))
    # Waiting for the first chunk lets a refusal keep its HTTP status.
    first = await anext(replies, None)
    if not request.stream:
        return json_response(first, headers=chat.assembly.headers())
    events = await exchange.cleanup.enter_async_context(aclosing(_events(replies)))
    return Streamed(_event(first) if first else b"", events, _EVENT_STREAM | chat.assembly.headers())


def _event(value: JsonObject) -> bytes:
    return b"data: " + dump_json(value).encode() + b"\n\n"


async def _events(chunks: AsyncIterator[JsonObject]) -> AsyncGenerator[bytes, None]:
    try:
        async for chunk in chunks:
            yield _event(chunk)
    except Exception as error:
        yield _event(_known(error).body())
    yield b"data: [DONE]\n\n"


async def _assemble(exchange: Exchange) -> Response:
    assembly = await exchange.gateway.assemble(exchange.caller, check_request(parse_json(exchange.content)))
    answer = {
        "request": assembly.body,
        "tokens_before": assembly.tokens_before,
        "tokens_after": assembly.tokens_after,
        "references": assembly.references,
        "degraded": sorted(exchange.caller.degraded),
    }
    return json_response(answer, headers=assembly.headers())


async def _reference(exchange: Exchange) -> Response:
    reference = exchange.request.path_params["reference"]
    if exchange.request.method == "DELETE":
        await exchange.gateway.delete_reference(exchange.caller, reference)
        return Response(status_code=204)
    pieces = exchange.gateway.read_reference(exchange.caller, reference)
    return Streamed(await anext(pieces), pieces, _INERT_TEXT)


async def _pass_through(exchange: Exchange) -> Response:
    request = exchange.request
    path = request.scope["raw_path"].decode("latin-1") + (
        f"?{request.url.query}" if request.url.query else ""
    )
    if ".." in request.url.path.split("/"):
        raise NotFound(f"There is no route {request.url.path}")
    content = exchange.content if request.method == "POST" else None
    response = await exchange.cleanup.enter_async_context(
        exchange.gateway.engine.open(path, content, exchange.caller.engine_headers)
    )
    headers = {name: value for name, value in response.headers.items() if name.lower() not in _HOP_HEADERS}
    return Streamed(b"", response.content.iter_any(), headers, response.status)


async def _health(request: Request) -> Response:
    return json_response({"status": "ok"})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = NotFound if error.status_code == 404 else InvalidRequest
    body = kind(f"There is no route {request.method} {request.url.path}").body()
    return json_response(body, error.status_code, error.headers)


def create_app(gateway: Gateway) -> Starlette:
    routes = [
        ("/v1/chat/completions", _chat, ["POST"]),
        ("/v1/assemble", _assemble, ["POST"]),
        ("/v1/refs/{reference:path}", _reference, ["GET", "DELETE"]),
        ("/v1/models", _pass_through, ["GET"]),
        ("/v1/models/{model:path}", _pass_through, ["GET"]),
        ("/v1/messages/count_tokens", _pass_through, ["POST"]),
        *((path, _pass_through, ["POST"]) for path in PASS_THROUGH_PATHS),
    ]
    return Starlette(
        routes=[
            *(Route(path, Endpoint(gateway, handler), methods=methods) for path, handler, methods in routes),
            Route("/health", _health),
        ],
        exception_handlers={HTTPException: _no_route},
    )
