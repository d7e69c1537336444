"""Whether memory search finds LongMemEval-S's gold sessions."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path

from agentmem_bench.datasets.case import find, read_records
from agentmem_bench.memory.bm25 import Bm25
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject

_FIRST = 5


def run(data: Path, profile: str, every: int) -> None:
    """Each history is a scope, and each of its sessions one memory."""
    arms: dict[str, JsonObject] = {"Gateway": {}}
    if profile != "fast":
        arms |= {f"{stream} only": {"streams": [stream]} for stream in ("lexical", "dense")}
    # For each question: whether each of its gold sessions was found.
    outcomes, searchable_s = defaultdict[str, list[list[bool]]](list), []
    instances = islice(read_records(find(data / "longmemeval", "*.jsonl*", "*.json")[0]), 0, None, every)
    with ScriptedEngine() as engine, Stack(engine.url, profile=profile) as stack:
        stack.wait_for_models()
        for number, instance in enumerate(instances):
            search = {"scope": f"history {number}", "query": instance["question"], "limit": _FIRST}
            bodies, started = list(_sessions(instance, search["scope"])), time.perf_counter()
            stack.client.call("/v1/memories/import", {"memories": bodies})
            stack.client.call("/v1/memories/search", search | {"streams": ["lexical"]})
            searchable_s.append(time.perf_counter() - started)
            best = Bm25([body["text"] for body in bodies]).best(instance["question"], _FIRST)
            found = {"Plain BM25": [bodies[index] for index in best]}
            for arm, options in arms.items():
                found[arm] = stack.client.call("/v1/memories/search", search | options)["results"]
            for arm, hits in found.items():
                sessions = {hit["session"] for hit in hits}
                outcomes[arm].append([gold in sessions for gold in instance["answer_session_ids"]])
            progress(f"History {number + 1}")
    print_table(
        ["Arm", "A gold session", "All gold sessions"],
        (
            [arm, *(f"{statistics.fmean(map(some, found)):.1%}" for some in (any, all))]
            for arm, found in outcomes.items()
        ),
    )
    print(
        f"{len(searchable_s)} histories were searchable after a median of"
        f" {statistics.median(searchable_s):.2f} s, at most {max(searchable_s):.2f} s.\n"
    )


def _sessions(instance: JsonObject, scope: str) -> Iterator[JsonObject]:
    parts = (instance[f"haystack_{each}"] for each in ("session_ids", "dates", "sessions"))
    for session, date, turns in zip(*parts, strict=True):
        moment = datetime.strptime(f"{date[:10]} {date[-5:]}", "%Y/%m/%d %H:%M")
        if text := "\n".join(f"{each['role']}: {each['content']}" for each in turns):
            yield {"scope": scope, "session": session, "time": moment.isoformat(), "text": text}
