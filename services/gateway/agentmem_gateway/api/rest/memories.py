"""The routes for memories."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Any

from starlette.responses import Response

from agentmem_gateway.api import memory_json
from agentmem_gateway.api.memory_output import write_event, write_hit, write_memory
from agentmem_gateway.api.rest.endpoint import Admitted, Endpoint, Streamed, json_response
from agentmem_gateway.memory.consolidation.consolidator import Consolidator
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.wire.json_body import parse_json
from agentmem_kv import exact_json
from agentmem_kv.text import JsonObject
from agentmem_kv.v1.memory_pb2 import ConsolidateMemoriesRequest, EvictMemoriesRequest, Memory

_FLAGS = {"true": True, "false": False}


def endpoints(memories: Memories, consolidator: Consolidator) -> list[Endpoint]:
    return [
        Endpoint(["GET", "POST"], "/v1/memories", partial(_collection, memories)),
        Endpoint(["POST"], "/v1/memories/search", partial(_search, memories)),
        Endpoint(["GET"], "/v1/memories/export", partial(_export, memories)),
        Endpoint(["POST"], "/v1/memories/import", partial(_import, memories)),
        Endpoint(["GET"], "/v1/memories/audit", partial(_audit, memories)),
        Endpoint(["POST"], "/v1/memories/consolidate", partial(_consolidate, consolidator)),
        Endpoint(["POST"], "/v1/memories/evict", partial(_evict, memories)),
        Endpoint(["GET", "PATCH", "DELETE"], "/v1/memories/{id}", partial(_one, memories)),
    ]


def _parameters(admitted: Admitted) -> JsonObject:
    """The query string, with the types that its values would have in a body."""
    given = admitted.request.query_params

    def typed(name: str) -> Any:
        if name in ("kind", "tags"):
            return given.getlist(name)
        if name in ("limit", "since", "until", "as_of") and re.fullmatch(r"-?[0-9]{1,15}", given[name]):
            return int(given[name])
        return _FLAGS.get(given[name], given[name]) if name in ("history", "all_owners") else given[name]

    return {name: typed(name) for name in given}


async def _collection(memories: Memories, admitted: Admitted) -> Response:
    if admitted.request.method == "POST":
        new = memory_json.NewMemory.read(parse_json(admitted.content))
        return json_response(write_memory(await memories.create(admitted.caller, new.to_proto())))
    page = await memories.page(
        admitted.caller, memory_json.MemoryListing.read(_parameters(admitted)).to_proto()
    )
    return json_response({"memories": [*map(write_memory, page.memories)], "next": page.next or None})


async def _one(memories: Memories, admitted: Admitted) -> Response:
    caller, memory_id = admitted.caller, admitted.request.path_params["id"]
    if admitted.request.method == "DELETE":
        await memories.delete(caller, memory_id)
        return Response(status_code=204)
    if admitted.request.method == "PATCH":
        change = memory_json.MemoryChange.read(body := parse_json(admitted.content))
        return json_response(write_memory(await memories.update(caller, *change.to_proto(memory_id, body))))
    return json_response(write_memory(await memories.get(caller, memory_id)))


async def _search(memories: Memories, admitted: Admitted) -> Response:
    search = memory_json.MemorySearch.read(parse_json(admitted.content)).to_proto()
    found = await memories.search(admitted.caller, search, admitted.watch.degraded)
    return json_response(
        {"results": [*map(write_hit, found.results)]}, headers=admitted.watch.report_headers()
    )


async def _export(memories: Memories, admitted: Admitted) -> Response:
    def lines(page: Sequence[Memory]) -> bytes:
        return ",".join(f"\n{exact_json.dumps(write_memory(memory))}" for memory in page).encode()

    async def rest() -> AsyncIterator[bytes]:
        async for page in pages:
            if page:
                yield b"," + lines(page)
        yield b"\n]}\n"

    pages = memories.export(admitted.caller, memory_json.InScope.read(_parameters(admitted)).scope)
    return Streamed(
        b'{"memories":[' + lines(await anext(pages)), rest(), {"content-type": "application/json"}
    )


async def _import(memories: Memories, admitted: Admitted) -> Response:
    def read() -> list[Memory]:
        return [
            memory.to_proto()
            for memory in memory_json.MemoryImport.read(parse_json(admitted.content)).memories
        ]

    done = await memories.import_(admitted.caller, await asyncio.to_thread(read))
    return json_response({"imported": done.imported, "skipped": done.skipped})


async def _audit(memories: Memories, admitted: Admitted) -> Response:
    page = await memories.events(
        admitted.caller, memory_json.TrailListing.read(_parameters(admitted)).to_proto()
    )
    return json_response({"events": [*map(write_event, page.events)], "next": page.next or None})


async def _consolidate(consolidator: Consolidator, admitted: Admitted) -> Response:
    wanted = memory_json.Consolidation.read(parse_json(admitted.content)).given()
    report = await consolidator.run_now(admitted.caller, ConsolidateMemoriesRequest(**wanted))
    cost = {field.name: getattr(report.cost, field.name) for field in report.cost.DESCRIPTOR.fields}
    left = {"pending": report.pending, "lag_ms": report.lag_ms, "stopped": report.stopped or None}
    made = {"memories": [*map(write_memory, report.memories)], "dropped": report.dropped}
    return json_response(made | {"cost": cost} | left)


async def _evict(memories: Memories, admitted: Admitted) -> Response:
    wanted = memory_json.Eviction.read(parse_json(admitted.content)).given()
    outcome = await memories.evict(admitted.caller, EvictMemoriesRequest(**wanted))
    return json_response({"evicted": outcome.evicted, "kept": outcome.kept, "ids": list(outcome.ids)})
