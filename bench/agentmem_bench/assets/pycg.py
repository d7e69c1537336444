"""PyCG's micro-benchmark: small programs, each with the call graph that its authors wrote down."""

import json
from collections import Counter
from pathlib import Path

from agentmem_bench.assets.adding import add_code, ask
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack


def run(snippets: Path) -> None:
    """Every labelled edge counts, also those with a built-in, an outside module or a lambda at one end."""
    counts = {"Exact": Counter[str](), "All": Counter[str]()}
    cases = sorted(snippets.rglob("callgraph.json"))
    with ScriptedEngine() as engine, Stack(engine.url, profile="fast") as stack:
        for case in cases:
            add_code(stack, case.parent, "case")
            graph = json.loads(case.read_text())
            labelled = {(caller, callee) for caller, callees in graph.items() for callee in callees}
            found = [
                (caller, symbol)
                for caller in graph
                for answer in [ask(stack, "case", "callees", symbol=caller)]
                if answer and answer["matched"] == [caller]
                for symbol in answer["symbols"]
                if symbol["kind"] == "function"  # Its labels have no edge to a class without a constructor.
            ]
            for kind, count in counts.items():
                edges = {
                    (caller, symbol["name"]) for caller, symbol in found if symbol["exact"] or kind == "All"
                }
                count.update(found=len(edges), right=len(edges & labelled), labelled=len(labelled))
                count.update(clean=edges <= labelled, whole=edges >= labelled)
    print_table(
        ["Edges", "Precision", "Recall", f"Of {len(cases)} cases: no wrong edge", "No missing edge"],
        [
            [
                kind,
                count["right"] / count["found"],
                count["right"] / count["labelled"],
                count["clean"],
                count["whole"],
            ]
            for kind, count in counts.items()
        ],
    )
