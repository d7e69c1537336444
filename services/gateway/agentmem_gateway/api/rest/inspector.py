"""The inspector's routes: its page, its files, and the private API that the page reads."""

import re
from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway.api.auth import Auth
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, error_response, json_response
from agentmem_gateway.inspector.page_data import PageData
from agentmem_gateway.memory.operations import Memories
from agentmem_kv import times
from agentmem_kv.errors import AgentMemError, InvalidRequest, NotFound
from agentmem_kv.internal.v1.segment_store_pb2 import ListRequestsRequest
from agentmem_kv.text import encode, shorten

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
_LISTED, _MOST_LISTED = 200, 1000


def endpoints(data: PageData, memories: Memories) -> list[Endpoint]:
    return [
        Endpoint(["GET"], "/ui/api/overview", partial(_overview, data), polled=True),
        Endpoint(["GET"], "/ui/api/requests", partial(_requests, data), polled=True),
        Endpoint(["GET"], "/ui/api/requests/{id}", partial(_request, data), polled=True),
        Endpoint(["GET"], "/ui/api/scopes", partial(_scopes, memories), polled=True),
    ]


async def _overview(data: PageData, admitted: Admitted) -> Response:
    admitted.caller.require_admin()
    now_ms = times.now_ms()
    since_ms = now_ms - 1000 * (admitted.number("window_s", 9) or _DEFAULT_WINDOW_S)
    overview = await data.overview(admitted.caller.tenant, since_ms, now_ms)
    return json_response(overview | await data.requests(_query(admitted)), headers=_PRIVATE)


async def _requests(data: PageData, admitted: Admitted) -> Response:
    admitted.caller.require_admin()
    return json_response(await data.requests(_query(admitted)), headers=_PRIVATE)


def _query(admitted: Admitted) -> ListRequestsRequest:
    given = admitted.request.query_params

    def read(name: str, pattern: str, expected: str) -> str:
        if (text := given.get(name, "").strip().lower()) and not re.fullmatch(pattern, text):
            raise InvalidRequest(f"'{name}' must be {expected}, not {shorten(text, 40)!r}", param=name)
        return text

    run = read("conversation", "[0-9a-f]{8,64}", "at least the first 8 hex digits of its id")
    status = read("status", "[1-5](?:xx|[0-9]{2})|failed", "such as 200, 5xx or failed")
    lowest, highest = ("201", "599") if status == "failed" else (status.replace("x", end) for end in "09")
    return ListRequestsRequest(
        tenant=admitted.caller.tenant,
        limit=min(admitted.number("limit", 4) or _LISTED, _MOST_LISTED),
        since_ms=admitted.number("since_ms") or 0,
        until_ms=admitted.number("until_ms") or 0,
        below_id=read("below_id", "[0-9a-f]{24}", "a request's id"),
        key_name=encode(given.get("key", "").strip()),
        run_start=bytes.fromhex(run[: len(run) // 2 * 2]),
        min_status=int(lowest or 0),
        max_status=int(highest or 0),
        id_start=read("id", "[0-9a-f]{1,24}", "the hex digits of x-agentmem-request-id"),
    )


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
            (await auth.admit(dict(request.headers), request_id="")).require_admin()
        except AgentMemError as error:
            status, headers = error.http_status, headers | {"www-authenticate": "Bearer"}
        return Response(assets["index.html"], status, headers, "text/html")

    async def asset(request: Request) -> Response:
        name = request.path_params["name"]
        if name not in assets:
            return error_response(NotFound(f"There is no route GET {request.url.path}"))
        return Response(assets[name], 200, _PAGE_HEADERS, _TYPES[name.rpartition(".")[2]])

    return [Route("/ui", page), Route("/ui/{name}", asset)]
