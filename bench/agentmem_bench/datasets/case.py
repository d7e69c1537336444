"""A question about one tool result."""

import gzip
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentmem_cli.made_requests import tool_request
from agentmem_cli.replaying.prompts import texts
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Case:
    question: str
    tool: str
    arguments: JsonObject
    result: str
    # The texts that the prompt should hold.
    gold: tuple[str, ...]
    # Whether the ranking was tuned on it.
    tuned_on: bool
    # Whether part of the gold earns part of the score.
    partial_credit: bool = True
    question_last: bool = False

    def request(self) -> JsonObject:
        return tool_request(self.question, self.tool, self.arguments, self.result, last=self.question_last)

    def score(self, shown: JsonObject) -> float:
        """Only tool results count. In JSON, the gold may be shown escaped."""
        text = "\n".join(texts({"messages": [each for each in shown["messages"] if each["role"] == "tool"]}))
        hits = [each in text or json.dumps(each)[1:-1] in text for each in self.gold]
        return sum(hits) / len(hits) if self.partial_credit else float(all(hits))


@dataclass(frozen=True)
class Question:
    """For a model to answer."""

    id: str
    group: str
    request: Callable[[], JsonObject]
    # From the reply. None if that takes a judge.
    score: Callable[[str], float] | None


def find(folder: Path, *patterns: str) -> list[Path]:
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    if not paths:
        raise AgentMemError(f"{folder} has no {patterns[0]}. bench/README.md says where to get the data")
    return paths


def read_records(path: Path) -> Iterator[Any]:
    """From JSON Lines, a JSON array or one JSON object, any of which may be gzipped."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            if ".jsonl" in path.suffixes:
                yield from (json.loads(line) for line in file if line.strip())
            else:
                yield from whole if isinstance(whole := json.load(file), list) else [whole]
        except (OSError, EOFError) as error:
            raise AgentMemError(f"Cannot read {path}: {error}") from error
        except ValueError as error:
            raise AgentMemError(f"{path} is not valid JSON: {error}") from error
