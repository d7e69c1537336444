"""The graph's callers in TypeScript, judged by what the TypeScript compiler resolves each call to."""

import json
import subprocess
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from agentmem_bench.assets.adding import add_code, ask
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject

_HEADER = [
    "Project",
    "Functions",
    "Edges",
    "Exact: precision",
    "Exact: recall",
    "All: precision",
    "All: recall",
]


def run(projects: Sequence[Path], compiler: Path) -> None:
    with ScriptedEngine() as engine, Stack(engine.url, profile="fast") as stack:
        print_table(_HEADER, (_row(stack, f"p{at}", each, compiler) for at, each in enumerate(projects)))


def _row(stack: Stack, name: str, project: Path, compiler: Path) -> list[object]:
    """Functions that share their name and their file or class cannot be told apart, and are left out."""
    command = ["node", str(Path(__file__).with_name("resolver.cjs")), str(compiler), str(project)]
    resolved = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    add_code(stack, project, name)
    by_path, truth = defaultdict[str, list[JsonObject]](list), defaultdict[str, set[tuple[str, int]]](set)
    for function in resolved["functions"]:
        by_path[function["path"]].append(function)

    def caller(path: str, line: int) -> tuple[str, int]:
        """The first line of the innermost function that has a name, or 0 for the module."""
        return path, max(
            (each["first"] for each in by_path[path] if each["first"] <= line <= each["last"]), default=0
        )

    for call in resolved["calls"]:
        truth[call["callee"]].add(caller(call["path"], call["line"]))
    namesakes = Counter(each["id"] for each in resolved["functions"] if not each["isAccessor"])
    asked, counts = [callee for callee, count in namesakes.items() if count == 1], Counter[str]()
    for callee in asked:
        found = ask(stack, name, "callers", symbol=callee, limit=1000)
        symbols = found["symbols"] if found else []
        for kind, own in (("all", symbols), ("exact", [each for each in symbols if each["exact"]])):
            callers = {caller(each["path"], each["line"]) for each in own}
            counts.update({kind: len(callers), f"right {kind}": len(callers & truth[callee])})
    edges = sum(len(truth[callee]) for callee in asked)
    shares = (counts[f"right {kind}"] / total for kind in ("exact", "all") for total in (counts[kind], edges))
    return [project.parent.name if project.name == "src" else project.name, len(asked), edges, *shares]
