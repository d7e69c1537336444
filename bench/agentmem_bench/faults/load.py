"""Many streams for a long time."""

import asyncio
import json
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import aiohttp
import uvloop

from agentmem_bench import generated
from agentmem_bench.report import print_table
from agentmem_bench.speed import quick_engine
from agentmem_bench.speed.throughput import opening
from agentmem_bench.stack import Stack, resident_mb
from agentmem_kv.text import JsonObject

_STREAMS = 200
_TURNS = 10
_READINGS = 10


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
    with quick_engine.running() as upstream, Stack(upstream, profile="fast") as stack:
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


def _spread(times_ms: list[float]) -> str:
    median, high = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1]
    return f"{median:.0f} ms (95th percentile {high:.0f} ms)"


async def _soak(stack: Stack, duration_s: float) -> tuple[_Tally, list[dict[str, float]]]:
    tally, readings, started = _Tally(), [], time.monotonic()

    async def converse(worker: int) -> None:
        await asyncio.sleep(_TURNS * worker / _STREAMS)
        for number in count():
            request: JsonObject = opening((worker, number)) | {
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
            events = (await response.read()).split(b"\n\n")
        # A stream that has to wait gets comments, which keep it alive.
        chunks = [json.loads(each[6:]) for each in events if each.startswith(b"data: {")]
        pieces = [text for each in chunks[:-1] if (text := each["choices"][0]["delta"].get("content"))]
        if len(pieces) == quick_engine.CHUNKS:
            tally.note_degraded(chunks[-1]["usage"])
        else:
            tally.errors[f"incomplete, with status {response.status}"] += 1
    except (aiohttp.ClientError, TimeoutError, LookupError) as error:
        tally.errors[f"with {type(error).__name__}"] += 1
        return ""
    return "".join(pieces)
