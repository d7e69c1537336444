"""How fast a prompt gets its memories from large scopes, also straight after a restart."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np

from agentmem_bench import generated
from agentmem_bench.assets.adding import add_code, ask
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_hooks.sending import ROUTE
from agentmem_kv.text import JsonObject

_SCOPES = 10
_IMPORTED_AT_ONCE = 10_000
_PROMPTS = 200
_WORDS = 50_000
_STEPS_PER_TURN, _STEPS_PER_SESSION = 20, 200
_MEDIAN_WORDS = 60


class _Writer:
    """Words follow Zipf's law, as in real text, and lengths have a long tail."""

    def __init__(self, seed: int | None) -> None:
        self._random, self._words = np.random.default_rng(seed), np.array(generated.words(_WORDS))
        self._weights = np.cumsum(1 / np.arange(1, _WORDS + 1))

    def text(self, median_words: int) -> str:
        places = self._random.random(1 + int(self._random.lognormal(np.log(median_words), 0.8)))
        return " ".join(self._words[np.searchsorted(self._weights, places * self._weights[-1])].tolist())

    def steps(self, scope: str, count: int) -> Iterator[JsonObject]:
        """A turn is a prompt, results of commands, and an answer."""
        for number in range(count):
            lead = {0: "user", _STEPS_PER_TURN - 1: "assistant"}.get(number % _STEPS_PER_TURN)
            yield {
                "scope": scope,
                "session": f"s{number // _STEPS_PER_SESSION}",
                "time": 1_700_000_000 + 10 * number,
                "source": {"node": f"{number:016x}"},
                "text": f"{lead or f'tool Bash(make {number})'}: {self.text(_MEDIAN_WORDS)}",
            }


def run(steps: int, code: Path | None, data_dir: Path | None) -> None:
    """Prompts come as a hook sends them, to each scope in turn. Each is captured, with a result.

    A `data_dir` that an earlier run has filled is used as it is.
    """
    writer, scopes, rows = _Writer(None), [f"scope-{number}" for number in range(_SCOPES)], []
    settings = {"profile": "fast"} | ({"data_dir": str(data_dir)} if data_dir else {})
    with ScriptedEngine() as engine, Stack(engine.url, None, **settings) as stack:

        def prompts(moment: str) -> list[object]:
            times_ms = []
            for number in range(_PROMPTS):
                body, prompt = {"scope": scopes[number % _SCOPES], "session": moment}, writer.text(15)
                asking = {
                    "moment": "prompt",
                    "subject": prompt,
                    "messages": [{"role": "user", "text": prompt}],
                }
                started = time.perf_counter()
                stack.client.call(ROUTE, body | asking)
                times_ms.append(1000 * (time.perf_counter() - started))
                result = {"role": "tool", "tool": "Bash", "text": writer.text(_MEDIAN_WORDS)}
                stack.client.call(ROUTE, body | {"messages": [result]})
            figures = (
                times_ms[0],
                statistics.median(times_ms),
                statistics.quantiles(times_ms, n=20)[-1],
                max(times_ms),
            )
            return [
                moment,
                *(f"{each:.0f} ms" for each in figures),
                f"{stack.memory_mb('retriever', peak=True):.0f} MB",
            ]

        def fill(scope: str) -> None:
            waiting = _Writer(scopes.index(scope) + 1).steps(scope, steps // _SCOPES)
            while batch := [*islice(waiting, _IMPORTED_AT_ONCE)]:
                stack.client.call("/v1/memories/import", {"memories": batch})
            progress(f"Imported {scope}")

        if not stack.client.call(f"/v1/memories?scope={scopes[-1]}&limit=1")["memories"]:
            with ThreadPoolExecutor(2) as threads:
                list(threads.map(fill, scopes))
        # From here on the settings are the default ones, and the turns are embedded beside the prompts.
        del stack.settings["profile"]
        stack.restart()
        rows.append(prompts("Straight after a restart"))
        stack.wait_for_models()
        rows.append(prompts("Later"))
        if code:
            started = time.perf_counter()
            add_code(stack, code, "large")
            progress(f"Added the code after {time.perf_counter() - started:.0f} s")
            for query in ("map", "callers of main", "where requests are retried"):
                ask(stack, "large", "read", query=query)
            rows.append(prompts("With the code asset"))
        index_mb = (
            sum(file.stat().st_size for file in ((data_dir or stack.data_dir) / "memory-index").iterdir())
            / 1e6
        )
    print_table(["Prompts", "First", "Median", "95th percentile", "Slowest", "Retriever's peak"], rows)
    print(f"The index of {steps:,} steps takes {index_mb:,.0f} MB on disk.")
