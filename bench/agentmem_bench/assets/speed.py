"""How fast a large body of code is indexed, synced and asked about."""

import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agentmem_bench.assets.adding import add_code, ask
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, resident_mb

_SYMBOLS = 300
_SYNCS = 5
_FILES = 2000


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def run(source: Path, profile: str) -> None:
    """Adding and syncing are timed around the whole command. Each kind of question has a new version."""
    rng = random.Random(1)
    with (
        tempfile.TemporaryDirectory() as scratch,
        ScriptedEngine() as engine,
        Stack(engine.url, profile=profile) as stack,
    ):
        stack.wait_for_models()
        folder = Path(shutil.copytree(source, Path(scratch, "code")))
        files = sorted(folder.rglob("*.py"))
        add = partial(add_code, stack, folder, "large")
        add_s, syncs_s = _timed(add), list[float]()

        def sync() -> None:
            with rng.choice(files).open("a") as changed:
                changed.write(f"\ndef added_{len(syncs_s)}():\n    pass\n")
            syncs_s.append(_timed(add))

        for _ in range(_SYNCS):
            sync()
        defined = [
            symbol["name"]
            for file in rng.sample(files, min(_FILES, len(files)))
            for answer in [ask(stack, "large", "definitions", symbol=file.relative_to(folder), limit=10_000)]
            for symbol in (answer["symbols"] if answer else ())
        ]
        rows = []
        for route in ("callers", "callees", "definitions", "impact", "search"):
            sync()
            names = rng.sample(defined, min(_SYMBOLS, len(defined)))
            asked = [
                {"query": name.rpartition(".")[2].replace("_", " ")}
                if route == "search"
                else {"symbol": name}
                for name in names
            ]
            times_ms = [1000 * _timed(partial(ask, stack, "large", route, **query)) for query in asked]
            figures = statistics.median(times_ms), statistics.quantiles(times_ms, n=20)[-1], max(times_ms)
            rows.append([route, *(f"{figure:.1f} ms" for figure in figures)])
        memory_mb = resident_mb(stack.service_pid("retriever"), peak=True)
        stack.restart()
        first_s = _timed(partial(ask, stack, "large", "callers", symbol=defined[0]))
        lines = sum(file.read_bytes().count(b"\n") for file in files)
    times = [f"{seconds:.1f} s" for seconds in (add_s, statistics.median(syncs_s), max(syncs_s), first_s)]
    print_table(
        [
            "Lines",
            "Files",
            "Adding",
            "Syncing one file: median",
            "Slowest",
            "First question after a restart",
            "Retriever's peak",
        ],
        [[lines, len(files), *times, f"{memory_mb:.0f} MB"]],
    )
    print_table(["Question", "Median", "95th percentile", "Slowest"], rows)
