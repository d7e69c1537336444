"""LoCoMo: ten long conversations, with questions, their answers, and the turns that hold those."""

import re
from functools import partial
from itertools import count
from pathlib import Path

from agentmem_bench.datasets.case import Case, Question, find, read_records
from agentmem_cli.made_requests import tool_request
from agentmem_kv.errors import AgentMemError
from agentmem_kv.text import JsonObject

TUNING_CONVERSATIONS = 5
_TOOL = "locomo_memory_lookup"
_ADVERSARIAL = 5
_SYSTEM = "Answer the user's question from the tool's result, in a short phrase of a few words."
_ASK_FOR_DATE = " Give an approximate date."
# Some labels are joined or malformed: "D8:6; D9:17", "D:11:26", "D30:05".
_LABEL = re.compile(r"D:?(\d+):(\d+)")


def file(data: Path) -> Path:
    return find(data / "locomo", "locomo10.json")[0]


def conversations(data: Path) -> list[list[Case]]:
    """For each conversation, its questions that have an answer and a usable label."""
    samples = read_records(file(data))
    return [_cases(sample, number < TUNING_CONVERSATIONS) for number, sample in enumerate(samples)]


def load(data: Path) -> list[Case]:
    return [case for cases in conversations(data) for case in cases]


def questions(data: Path, *, question_last: bool) -> list[list[Question]]:
    """For each conversation, its questions that have an answer."""
    from agentmem_bench.datasets import locomo_f1

    found: list[list[Question]] = []
    try:
        for number, sample in enumerate(read_records(file(data)), 1):
            result, _ = _transcript(sample)
            found.append([])
            for at, entry in enumerate(sample["qa"], 1):
                if "answer" in entry:
                    category = locomo_f1.CATEGORIES[entry["category"]]
                    text = entry["question"] + _ASK_FOR_DATE * (category == "temporal")
                    request = partial(
                        tool_request, text, _TOOL, {}, result, system=_SYSTEM, last=question_last
                    )
                    score = partial(locomo_f1.score, category, str(entry["answer"]))
                    found[-1].append(Question(f"{number}-{at}", category, request, score))
    except (KeyError, TypeError) as error:
        raise AgentMemError(f"{file(data)} is not in LoCoMo's layout: {error!r}") from error
    return found


def _transcript(sample: JsonObject) -> tuple[str, dict[str, str]]:
    """The whole text, and each turn's by its label."""
    conversation, lines, turns = sample["conversation"], [], {}
    for number in count(1):
        if f"session_{number}" not in conversation:
            break
        lines.append(f"Session {number}, {conversation[f'session_{number}_date_time']}")
        for turn in conversation[f"session_{number}"]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            lines.append(f"{turn['speaker']}: {turn['text']}{photo}")
            turns[turn["dia_id"]] = lines[-1].strip()
    return "\n".join(lines), turns


def _cases(sample: JsonObject, tuned_on: bool) -> list[Case]:
    (result, turns), cases = _transcript(sample), []
    for entry in sample["qa"]:
        labels = {
            f"D{int(a)}:{int(b)}" for label in entry.get("evidence", ()) for a, b in _LABEL.findall(label)
        }
        gold = tuple(turns[label] for label in sorted(labels) if label in turns)
        if gold and entry["category"] != _ADVERSARIAL:
            cases.append(Case(entry["question"], _TOOL, {}, result, gold, tuned_on))
    return cases
