"""What a run sends, and how its replies are scored."""

import json
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol, TypeVar

from agentmem_bench.datasets import locomo, longmemeval_v2, traces
from agentmem_bench.datasets.case import Question, find
from agentmem_bench.suite import matrix
from agentmem_bench.suite.sender import Sender
from agentmem_cli.replaying.trace import Trace

Item = TypeVar("Item")


@dataclass(frozen=True)
class Score:
    id: str
    group: str
    # None if it needs a judge.
    value: float | None


class Workload(Protocol):
    # The data that it reads, by the name that the manifest gives it.
    files: dict[str, Path]
    # Questions, episodes or recorded runs.
    size: int

    def run(self, sender: Sender, private: Path) -> list[Score]:
        """Whatever holds text goes into the folder `private`."""


def _each(work: Callable[[Item], None], items: Sequence[Item], concurrency: int) -> None:
    pool = ThreadPoolExecutor(concurrency)
    try:
        list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Questions:
    def __init__(self, questions: list[Question], files: dict[str, Path], concurrency: int) -> None:
        self._questions, self._concurrency = questions, concurrency
        self.files, self.size = files, len(questions)

    def run(self, sender: Sender, private: Path) -> list[Score]:
        replies: dict[str, str | None] = {}

        def ask(question: Question) -> None:
            replies[question.id] = sender.ask(question.request())

        _each(ask, self._questions, self._concurrency)
        (private / "replies.json").write_text(json.dumps(replies, indent=1))
        return [Score(each.id, each.group, _scored(each, replies[each.id])) for each in self._questions]


def _scored(question: Question, reply: str | None) -> float | None:
    if question.score is None:
        return None
    return 0.0 if reply is None else round(question.score(reply), 4)


class Replayed:
    """The recorded replies go into the history, whatever the model says. So there is no score."""

    def __init__(self, spec: matrix.Replay, data: Path) -> None:
        self.files = _named(data, find(data, spec.files))
        self._runs = [each for path in self.files.values() for each in islice(traces.read(path), spec.runs)]
        self._concurrency, self.size = spec.concurrency, len(self._runs)

    def run(self, sender: Sender, private: Path) -> list[Score]:
        def replay(run: Trace) -> None:
            for step in run.steps:
                sender.ask(run.request(step))

        _each(replay, self._runs, self._concurrency)
        return []


def of_locomo(spec: matrix.Locomo, data: Path, seed: int) -> Questions:
    conversations = locomo.questions(data, question_last=spec.question == "after")
    cut = locomo.TUNING_CONVERSATIONS
    half = {"both": conversations, "tuning": conversations[:cut], "other": conversations[cut:]}[spec.half]
    chosen = [
        each for part in half[: spec.conversations] for each in _sample(part, spec.per_conversation, seed)
    ]
    return Questions(chosen, _named(data, [locomo.file(data)]), spec.concurrency)


def of_longmemeval(spec: matrix.LongMemEval, data: Path, seed: int) -> Questions:
    questions = longmemeval_v2.questions(data, projected=spec.haystack == "projection")
    files = _named(data, longmemeval_v2.files(data))
    return Questions(_sample(questions, spec.questions, seed), files, spec.concurrency)


def _sample(questions: list[Question], count: int | None, seed: int) -> list[Question]:
    """The same for every arm, and in the set's own order."""
    drawn = sorted(questions, key=lambda each: random.Random(f"{seed} {each.id}").random())[:count]
    ids = {each.id for each in drawn}
    return [each for each in questions if each.id in ids]


def _named(data: Path, paths: list[Path]) -> dict[str, Path]:
    return {each.relative_to(data).as_posix(): each for each in paths}
