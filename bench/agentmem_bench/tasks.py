"""Whether a real model solves the same small tasks through the gateway as without it."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from agentmem_bench.datasets.small_tasks import Task, tasks
from agentmem_bench.report import print_table, progress
from agentmem_bench.stack import Stack
from agentmem_cli.made_requests import tool, tool_request
from agentmem_kv.errors import AgentMemError
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

ARMS = ("direct", "gateway")
_SYSTEM = "You are a careful assistant. Use the tools where you need them, and answer in one short sentence."
_EDIT = tool("edit_file", {"path": "", "old_text": "", "new_text": ""})
_MAX_STEPS = 3
_MAX_TOKENS = 200


@dataclass(frozen=True)
class Outcome:
    task: Task
    solved: bool
    engine_calls: int
    # Each prompt of a task extends the one before, so a cold engine prefills as much as the last one holds.
    prefill_tokens: int


def run(upstream: str, tokenizer: str, arms: Sequence[str], numbers: Sequence[int]) -> None:
    chosen = [task for number, task in enumerate(tasks(), 1) if number in numbers or not numbers]
    if not chosen or not set(arms) <= set(ARMS):
        raise AgentMemError(f"The arms are {' and '.join(ARMS)}, and the tasks go from 1 to {len(tasks())}")
    print_table(
        ["Arm", "Kind", "Solved", "Engine calls", "Prefill"], _rows(upstream, tokenizer, arms or ARMS, chosen)
    )


def _rows(upstream: str, tokenizer: str, arms: Sequence[str], chosen: list[Task]) -> Iterator[list[object]]:
    for arm in arms:
        with ExitStack() as running:
            client = running.enter_context(closing(Client(upstream)))
            model = client.call("/v1/models")["data"][0]["id"]
            if arm == "gateway":
                stack = Stack(upstream, profile="fast", tokenizer=tokenizer, upstream_timeout_s=3600)
                client = running.enter_context(stack).client
            outcomes = [attempt(client, model, task) for task in chosen]
        for kind in (*dict.fromkeys(task.kind for task in chosen), "all"):
            some = [outcome for outcome in outcomes if kind in (outcome.task.kind, "all")]
            yield [
                arm,
                kind,
                f"{sum(outcome.solved for outcome in some)} of {len(some)}",
                sum(outcome.engine_calls for outcome in some),
                sum(outcome.prefill_tokens for outcome in some),
            ]


def attempt(client: Client, model: str, task: Task) -> Outcome:
    """The task starts with its result in the history. A model that calls that tool again gets no new text."""
    request = tool_request(
        task.question, task.tool, task.arguments, task.result, system=_SYSTEM, last=task.question_last
    )
    request |= {"model": model, "temperature": 0, "max_tokens": _MAX_TOKENS}
    request["tools"] += [_EDIT] if task.file else []
    engine_calls, file = 0, task.file
    for _ in range(_MAX_STEPS):
        reply = client.call("/v1/chat/completions", request)
        message, usage = reply["choices"][0]["message"], reply["usage"]
        engine_calls += usage.get("agentmem", {}).get("rounds", 1)
        request["messages"].append(message)
        for call in message.get("tool_calls") or ():
            file, answer = _carry_out(call["function"], file)
            request["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": answer})
        if not message.get("tool_calls") or file != task.file:
            break
    if task.file:
        solved = task.answer in file and len(file) == len(task.file)
    else:
        solved = bool(
            re.search(
                rf"(?<![\w-]){re.escape(task.answer)}(?![\w-]|\.\d)",
                message.get("content") or "",
                re.IGNORECASE,
            )
        )
    said = message.get("tool_calls") or message.get("content")
    progress(f"{'Solved' if solved else 'Missed'} in {engine_calls}: {task.question} {said!r:.300}")
    return Outcome(task, solved, engine_calls, usage["prompt_tokens"])


def _carry_out(function: JsonObject, file: str) -> tuple[str, str]:
    """Returns the file as it is afterwards, and the tool's answer."""
    if function["name"] != "edit_file":
        return file, "Nothing has changed since the last result."
    try:
        arguments = json.loads(function["arguments"])
        if (count := file.count(arguments["old_text"])) != 1:
            return file, f"Error: old_text must occur once, and occurs {count} times."
        return file.replace(arguments["old_text"], arguments["new_text"]), "Edited."
    except (ValueError, LookupError, TypeError):
        return file, "Error: give old_text and new_text."
