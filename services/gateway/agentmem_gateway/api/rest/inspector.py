"""The inspector's routes: its page, its files, and the private API that the page reads."""

import time
from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway.api.auth import Auth
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, error_response, json_response
from agentmem_gateway.inspector.page_data import PageData
from agentmem_gateway.memory.operations import Memories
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


def endpoints(data: PageData, memories: Memories) -> list[Endpoint]:
    return [
        Endpoint(["GET"], "/ui/api/overview", partial(_overview, data), polled=True),
        Endpoint(["GET"], "/ui/api/requests/{id}", partial(_request, data), polled=True),
        Endpoint(["GET"], "/ui/api/scopes", partial(_scopes, memories), polled=True),
    ]


async def _overview(data: PageData, admitted: Admitted) -> Response:
    admitted.caller.require_admin()
    now_ms = time.time_ns() // 1_000_000
    since_ms = now_ms - 1000 * (admitted.number("window_s", 9) or _DEFAULT_WINDOW_S)
    return json_response(await data.overview(admitted.caller.tenant, since_ms, now_ms), headers=_PRIVATE)


async def _request(data: PageData, admitted: Admitted) -> Response:
    admitted.caller.require_admin()
    found = await data.request(admitted.caller.tenant, admitted.request.path_params["id"])
    return json_response(found, headers=_PRIVATE)


async def _scopes(memories: Memories, admitted: Admitted) -> Response:
    return json_response({"scopes": await memories.scopes(admitted.caller)}, headers=_PRIVATE)


def page_routes(auth: Auth) -> list[Route]:
    assets = {file.name: file.read_bytes() for file in files(__package__).joinpath("ui").iterdir()}

    async def page(request: Request) -> Response:
        """A browser opens a page without a key. So a refusal also holds the page, which asks for one."""
        status, headers = 200, _PAGE_HEADERS
        try:
            auth.admit(dict(request.headers), request_id="").require_admin()
        except AgentMemError as error:
            status, headers = error.http_status, headers | {"www-authenticate": "Bearer"}
        return Response(assets["index.html"], status, headers, "text/html")

    async def asset(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in assets:
            return error_response(NotFound(f"There is no route GET {request.url.path}"))
        return Response(assets[name], 200, _PAGE_HEADERS, _TYPES[name.rpartition(".")[2]])

    return [Route("/ui", page), Route("/ui/{name}", asset)]
