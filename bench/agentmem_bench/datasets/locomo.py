"""LoCoMo: ten long conversations, with the turns that answer each question."""

import re
from itertools import count
from pathlib import Path

from agentmem_bench.datasets.case import Case, find, read_records
from agentmem_kv.text import JsonObject

_TUNING_CONVERSATIONS = 5
_ADVERSARIAL = 5
# Some labels are joined or malformed: "D8:6; D9:17", "D:11:26", "D30:05".
_LABEL = re.compile(r"D:?(\d+):(\d+)")


def conversations(data: Path) -> list[list[Case]]:
    """For each conversation, its questions that have an answer and a usable label."""
    samples = read_records(find(data / "locomo", "locomo10.json")[0])
    return [_cases(sample, number < _TUNING_CONVERSATIONS) for number, sample in enumerate(samples)]


def load(data: Path) -> list[Case]:
    return [case for cases in conversations(data) for case in cases]


def _cases(sample: JsonObject, tuned_on: bool) -> list[Case]:
    conversation, lines, turns = sample["conversation"], [], {}
    for number in count(1):
        if f"session_{number}" not in conversation:
            break
        lines.append(f"Session {number}, {conversation[f'session_{number}_date_time']}")
        for turn in conversation[f"session_{number}"]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            lines.append(f"{turn['speaker']}: {turn['text']}{photo}")
            turns[turn["dia_id"]] = lines[-1].strip()
    result, cases = "\n".join(lines), []
    for entry in sample["qa"]:
        labels = {
            f"D{int(a)}:{int(b)}" for label in entry.get("evidence", ()) for a, b in _LABEL.findall(label)
        }
        gold = tuple(turns[label] for label in sorted(labels) if label in turns)
        if gold and entry["category"] != _ADVERSARIAL:
            cases.append(Case(entry["question"], "locomo_memory_lookup", {}, result, gold, tuned_on))
    return cases
