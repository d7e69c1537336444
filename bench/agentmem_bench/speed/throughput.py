"""The most later turns a second. The clients, the engine and the program under test share the cores."""

import asyncio
import json
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import count, product

import aiohttp
import uvloop

from agentmem_bench import generated
from agentmem_bench.report import print_table
from agentmem_bench.speed import quick_engine
from agentmem_bench.speed.rivals import Rivals
from agentmem_cli.made_requests import tool_request
from agentmem_cli.replaying import protocols
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

_CLIENTS = 16
_TURNS = 10
_RESULT_LINES = 600
_SHORT_LINES = 7
_REPEATS = 3


def run(rivals: Rivals, names: Sequence[str], duration_s: float) -> bool:
    """Each arm runs for this long for each row. Raises if a request fails or is degraded."""
    with quick_engine.running() as upstream, rivals.running(upstream) as urls:

        def rows() -> Iterator[list[object]]:
            for name, (kind, asks) in product(names, {"A question": True, "A short result": False}.items()):
                # In turns, so that a slow spell of the machine falls on every arm.
                rates = [
                    [
                        uvloop.run(_rate(url, name, repeat, duration_s / _REPEATS, asks=asks))
                        for url in urls.values()
                    ]
                    for repeat in range(_REPEATS)
                ]
                yield [name, kind, *(round(statistics.median(own)) for own in zip(*rates, strict=True))]

        print(f"Later turns a second, from {_CLIENTS} clients.\n")
        print_table(["Protocol", "Each turn adds", *urls], rows())
    return True


def opening(seed: object) -> JsonObject:
    return tool_request(generated.question(seed), "read_log", {}, generated.log(seed, _RESULT_LINES))


async def _rate(url: str, name: str, repeat: int, duration_s: float, *, asks: bool) -> float:
    """Every request is new: the next turn of a fork. A question is searched for in the stored result."""
    history, answered = "input" if name == "responses" else "messages", count()

    def added(message: JsonObject) -> str:
        """A result can be converted only after its call."""
        items = protocols.request(name, {"messages": [quick_engine.CALL, message]})[history]
        return "".join(f", {json.dumps(item)}" for item in items[1:])

    async def post(unclosed: str) -> str:
        """Returns the request, with the reply added."""
        async with session.post(protocols.PATHS[name], data=f"{unclosed}]}}".encode()) as response:
            reply = await response.json()
        if response.status != 200 or "x-agentmem-degraded" in response.headers:
            raise AgentMemError(f"A request failed or was degraded, with status {response.status}: {reply}")
        if not asks:
            return unclosed + call
        holder = reply["choices"][0]["message"] if name == "chat" else reply.get("output", [reply])[0]
        return unclosed + added({"role": "assistant", "content": protocols.chat.text_of(holder["content"])})

    async def converse(worker: int, first: str) -> None:
        for number in count():
            request = first
            for turn in range(_TURNS):
                if time.perf_counter() > started + duration_s:
                    return
                seed = worker, number, turn
                question = {"role": "user", "content": f"{generated.question(seed)} ({number})"}
                result = {"role": "tool", "tool_call_id": "call00001", "content": f"{lines}\n{seed}"}
                request = await post(request + added(question if asks else result))
                next(answered)

    call, lines = added(quick_engine.CALL), generated.log(0, _SHORT_LINES)
    headers = {"content-type": "application/json"}
    async with aiohttp.ClientSession(url.removesuffix("/v1"), headers=headers) as session:
        firsts, model = [], {"model": "talker" if asks else quick_engine.CALLER}
        for worker in range(_CLIENTS):
            body = protocols.request(name, opening((name, repeat, worker, asks)) | model)
            # The history comes last, and is left open.
            firsts.append(
                await post(json.dumps(protocols.chat.others(body, history) | {history: body[history]})[:-2])
            )
        started = time.perf_counter()
        await asyncio.gather(*map(converse, count(), firsts))
        return next(answered) / (time.perf_counter() - started)
