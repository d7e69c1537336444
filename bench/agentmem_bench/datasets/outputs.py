"""Single tool outputs: a folder of files, with `questions.jsonl` beside them.

A folder `unseen` inside it may hold more of the same, from files that ranking was never tuned on.
"""

from functools import cache
from pathlib import Path

from agentmem_bench.datasets.case import Case, find, read_records


def load(data: Path) -> list[Case]:
    """The questions whose answer stands in the file."""
    found = _all(data / "outputs", tuned_on=True)
    if (unseen := data / "outputs/unseen").is_dir():
        found += _all(unseen, tuned_on=False)
    return [case for _, kind, case in found if kind != "computed"]


def load_computed(data: Path) -> list[tuple[str, Case]]:
    """The questions that need a query over the whole file, each with the file's name."""
    return [(name, case) for name, kind, case in _all(data / "outputs", tuned_on=True) if kind == "computed"]


def _all(folder: Path, *, tuned_on: bool) -> list[tuple[str, str, Case]]:
    found = []
    content = cache(lambda name: (folder / name).read_bytes().decode())
    for entry in read_records(find(folder, "questions.jsonl")[0]):
        gold = tuple(entry["answer"]) if isinstance(entry["answer"], list) else (entry["answer"],)
        case = Case(
            entry["question"],
            entry["tool"],
            entry["arguments"],
            content(entry["file"]),
            gold,
            tuned_on,
            partial_credit=False,
        )
        found.append((entry["file"], entry["kind"], case))
    return found
