"""LongMemEval-S: a user's chat history of about 50 sessions, here as one JSON result."""

import json
from pathlib import Path

from agentmem_bench.datasets.case import Case, find, read_records

_GOLD_CHARS = 300


def load(data: Path) -> list[Case]:
    """The instances whose answer lies in a user's turn."""
    cases = []
    for number, instance in enumerate(read_records(find(data / "longmemeval", "*.jsonl*", "*.json")[0])):
        sessions = instance["haystack_sessions"]
        history = [
            {"date": date, "messages": [{"role": turn["role"], "content": turn["content"]} for turn in turns]}
            for date, turns in zip(instance["haystack_dates"], sessions, strict=True)
        ]
        gold = tuple(
            turn["content"][:_GOLD_CHARS].strip()
            for turns in sessions
            for turn in turns
            if turn.get("has_answer") and turn["role"] == "user"
        )
        if gold:
            cases.append(
                Case(instance["question"], "memory_lookup", {}, json.dumps(history), gold, number % 2 == 0)
            )
    return cases
