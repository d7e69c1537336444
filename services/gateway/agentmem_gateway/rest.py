"""The REST routes."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from importlib.resources import files

import yaml
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway import inspector, protobuf, telemetry
from agentmem_gateway.exchange import Endpoint, Exchange, Handler, Streamed, json_response
from agentmem_gateway.gateway import PASS_THROUGH_PATHS, Gateway
from agentmem_gateway.memory import rest as memory_rest
from agentmem_gateway.record import Record
from agentmem_gateway.request import check_request, parse_json
from agentmem_kv import metrics
from agentmem_kv.errors import AgentMemError, InvalidRequest, NotFound
from agentmem_kv.text import JsonObject, dump_json
from agentmem_kv.v1.kv_pb2 import KvQuery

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


async def _chat(exchange: Exchange) -> Response:
    request = check_request(parse_json(exchange.content))
    chat = await exchange.gateway.chat(exchange.caller, request)
    replies = await exchange.cleanup.enter_async_context(aclosing(chat.replies))
    # Waiting for the first chunk lets a refusal keep its HTTP status.
    first = await anext(replies, None)
    if not request.stream:
        return json_response(first, headers=chat.headers())
    events = await exchange.cleanup.enter_async_context(aclosing(_events(replies, exchange.caller.record)))
    return Streamed(_event(first) if first else b"", events, _EVENT_STREAM | chat.headers())


def _event(value: JsonObject) -> bytes:
    return b"data: " + dump_json(value).encode() + b"\n\n"


async def _events(chunks: AsyncIterator[JsonObject], record: Record) -> AsyncGenerator[bytes, None]:
    try:
        async for chunk in chunks:
            yield _event(chunk)
    except Exception as error:
        yield _event(telemetry.note_error(record, error).body())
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
        exchange.gateway.upstream.forward(exchange.caller, path, content)
    )
    headers = {name: value for name, value in response.headers.items() if name.lower() not in _HOP_HEADERS}
    pieces = exchange.gateway.engine.pieces(response)
    if response.content_type == "text/event-stream":
        pieces = _ending_in_an_event(pieces, exchange.caller.record)
    return Streamed(
        b"", await exchange.cleanup.enter_async_context(aclosing(pieces)), headers, response.status
    )


async def _ending_in_an_event(pieces: AsyncIterator[bytes], record: Record) -> AsyncGenerator[bytes, None]:
    """Only whole events are passed on, so that the error does not follow half of one."""
    pending = b""
    try:
        async for piece in pieces:
            pending += piece
            end = max(
                (at + len(mark) for mark in (b"\n\n", b"\r\n\r\n") if (at := pending.rfind(mark)) >= 0),
                default=0,
            )
            if end:
                yield pending[:end]
                pending = pending[end:]
        yield pending
    except AgentMemError as error:
        # Anthropic's and the Responses protocol go by the event's name and type.
        yield b"event: error\n" + _event({"type": "error"} | telemetry.note_error(record, error).body())


async def _tenant(exchange: Exchange) -> Response:
    await exchange.gateway.delete_tenant(exchange.caller)
    return Response(status_code=204)


async def _description(request: Request) -> Response:
    return json_response(yaml.safe_load(files("agentmem_gateway").joinpath("openapi.yaml").read_bytes()))


async def _kv(exchange: Exchange) -> Response:
    exchange.caller.require_admin()
    query = KvQuery(
        since_ms=exchange.number("since_ms"),
        until_ms=exchange.number("until_ms"),
        window_s=exchange.number("window_s"),
        points=exchange.number("points", 9) or 0,
    )
    return json_response(protobuf.plain(await exchange.gateway.monitor.report(query)))


async def _metrics(exchange: Exchange) -> Response:
    return Response(await exchange.gateway.metrics_page(), headers={"content-type": metrics.CONTENT_TYPE})


async def _health(request: Request) -> Response:
    return json_response({"status": "ok"})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = NotFound if error.status_code == 404 else InvalidRequest
    body = kind(f"There is no route {request.method} {request.url.path}").body()
    return json_response(body, error.status_code, error.headers)


def create_app(gateway: Gateway) -> Starlette:
    routes: list[tuple[str, Handler, list[str]]] = [
        ("/v1/chat/completions", _chat, ["POST"]),
        ("/v1/assemble", _assemble, ["POST"]),
        ("/v1/refs/{reference:path}", _reference, ["GET", "DELETE"]),
        ("/v1/tenant", _tenant, ["DELETE"]),
        ("/v1/kv", _kv, ["GET"]),
        *memory_rest.ROUTES,
        ("/metrics", _metrics, ["GET"]),
        ("/v1/models", _pass_through, ["GET"]),
        ("/v1/models/{model:path}", _pass_through, ["GET"]),
        *((path, _pass_through, ["POST"]) for path in PASS_THROUGH_PATHS),
    ]
    return Starlette(
        routes=[
            *(
                Route(
                    path,
                    Endpoint(
                        gateway, path.replace(":path", ""), handler, traced=handler not in (_kv, _metrics)
                    ),
                    methods=methods,
                )
                for path, handler, methods in routes
            ),
            Route("/health", _health),
            Route("/openapi.json", _description),
            *inspector.routes(gateway),
        ],
        exception_handlers={HTTPException: _no_route},
    )
