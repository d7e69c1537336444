"""How fast a large scope is searched, also straight after a restart."""

import random
import statistics
import time

from agentmem_bench import generated
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, resident_mb
from agentmem_kv.text import JsonObject

_IMPORTED_AT_ONCE = 10_000
_SEARCHES = 500
_WORDS = 50_000


def run(count: int) -> None:
    """Words follow Zipf's law, as in real text, and every tenth search follows a write."""
    rng = random.Random(1)
    words = generated.words(_WORDS)
    weights = [0.0]
    for rank in range(1, len(words) + 1):
        weights.append(weights[-1] + 1 / rank)

    def text(length: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights[1:], k=length))

    def memory(number: int) -> JsonObject:
        return {"scope": "large", "session": f"s{number // 20}", "text": text(rng.randint(10, 50))}

    with ScriptedEngine() as engine, Stack(engine.url, profile="fast") as stack:

        def search() -> float:
            body, started = {"scope": "large", "query": text(8), "limit": 10}, time.perf_counter()
            stack.client.call("/v1/memories/search", body)
            return time.perf_counter() - started

        started = time.perf_counter()
        for start in range(0, count, _IMPORTED_AT_ONCE):
            batch = map(memory, range(start, min(count, start + _IMPORTED_AT_ONCE)))
            stack.client.call("/v1/memories/import", {"memories": list(batch)})
        import_s = time.perf_counter() - started
        stack.restart()
        first_s, times_s = search(), []
        for number in range(_SEARCHES):
            if number % 10 == 0:
                stack.client.call("/v1/memories", memory(count + number))
            times_s.append(search())
        row = [count, f"{import_s:.0f} s", f"{first_s:.1f} s"]
        row += [
            f"{1000 * each:.1f} ms"
            for each in (statistics.median(times_s), statistics.quantiles(times_s, n=20)[-1])
        ]
        row.append(f"{resident_mb(stack.service_pid('retriever')):.0f} MB")
    print_table(
        [
            "Memories",
            "Import",
            "First search after a restart",
            "Median search",
            "95th percentile",
            "Retriever's memory",
        ],
        [row],
    )
