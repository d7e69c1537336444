"""The REST routes for memories."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from starlette.responses import Response

from agentmem_gateway.exchange import Exchange, Handler, Streamed, json_response
from agentmem_gateway.memory import json_form
from agentmem_gateway.request import parse_json
from agentmem_kv import exact_json
from agentmem_kv.text import JsonObject
from agentmem_kv.v1.memory_pb2 import Memory

_FLAGS = {"true": True, "false": False}


def _parameters(exchange: Exchange) -> JsonObject:
    """The query string, typed as a body would be."""
    given = exchange.request.query_params

    def typed(name: str) -> Any:
        if name in ("kind", "tags"):
            return given.getlist(name)
        if name in ("limit", "since", "until") and re.fullmatch(r"-?[0-9]{1,15}", given[name]):
            return int(given[name])
        return _FLAGS.get(given[name], given[name]) if name in ("history", "all_owners") else given[name]

    return {name: typed(name) for name in given}


async def _collection(exchange: Exchange) -> Response:
    memories, caller = exchange.gateway.memories, exchange.caller
    if exchange.request.method == "POST":
        memory = await memories.create(caller, json_form.new_memory(parse_json(exchange.content)))
        return json_response(json_form.memory_json(memory))
    return json_response(
        json_form.page_json(await memories.page(caller, json_form.listing(_parameters(exchange))))
    )


async def _one(exchange: Exchange) -> Response:
    memories, caller, memory_id = (
        exchange.gateway.memories,
        exchange.caller,
        exchange.request.path_params["id"],
    )
    if exchange.request.method == "DELETE":
        await memories.delete(caller, memory_id)
        return Response(status_code=204)
    if exchange.request.method == "PATCH":
        memory = await memories.update(caller, *json_form.change(memory_id, parse_json(exchange.content)))
    else:
        memory = await memories.get(caller, memory_id)
    return json_response(json_form.memory_json(memory))


async def _search(exchange: Exchange) -> Response:
    found = await exchange.gateway.memories.search(
        exchange.caller, json_form.search(parse_json(exchange.content))
    )
    return json_response(json_form.hits_json(found), headers=exchange.caller.degraded_header())


async def _export(exchange: Exchange) -> Response:
    def joined(page: Sequence[Memory]) -> bytes:
        return ",".join(f"\n{exact_json.dumps(json_form.memory_json(each))}" for each in page).encode()

    async def rest() -> AsyncIterator[bytes]:
        async for page in pages:
            yield b"," * bool(page) + joined(page)
        yield b"\n]}\n"

    scope = json_form.read(_parameters(exchange), {"scope": json_form.name}).get("scope", "")
    pages = exchange.gateway.memories.export(exchange.caller, scope)
    return Streamed(
        b'{"memories":[' + joined(await anext(pages)), rest(), {"content-type": "application/json"}
    )


async def _import(exchange: Exchange) -> Response:
    listed = await asyncio.to_thread(lambda: json_form.imported(parse_json(exchange.content)))
    done = await exchange.gateway.memories.import_(exchange.caller, listed)
    return json_response({"imported": done.imported, "skipped": done.skipped})


async def _audit(exchange: Exchange) -> Response:
    page = await exchange.gateway.memories.events(exchange.caller, json_form.trail(_parameters(exchange)))
    return json_response(json_form.events_json(page))


async def _mcp(exchange: Exchange) -> Response:
    # The SDK takes most of a second to import, which only its users should pay.
    await asyncio.to_thread(__import__, "mcp.server.streamable_http_manager")
    from agentmem_gateway.memory.mcp_server import McpResponse

    return McpResponse(exchange)


ROUTES: list[tuple[str, Handler, list[str]]] = [
    ("/v1/memories", _collection, ["GET", "POST"]),
    ("/v1/memories/search", _search, ["POST"]),
    ("/v1/memories/export", _export, ["GET"]),
    ("/v1/memories/import", _import, ["POST"]),
    ("/v1/memories/audit", _audit, ["GET"]),
    ("/v1/memories/{id}", _one, ["GET", "PATCH", "DELETE"]),
    ("/mcp", _mcp, ["POST"]),
]
