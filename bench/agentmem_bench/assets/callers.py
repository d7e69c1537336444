"""The graph's callers, judged by the calls that are recorded while a project's tests run."""

import json
import statistics
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from agentmem_bench.assets import recorder
from agentmem_bench.assets.adding import add_code, ask
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.replaying.prompts import TOKENIZER
from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import load_tokenizer

_HEADER = [
    *("Project", "Functions", "Recorded calls"),
    *("Exact: precision", "Where the call's line ran", "Exact: recall", "All: precision", "All: recall"),
    *("Mean tokens", "`grep -rn`", "Median tokens", "`grep -rn`"),
]


def run(projects: Sequence[Path], python: Path) -> None:
    with ScriptedEngine() as engine, Stack(engine.url, profile="fast", tokenizer=TOKENIZER) as stack:
        print_table(_HEADER, (_row(stack, project, record(project, python)) for project in projects))


def record(project: Path, python: Path) -> JsonObject:
    with tempfile.NamedTemporaryFile() as output:
        command = [str(python.absolute()), "-B", recorder.__file__, output.name]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
        progress(f"{project.name}: {done.stdout.strip().splitlines()[-1]}")
        return dict(json.load(output))


def _row(stack: Stack, project: Path, recorded: JsonObject) -> list[object]:
    """An edge from a caller that never ran cannot be judged. Functions of the tests are not asked about."""
    add_code(stack, project, project.name)
    ran, lines, truth = (
        set(recorded["ran"]),
        {*map(tuple, recorded["lines"])},
        defaultdict[str, set[str]](set),
    )
    for caller, callee in recorded["calls"]:
        if not callee.startswith("tests."):
            truth[callee].update([caller] if caller else [])
    counts, counter, ours, greps = Counter[str](), load_tokenizer(TOKENIZER), [], []
    for callee, callers in sorted(truth.items()):
        found = ask(stack, project.name, "callers", symbol=callee)
        for symbol in (symbol for symbol in found["symbols"] if symbol["name"] in ran) if found else ():
            line_ran = symbol["exact"] and (symbol["path"], symbol["line"]) in lines
            for kind in ["all", *["exact"] * symbol["exact"], *["line"] * line_ran]:
                counts[kind] += 1
                counts[f"right {kind}"] += symbol["name"] in callers
        if not (name := callee.rpartition(".")[2]).startswith("__"):
            answer = ask(stack, project.name, "read", query=f"callers of {callee}", budget_tokens=100_000)
            grepped = subprocess.run(
                ["grep", "-rnw", "--include=*.py", name, "."], cwd=project, capture_output=True
            )
            ours.append(counter.count(answer["text"]))
            greps.append(counter.count(grepped.stdout.decode(errors="replace")))
    calls = sum(map(len, truth.values()))
    precision = {kind: counts[f"right {kind}"] / counts[kind] for kind in ("exact", "line", "all")}
    return [
        *(
            project.name,
            len(truth),
            calls,
            precision["exact"],
            precision["line"],
            counts["right exact"] / calls,
        ),
        *(precision["all"], counts["right all"] / calls),
        *(
            round(measure(tokens))
            for measure in (statistics.mean, statistics.median)
            for tokens in (ours, greps)
        ),
    ]
