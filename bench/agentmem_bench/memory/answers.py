"""A real model answers from injected memories, before and after it has consolidated them."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from agentmem_bench.datasets import locomo, locomo_f1
from agentmem_bench.datasets.case import read_records
from agentmem_bench.memory import facts
from agentmem_bench.report import print_table, progress
from agentmem_bench.stack import Stack
from agentmem_kv.text import JsonObject

_SYSTEM = (
    "Answer from the memories, in a short phrase of a few words. Of two that conflict, the later is true."
    " Do not call a tool."
)
_MEMORY_TOKENS = 600
_WAIT_S = 3600


@dataclass(frozen=True)
class Quiz:
    name: str
    memories: Sequence[JsonObject]
    # Each question, with what scores a reply to it.
    questions: Sequence[tuple[str, Callable[[str], float]]]


def locomo_quiz(data: Path, sessions: int, most: int) -> Quiz:
    """The first sessions of the first conversation that was not tuned on, and the questions on those."""
    sample = list(read_records(locomo.file(data)))[locomo.TUNING_CONVERSATIONS]
    memories, labels = [], set()
    for number in range(1, sessions + 1):
        said = sample["conversation"][f"session_{number}_date_time"]
        start = datetime.strptime(f"{said} +0000", "%I:%M %p on %d %B, %Y %z").timestamp()
        for second, turn in enumerate(sample["conversation"][f"session_{number}"]):
            labels.add(turn["dia_id"])
            text = f"{turn['speaker']}: {turn['text']}"
            memories.append(
                {"scope": "locomo", "session": f"s{number}", "time": start + second, "text": text}
            )
    questions = [
        (
            entry["question"],
            partial(locomo_f1.score, locomo_f1.CATEGORIES[entry["category"]], str(entry["answer"])),
        )
        for entry in sample["qa"]
        if "answer" in entry and entry["evidence"] and labels.issuperset(entry["evidence"])
    ]
    return Quiz("LoCoMo", memories, questions[:most])


def multi_hop_quiz(data: Path, most: int, stack: Stack) -> Quiz:
    """The first questions on 6,000 tokens of facts. Only the facts that their searches find are kept."""
    (whole,) = (one for one in facts.load(data) if one.name == "mh_6k")
    stack.client.call("/v1/memories/import", {"memories": whole.memories()})
    searches = ({"scope": whole.name, "query": asked, "limit": 8} for asked, _ in whole.questions[:most])
    found = {
        hit["text"] for one in searches for hit in stack.client.call("/v1/memories/search", one)["results"]
    }
    memories = [memory | {"scope": "multi-hop"} for memory in whole.memories() if memory["text"] in found]
    questions = [(asked, partial(facts.holds, answers=gold)) for asked, gold in whole.questions[:most]]
    return Quiz("Multi-hop", memories, questions)


def run(data: Path, upstream: str, model: str, sessions: int, questions: int) -> None:
    settings = {"consolidation_model": model, "consolidation_idle_s": 1e6, "upstream_timeout_s": _WAIT_S}
    with Stack(upstream, profile="fast", memory_budget=_MEMORY_TOKENS, **settings) as stack:
        for quiz in (locomo_quiz(data, sessions, questions), multi_hop_quiz(data, questions, stack)):
            print_table(
                ["Set", "Memories", "Arm", "Score", "Mean prompt", "Consolidation"],
                list(_rows(stack, quiz, model)),
            )


def _rows(stack: Stack, quiz: Quiz, model: str) -> Iterator[list[object]]:
    scope = quiz.memories[0]["scope"]
    stack.client.call("/v1/memories/import", {"memories": quiz.memories})
    name = f"{quiz.name}, {len(quiz.questions)} questions"
    yield [name, len(quiz.memories), "Episodes", *_answer(stack, quiz, model), ""]
    started = time.monotonic()
    report = stack.client.call("/v1/memories/consolidate", {"scope": scope})
    for memory in report["memories"]:
        progress(f"{memory.get('form', memory['kind'])}: {memory['text']}")
    cost = report["cost"]
    said = (
        f"{len(report['memories'])} made and {report['dropped']} dropped,"
        f" in {time.monotonic() - started:.0f} s: {cost['prompt_tokens']:,} tokens read,"
        f" {cost['completion_tokens']:,} written. {report['stopped'] or ''}"
    )
    yield [
        name,
        len(quiz.memories) + len(report["memories"]),
        "Consolidated",
        *_answer(stack, quiz, model),
        said,
    ]


def _answer(stack: Stack, quiz: Quiz, model: str) -> tuple[str, str]:
    """Each question's conversation is deleted, so that its episodes do not help the next."""
    headers = {"x-agentmem-scope": quiz.memories[0]["scope"], "x-agentmem-inject": "true"}
    scores, prompts = [], []
    for asked, score in quiz.questions:
        messages = [{"role": "system", "content": _SYSTEM}, {"role": "user", "content": asked}]
        body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 24}
        response = stack.client.request("POST", "/v1/chat/completions", body, headers)
        stack.client.request("DELETE", f"/v1/conversations/{response.headers['x-agentmem-conversation']}")
        reply = response.json()["choices"][0]["message"]["content"] or ""
        scores.append(float(score(reply)))
        prompts.append(response.json()["usage"]["prompt_tokens"])
        progress(f"{scores[-1]:.2f} {asked} {reply!r}")
    return f"{statistics.fmean(scores):.3f}", f"{statistics.fmean(prompts):.0f}"
