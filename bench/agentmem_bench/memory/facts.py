"""MemoryAgentBench's fact consolidation: a list of facts, in which a later one replaces an earlier one."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentmem_bench.datasets.case import find, read_records
from agentmem_bench.memory.bm25 import Bm25
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject

_FIRST_SECOND = 1_700_000_000
_DEPTHS = (1, 5, 10)


@dataclass(frozen=True)
class FactSet:
    # Such as "sh_6k": single-hop questions on 6,000 tokens of facts.
    name: str
    facts: Sequence[str]
    # Each with its right answers.
    questions: Sequence[tuple[str, Sequence[str]]]

    def memories(self) -> list[JsonObject]:
        """With rising times and no key."""
        return [
            {"scope": self.name, "text": text, "time": _FIRST_SECOND + 60 * number}
            for number, text in enumerate(self.facts)
        ]


def load(data: Path) -> Iterator[FactSet]:
    for record in read_records(find(data / "factconsolidation", "*.json*")[0]):
        name = "_".join(record["metadata"]["qa_pair_ids"][0].split("_")[1:3])
        facts = re.findall(r"(?m)^\d+\. (.*)", record["context"])
        yield FactSet(name, facts, list(zip(record["questions"], record["answers"], strict=True)))


def holds(text: str, answers: Sequence[str]) -> bool:
    return any(answer.lower() in text.lower() for answer in answers)


def run(data: Path, profile: str) -> None:
    arms: dict[str, JsonObject] = {"Gateway": {}, "Gateway, lexical only": {"streams": ["lexical"]}}
    rows = []
    with ScriptedEngine() as engine, Stack(engine.url, profile=profile) as stack:
        stack.wait_for_models()
        for facts in sorted(load(data), key=lambda facts: (facts.name[0] == "m", len(facts.facts))):
            stack.client.call("/v1/memories/import", {"memories": facts.memories()})
            bm25, found = Bm25(facts.facts), {}
            found["Plain BM25"] = [
                [facts.facts[at] for at in bm25.best(asked, 10)] for asked, _ in facts.questions
            ]
            for arm, options in arms.items():
                searches = ({"scope": facts.name, "query": asked} | options for asked, _ in facts.questions)
                answers = (stack.client.call("/v1/memories/search", search) for search in searches)
                found[arm] = [[hit["text"] for hit in answer["results"]] for answer in answers]
            for arm, hits in found.items():
                pairs = list(zip(hits, facts.questions, strict=True))
                counts = (
                    sum(holds("\n".join(texts[:depth]), gold) for texts, (_, gold) in pairs)
                    for depth in _DEPTHS
                )
                rows.append([facts.name, arm, *(f"{count / len(pairs):.0%}" for count in counts)])
    print_table(["Set", "Arm", "First hit has the answer", "First five", "First ten"], rows)
