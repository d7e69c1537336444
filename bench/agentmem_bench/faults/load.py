"""Many streams for a long time, and the most requests a second."""

import asyncio
import json
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import aiohttp
import uvloop
from aiohttp import web

from agentmem_bench import generated
from agentmem_bench.prompts import tool_request
from agentmem_bench.report import print_table
from agentmem_bench.stack import Stack, free_port, resident_mb
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_STREAMS = 200
_CHUNKS = 50
_CHUNK_S = 0.1
_TURNS = 10
_RESULT_LINES = 600
_CLIENTS = 16
_READINGS = 10
_USAGE = {"prompt_tokens": 1, "completion_tokens": _CHUNKS, "total_tokens": _CHUNKS + 1}


@dataclass
class _Tally:
    times_ms: list[float] = field(default_factory=list)
    errors: Counter[str] = field(default_factory=Counter)

    def note_degraded(self, usage: JsonObject) -> None:
        if parts := usage["agentmem"]["degraded"]:
            self.errors[f"without {', '.join(parts)}"] += 1

    def told_errors(self) -> str:
        causes = "".join(f"; {number} {cause}" for cause, number in self.errors.most_common())
        return f"{self.errors.total()} errors{causes}"


def soak(duration_s: float) -> bool:
    """Whether every stream came whole and undegraded."""
    with _gateway() as stack:
        tally, readings = uvloop.run(_soak(stack, duration_s))
    print_table(
        ["Time", *readings[0]],
        (
            [f"{duration_s * (at + 1) / _READINGS:.0f} s", *(f"{mb:.0f} MB" for mb in each.values())]
            for at, each in enumerate(readings)
        ),
    )
    print(f"{_STREAMS} streams at a time: {len(tally.times_ms):,} in all, and {tally.told_errors()}.")
    print(f"The first chunk came after {_spread(tally.times_ms)}.\n")
    return not tally.errors


def throughput(duration_s: float) -> bool:
    with _gateway() as stack:
        tally, elapsed_s = uvloop.run(_throughput(stack, duration_s))
    rate = len(tally.times_ms) / elapsed_s
    print(f"{rate:.0f} later-turn requests a second from {_CLIENTS} clients, and {tally.told_errors()}.")
    print(f"Each took {_spread(tally.times_ms)}.\n")
    return not tally.errors


def _spread(times_ms: list[float]) -> str:
    median, high = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1]
    return f"{median:.0f} ms (95th percentile {high:.0f} ms)"


def _opening(seed: object) -> JsonObject:
    return tool_request(generated.question(seed), "read_log", {}, generated.log(seed, _RESULT_LINES))


async def _soak(stack: Stack, duration_s: float) -> tuple[_Tally, list[dict[str, float]]]:
    tally, readings, started = _Tally(), [], time.monotonic()

    async def converse(worker: int) -> None:
        await asyncio.sleep(_TURNS * worker / _STREAMS)
        for number in count():
            request: JsonObject = _opening((worker, number)) | {
                "stream": True,
                "stream_options": {"include_usage": True},
            }
            # The first conversations differ in length, so that they do not all begin anew at once.
            for turn in range(_TURNS if number else 1 + worker % _TURNS):
                if time.monotonic() > started + duration_s:
                    return
                reply = {"role": "assistant", "content": await _stream(session, stack.url, request, tally)}
                request["messages"] += [
                    reply,
                    {"role": "user", "content": generated.question((worker, number, turn))},
                ]

    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        asyncio.TaskGroup() as group,
    ):
        for worker in range(_STREAMS):
            group.create_task(converse(worker))
        pids = stack.pids()
        for at in range(_READINGS):
            await asyncio.sleep(started + duration_s * (at + 1) / _READINGS - time.monotonic())
            readings.append({service: resident_mb(pid) for service, pid in pids.items()})
    return tally, readings


async def _stream(session: aiohttp.ClientSession, url: str, request: JsonObject, tally: _Tally) -> str:
    started = time.perf_counter()
    try:
        async with session.post(f"{url}/chat/completions", json=request) as response:
            tally.times_ms.append(1000 * (time.perf_counter() - started))
            chunks = [json.loads(each[6:]) for each in (await response.read()).split(b"\n\n")[:-2]]
        pieces = [text for each in chunks[:-1] if (text := each["choices"][0]["delta"].get("content"))]
        if len(pieces) == _CHUNKS:
            tally.note_degraded(chunks[-1]["usage"])
        else:
            tally.errors[f"incomplete, with status {response.status}"] += 1
    except (aiohttp.ClientError, TimeoutError, LookupError) as error:
        tally.errors[f"with {type(error).__name__}"] += 1
        return ""
    return "".join(pieces)


async def _throughput(stack: Stack, duration_s: float) -> tuple[_Tally, float]:
    """Every request is new: a fork's next turn, with a question that is searched for in the stored result."""
    tally = _Tally()

    async def post(opening: str, later: list[JsonObject]) -> JsonObject:
        content = f"{opening}{''.join(', ' + json.dumps(each) for each in later)}]}}"
        async with session.post(f"{stack.url}/chat/completions", data=content.encode()) as response:
            reply: JsonObject = await response.json()
        if response.status != 200:
            raise AgentMemError(f"A request failed with status {response.status}: {reply}")
        tally.note_degraded(reply["usage"])
        return reply

    async def converse(worker: int, opening: str, first: JsonObject) -> None:
        for number in count():
            later = [first]
            for turn in range(_TURNS):
                if (sent := time.perf_counter()) > started + duration_s:
                    return
                later.append(
                    {"role": "user", "content": f"{generated.question((worker, number, turn))} ({number})"}
                )
                later.append((await post(opening, later))["choices"][0]["message"])
                tally.times_ms.append(1000 * (time.perf_counter() - sent))

    async with aiohttp.ClientSession() as session:
        # The messages come last, and are left open.
        openings = [
            json.dumps({"tools": each["tools"]} | each)[:-2] for each in map(_opening, range(_CLIENTS))
        ]
        firsts = [(await post(each, []))["choices"][0]["message"] for each in openings]
        started = time.perf_counter()
        await asyncio.gather(*map(converse, count(), openings, firsts))
        return tally, time.perf_counter() - started


@contextmanager
def _gateway() -> Iterator[Stack]:
    """The engine has a process of its own, and shares the same cores."""
    engine = multiprocessing.get_context("spawn").Process(target=_serve_engine, args=(port := free_port(),))
    engine.start()
    try:
        with Stack(f"http://127.0.0.1:{port}/v1", profile="fast") as stack:
            while stack.client.request("GET", "/v1/models").status != 200 and engine.is_alive():
                time.sleep(0.1)
            yield stack
    finally:
        engine.kill()
        engine.join()


def _serve_engine(port: int) -> None:
    replies = count()

    def event(**fields: Any) -> bytes:
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk"} | fields
        return f"data: {json.dumps(chunk)}\n\n".encode()

    async def chat(request: web.Request) -> web.StreamResponse:
        words = generated.log(number := next(replies), 1)
        if not (await request.json()).get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": words}, "finish_reason": "stop"}
            return web.json_response({"id": "chatcmpl-1", "choices": [choice], "usage": _USAGE})
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for at in range(_CHUNKS):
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
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/models", models)])
    web.run_app(app, host="127.0.0.1", port=port, print=None, loop=uvloop.new_event_loop(), backlog=1024)
