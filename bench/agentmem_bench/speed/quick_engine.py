"""An engine for load, in a process of its own. It answers at once, or streams chat for five seconds."""

import asyncio
import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import uvloop
from aiohttp import web

from agentmem_bench import generated
from agentmem_bench.scripted import calling
from agentmem_bench.servers import is_healthy
from agentmem_bench.stack import free_port
from agentmem_cli.replaying import protocols

CHUNKS = 50
# The model of this name always makes this call. Any other says a line of a log.
CALLER, CALL = "caller", calling("read_log", "call00001", name="next")
_CHUNK_S = 0.1
_USAGE = {"prompt_tokens": 1, "completion_tokens": CHUNKS, "total_tokens": CHUNKS + 1}


@contextmanager
def running() -> Iterator[str]:
    engine = multiprocessing.get_context("spawn").Process(target=_serve, args=(port := free_port(),))
    engine.start()
    try:
        while not is_healthy(url := f"http://127.0.0.1:{port}/v1") and engine.is_alive():
            time.sleep(0.1)
        yield url
    finally:
        engine.kill()
        engine.join()


def _serve(port: int) -> None:
    replies = count()

    def event(**fields: Any) -> bytes:
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk"} | fields
        return f"data: {json.dumps(chunk)}\n\n".encode()

    async def answer(request: web.Request) -> web.StreamResponse:
        words, body = generated.log(number := next(replies), 1), await request.json()
        if not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": words}, "finish_reason": "stop"}
            if body.get("model") == CALLER:
                choice |= {"message": CALL, "finish_reason": "tool_calls"}
            whole = {"id": "chatcmpl-1", "model": "quick", "choices": [choice], "usage": _USAGE}
            protocol = protocols.BY_PATH.get(request.path)
            return web.json_response(protocol.reply(whole, body) if protocol else whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for at in range(CHUNKS):
            await response.write(
                event(choices=[{"index": 0, "delta": {"content": f"{words[-30:]} {number + at}. "}}])
            )
            await asyncio.sleep(_CHUNK_S)
        ending = event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}]) + event(
            choices=[], usage=_USAGE
        )
        await response.write_eof(ending + b"data: [DONE]\n\n")
        return response

    async def models(request: web.Request) -> web.Response:
        return web.json_response({"data": []})

    app = web.Application(client_max_size=64 << 20)
    app.add_routes(web.post(path, answer) for path in protocols.PATHS.values())
    app.add_routes(web.get(path, models) for path in ("/v1/models", "/health"))
    web.run_app(app, host="127.0.0.1", port=port, print=None, loop=uvloop.new_event_loop(), backlog=1024)
