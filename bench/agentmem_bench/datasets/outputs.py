"""Single tool outputs: a folder of files, with `questions.jsonl` beside them."""

from functools import cache
from pathlib import Path

from agentmem_bench.datasets.case import Case, find, read_records


def load(data: Path) -> list[Case]:
    """The questions whose answer stands in the file."""
    return [case for _, kind, case in _all(data) if kind != "computed"]


def load_computed(data: Path) -> list[tuple[str, Case]]:
    """The questions that need a query over the whole file, each with the file's name."""
    return [(name, case) for name, kind, case in _all(data) if kind == "computed"]


def _all(data: Path) -> list[tuple[str, str, Case]]:
    folder, found = data / "outputs", []
    content = cache(lambda name: (folder / name).read_bytes().decode())
    for number, entry in enumerate(read_records(find(folder, "questions.jsonl")[0])):
        gold = tuple(entry["answer"]) if isinstance(entry["answer"], list) else (entry["answer"],)
        case = Case(
            entry["question"],
            entry["tool"],
            entry["arguments"],
            content(entry["file"]),
            gold,
            number % 2 == 0,
            partial_credit=False,
        )
        found.append((entry["file"], entry["kind"], case))
    return found
