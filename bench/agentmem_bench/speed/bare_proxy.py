"""The least that a proxy in Python can do. `python -m` runs it, with a port and the engine's URL."""

import sys

import aiohttp
import uvloop
from aiohttp import web


async def _application(origin: str) -> web.Application:
    session = aiohttp.ClientSession(origin, headers={"content-type": "application/json"})

    async def forward(request: web.Request) -> web.Response:
        async with session.post(request.path, data=await request.read()) as reply:
            return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)

    async def health(request: web.Request) -> web.Response:
        return web.Response()

    application = web.Application(client_max_size=64 << 20)
    application.add_routes([web.post("/v1/{route:.*}", forward), web.get("/health", health)])
    return application


if __name__ == "__main__":
    served = _application(sys.argv[2].removesuffix("/v1"))
    web.run_app(served, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop())
