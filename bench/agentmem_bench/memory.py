"""Memory search: whether it finds LongMemEval-S's gold sessions, and how fast it is in a large scope."""

import random
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from agentmem_bench import generated
from agentmem_bench.datasets.case import find, read_records
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, resident_mb
from agentmem_kv.text import JsonObject

_FIRST = 5
_ABLATIONS = [
    ["lexical", "dense"],
    ["lexical"],
    ["dense"],
    ["graph"],
    ["lexical", "graph"],
    ["lexical", "dense", "graph"],
]
_IMPORTED_AT_ONCE = 10_000
_SEARCHES = 500
_WORDS = 50_000


@dataclass(frozen=True)
class _Found:
    any_gold: bool
    all_gold: bool


def recall(data: Path, profile: str) -> None:
    """Each history is a scope, and each of its sessions one memory."""
    ablations = [each for each in _ABLATIONS if profile != "fast" or "dense" not in each]
    outcomes: list[list[_Found]] = [[] for _ in ablations]
    searchable_s, sessions = [], []
    with ScriptedEngine() as engine, Stack(engine.url, profile=profile) as stack:
        stack.wait_for_models()
        for number, instance in enumerate(read_records(find(data / "longmemeval", "*.jsonl*", "*.json")[0])):
            search = {"scope": f"history {number}", "query": instance["question"], "limit": _FIRST}
            bodies, started = list(_sessions(instance, search["scope"])), time.perf_counter()
            for body in bodies:
                stack.client.call("/v1/memories", body)
            stack.client.call("/v1/memories/search", search | {"streams": ["lexical"]})
            searchable_s.append(time.perf_counter() - started)
            sessions.append(len(bodies))
            for streams, found in zip(ablations, outcomes, strict=True):
                results = stack.client.call("/v1/memories/search", search | {"streams": streams})["results"]
                hits = [
                    each in {one["session"] for one in results} for each in instance["answer_session_ids"]
                ]
                found.append(_Found(any(hits), all(hits)))
            progress(f"History {number + 1}")

    def shares(found: list[_Found]) -> list[str]:
        return [
            f"{100 * statistics.fmean(getattr(each, name) for each in found):.1f}%" if found else ""
            for name in ("any_gold", "all_gold")
        ]

    print_table(
        ["Streams", "A gold session", "All gold sessions", "Other half: a gold session", "All"],
        (
            [" + ".join(streams), *shares(found), *shares(found[1::2])]
            for streams, found in zip(ablations, outcomes, strict=True)
        ),
    )
    print(
        f"{len(sessions)} histories of {min(sessions)} to {max(sessions)} sessions were searchable"
        f" after a median of {statistics.median(searchable_s):.2f} s, at most {max(searchable_s):.2f} s.\n"
    )


def _sessions(instance: JsonObject, scope: str) -> Iterator[JsonObject]:
    parts = (instance[f"haystack_{each}"] for each in ("session_ids", "dates", "sessions"))
    for session, date, turns in zip(*parts, strict=True):
        moment = datetime.strptime(f"{date[:10]} {date[-5:]}", "%Y/%m/%d %H:%M")
        if text := "\n".join(f"{each['role']}: {each['content']}" for each in turns):
            yield {"scope": scope, "session": session, "time": moment.isoformat(), "text": text}


def speed(count: int) -> None:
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
        import_s, first_s, times_s = time.perf_counter() - started, search(), []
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
        ["Memories", "Import", "First search", "Median search", "95th percentile", "Retriever's memory"],
        [row],
    )
