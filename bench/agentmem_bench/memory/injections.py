"""What memory injects when a team's transcripts are replayed in order, and how much of it is relevant."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

from agentmem_bench.datasets import transcripts
from agentmem_bench.datasets.case import read_records
from agentmem_bench.report import print_table, progress
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.memory_import import observed
from agentmem_hooks.sending import ROUTE
from agentmem_hooks.spool import as_json
from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import ESTIMATE

_ENTRY = re.compile(r"^- \d{4}-.*:\n((?:  .*\n?)*)", re.MULTILINE)
_MESSAGES = 200


def run(data: Path, out: Path, labels: Path | None) -> None:
    """Writes each item beside its prompt, for a judge. `labels` has lines with a `key` and `relevant`."""
    sessions = [
        (each.session, messages) for each in transcripts.read(data) if (messages := [*observed(each)])
    ]
    sessions.sort(key=lambda each: each[1][0]["time_ms"])
    prompts, injected, items = Counter[str](), Counter[str](), list[JsonObject]()
    # Under `thorough` a search waits for its vectors, as it need not between a person's prompts.
    with ScriptedEngine() as engine, Stack(engine.url, profile="thorough") as stack:
        # A session that was resumed repeats the prompts of another.
        asked = set[tuple[int, str]]()
        for number, (session, messages) in enumerate(sessions):
            half = "Earlier" if 2 * number < len(sessions) else "Later"
            for prompt, before, context in _replay(stack, session, messages):
                if (key := (prompt["time_ms"], prompt["text"])) not in asked:
                    asked.add(key)
                    prompts[half] += 1
                    injected[half] += bool(context)
                    items += (_item(half, prompt["text"], before, text) for text in _items(context))
            progress(f"Session {number + 1} of {len(sessions)}")
    out.write_text("".join(f"{json.dumps(item)}\n" for item in items))
    relevant = {each["key"]: each["relevant"] for each in read_records(labels)} if labels else {}
    rows = []
    for half, count in prompts.items():
        own = [item for item in items if item["half"] == half]
        judged = [relevant[item["key"]] for item in own if item["key"] in relevant]
        tokens = sum(ESTIMATE.count(item["item"]) for item in own) // count
        rows.append([half, count, injected[half], len(own), tokens, len(judged), sum(judged)])
    header = ["Sessions", "Prompts", "With memories", "Items", "Tokens a prompt", "Labelled", "Relevant"]
    print_table(header, rows)


def _replay(stack: Stack, session: str, messages: list[JsonObject]) -> Iterator[tuple[JsonObject, str, str]]:
    """As a hook does. Gives each prompt, the reply before it, and the text that is injected."""
    body, seen, reply = {"scope": "team", "session": session, "source": "transcript"}, list[str](), ""
    for is_prompt, run in groupby(messages, lambda message: message["role"] == "user"):
        some = [json.loads(as_json(message)) for message in run]
        if is_prompt:
            asking = {"moment": "prompt", "subject": some[-1]["text"], "seen": seen[-1000:]}
            answer = stack.client.call(ROUTE, body | asking)
            seen += answer["quoted"]
            yield some[-1], reply, answer["context"]
        for start in range(0, len(some), _MESSAGES):
            seen += stack.client.call(ROUTE, body | {"messages": some[start : start + _MESSAGES]})["episodes"]
        reply = next((each["text"] for each in reversed(some) if each["role"] == "assistant"), reply)


def _items(context: str) -> list[str]:
    """A prompt with its answer is one item."""
    items = list[str]()
    for before, text in pairwise(["", *_ENTRY.findall(context)]):
        is_answer = before.startswith("  user:") and text.startswith("  assistant:")
        items.append(items.pop() + text if is_answer else text)
    return items


def _item(half: str, prompt: str, before: str, text: str) -> JsonObject:
    key = hashlib.sha256(json.dumps([prompt, text[:150]]).encode()).hexdigest()[:12]
    return {"key": key, "half": half, "reply_before": before[-400:], "prompt": prompt[:1500], "item": text}
