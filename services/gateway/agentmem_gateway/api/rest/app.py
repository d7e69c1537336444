"""The HTTP application: the given routes, and the two that need no key."""

from collections.abc import Sequence
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentmem_gateway.api.rest.endpoint import json_response
from agentmem_gateway.api.rest.openapi import describe_api
from agentmem_gateway.clients.store import Store
from agentmem_gateway.wire.errors import error_body
from agentmem_kv.errors import DiskFull, InvalidRequest, NotFound


def create_app(routes: Sequence[Route], store: Store) -> Starlette:
    return Starlette(
        routes=[*routes, Route("/health", partial(_health, store)), Route("/openapi.json", _description)],
        exception_handlers={HTTPException: _no_route},
    )


async def _health(store: Store, request: Request) -> Response:
    """With a full disk, requests are still answered. So the status stays 200."""
    return json_response(
        {"status": "degraded", "reason": DiskFull().message} if store.is_full else {"status": "ok"}
    )


async def _description(request: Request) -> Response:
    return json_response(describe_api())


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    kind = NotFound if error.status_code == 404 else InvalidRequest
    body = error_body(kind(f"There is no route {request.method} {request.url.path}"))
    return json_response(body, error.status_code, error.headers)
