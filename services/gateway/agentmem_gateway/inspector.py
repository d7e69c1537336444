"""The inspector's routes: its page, its files, and the private API that the page reads."""

import time
from importlib.resources import files

from opentelemetry.trace import INVALID_SPAN
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway.exchange import Endpoint, Exchange, error_response, json_response
from agentmem_gateway.gateway import Gateway
from agentmem_gateway.record import Record
from agentmem_kv.errors import AgentMemError, NotFound

_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
# Trusted Types make the browser refuse to turn any string into markup, whatever the scripts do.
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}
_PRIVATE = {"cache-control": "no-store"}
_DEFAULT_WINDOW_S = 900


async def _overview(exchange: Exchange) -> Response:
    exchange.caller.require_admin()
    now_ms = time.time_ns() // 1_000_000
    since_ms = now_ms - 1000 * (exchange.number("window_s", 9) or _DEFAULT_WINDOW_S)
    return json_response(
        await exchange.gateway.inspection.overview(exchange.caller, since_ms, now_ms), headers=_PRIVATE
    )


async def _request(exchange: Exchange) -> Response:
    exchange.caller.require_admin()
    request_id = exchange.request.path_params["id"]
    return json_response(
        await exchange.gateway.inspection.request(exchange.caller, request_id), headers=_PRIVATE
    )


async def _scopes(exchange: Exchange) -> Response:
    return json_response(
        {"scopes": await exchange.gateway.memories.scopes(exchange.caller)}, headers=_PRIVATE
    )


def routes(gateway: Gateway) -> list[Route]:
    assets = {each.name: each.read_bytes() for each in files("agentmem_gateway").joinpath("ui").iterdir()}

    async def page(request: Request) -> Response:
        """A browser cannot send a key when it opens a page, so a refusal is the page too, which then asks."""
        status, headers = 200, _PAGE_HEADERS
        try:
            gateway.doorkeeper.admit(dict(request.headers), Record("", INVALID_SPAN)).require_admin()
        except AgentMemError as error:
            status, headers = error.http_status, headers | {"www-authenticate": "Bearer"}
        return Response(assets["index.html"], status, headers, "text/html")

    async def asset(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in assets:
            return error_response(NotFound(f"There is no route GET {request.url.path}"))
        return Response(assets[name], 200, _PAGE_HEADERS, _TYPES[name.rpartition(".")[2]])

    api = {"/ui/api/overview": _overview, "/ui/api/requests/{id}": _request, "/ui/api/scopes": _scopes}
    return [
        Route("/ui", page),
        *(
            Route(path, Endpoint(gateway, path, each, traced=False), methods=["GET"])
            for path, each in api.items()
        ),
        Route("/ui/{name}", asset),
    ]
