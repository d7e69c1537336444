"""One tenant's small requests, alone and while another tenant sends many large results at once."""

import json
import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import count, cycle, islice
from pathlib import Path

from agentmem_bench import scale
from agentmem_bench.compare import checkout_variables
from agentmem_bench.report import print_table
from agentmem_bench.speed import quick_engine
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool_request
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client

_LARGE_RESULTS = 18
_LARGE_BYTES = 5_000_000
_SMALL_BYTES = 20_000
_ALONE_S = 8
_PAUSE_S = 0.05
_PATH = "/v1/chat/completions"


def run(tokenizer: str, checkout: Path | None) -> None:
    arms = ({"Other checkout": checkout_variables(checkout)} if checkout else {}) | {
        "Gateway": dict[str, str]()
    }
    print_table(
        [
            "Arm",
            "Alone: median",
            "P95",
            "Beside the flood: P95",
            "Worst",
            "The flood",
            "Retriever's peak",
            "Gateway's",
        ],
        ([arm, *_trial(tokenizer, variables)] for arm, variables in arms.items()),
    )


def _request(name: str, size_bytes: int, seed: int) -> bytes:
    result = scale.made(name, size_bytes, seed)
    return json.dumps(tool_request("Which one is about korisen tal?", "read", {}, result)).encode()


def _flood(url: str, start_at: float) -> Counter[str]:
    """Runs in a process of its own, so that it does not hold up the other tenant's client."""
    formats = islice(cycle(("JSON", "Log", "CSV")), _LARGE_RESULTS)
    requests = [_request(name, _LARGE_BYTES, seed) for seed, name in enumerate(formats)]
    time.sleep(max(start_at - time.time(), 0))

    def send(content: bytes) -> str:
        with closing(Client(url, {"authorization": "Bearer large"})) as client:
            response = client.request("POST", _PATH, content)
        return "degraded" if "x-agentmem-degraded" in response.headers else f"with status {response.status}"

    with ThreadPoolExecutor(len(requests)) as pool:
        return Counter(pool.map(send, requests))


def _trial(tokenizer: str, variables: dict[str, str]) -> list[str]:
    seeds, settings = count(), {"profile": "fast", "tokenizer": tokenizer, "api_keys": "large:a,small:b"}
    with (
        quick_engine.running() as upstream,
        Stack(upstream, variables, **settings) as stack,
        closing(Client(stack.url, {"authorization": "Bearer small"})) as client,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as flooder,
    ):

        def times_ms(is_over: Callable[[], bool]) -> list[float]:
            measured = []
            while not is_over():
                content, started = _request("JSON", _SMALL_BYTES, next(seeds)), time.perf_counter()
                if parts := client.call(_PATH, content)["usage"]["agentmem"]["degraded"]:
                    raise AgentMemError(f"A small request was served without {', '.join(parts)}")
                measured.append(1000 * (time.perf_counter() - started))
                time.sleep(_PAUSE_S)
            return measured

        until = time.time() + _ALONE_S
        alone = times_ms(lambda: time.time() > until)[3:]
        flood = flooder.submit(_flood, stack.url, start_at := time.time() + 15)
        time.sleep(start_at - time.time())
        beside = times_ms(flood.done)
        outcomes = ", ".join(f"{number} {outcome}" for outcome, number in flood.result().items())
        return [
            *(f"{ms:,.0f} ms" for ms in (statistics.median(alone), _p95(alone), _p95(beside), max(beside))),
            f"{outcomes}, in {time.time() - start_at:.0f} s",
            *(f"{stack.memory_mb(service, peak=True):,.0f} MB" for service in ("retriever", "gateway")),
        ]


def _p95(times_ms: list[float]) -> float:
    return sorted(times_ms)[int(0.95 * len(times_ms))]
