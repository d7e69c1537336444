"""Holding a request that only passes through to its owner's loadout and limits, and counting it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from agentmem_gateway.access import counting
from agentmem_gateway.access.meter import Meter
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.engines.upstream import Forwarded, Upstream
from agentmem_gateway.reply.engine_calls import engine_headers, safe_name
from agentmem_gateway.wire.json_body import parse_json
from agentmem_kv.text import dump_json


class Passage:
    def __init__(self, upstream: Upstream, meter: Meter) -> None:
        self._upstream, self._meter = upstream, meter

    @asynccontextmanager
    async def post(self, caller: Caller, path: str, content: bytes) -> AsyncIterator[Forwarded]:
        route, counts = path.partition("?")[0], counting.Passing(len(content))
        if caller.model and "embeddings" not in route and isinstance(body := parse_json(content), dict):
            content = dump_json(body | {"model": caller.model}).encode()

        async def counted(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
            async for piece in pieces:
                counts.read(piece)
                yield piece

        with self._meter.using_engine(caller):
            async with self._upstream.forward(caller, path, content, engine_headers(caller)) as response:
                try:
                    yield replace(response, pieces=counted(response.pieces))
                finally:
                    used = counts.usage()
                    used.owner, used.client, used.model = (
                        caller.owner,
                        caller.client,
                        safe_name(response.model),
                    )
                    used.held_ms = round(1000 * response.held_s)
                    if not route.endswith("/count_tokens"):
                        self._meter.count(caller.tenant, used)
