"""The client's messages after the head, with what each tool result answers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentmem_gateway.messages import Call, calls_of, text_of
from agentmem_kv.internal.v1.retriever_pb2 import Query
from agentmem_kv.text import JsonObject, both_ends, encode

_QUERY_CHARS = 2000
# A tag, a bracket, or a label such as "Observation:".
_MARKED_OPENING = re.compile(r"<[\w:-]+|[\[{]|[A-Z]{4,}\b|\w+(?: \w+)?:")
_ROUTINE_COUNT = 3


@dataclass(frozen=True)
class Result:
    """Where a tool result came from."""

    call: Call
    # The number of the assistant message that made the call, from 1.
    step: int
    question: str
    remarks: str

    def query(self) -> Query:
        # The tool's name is left out: it only adds noise.
        return make_query(self.question, "\n".join(_leaves(self.call.values)), self.remarks)


def make_query(question: str, arguments: str = "", remarks: str = "") -> Query:
    return Query(question=_ends(question), arguments=_ends(arguments), remarks=_ends(remarks))


def find_results(messages: list[JsonObject]) -> dict[int, Result]:
    """Maps the index of each tool result to its origin.

    Ids may be empty or repeat, so a result takes the first unanswered call of its own step that
    has its id, and else simply the first unanswered one.
    """
    results, step, question, remarks, task = {}, 0, "", "", ""
    waiting: list[Call] = []
    for index, message in enumerate(messages):
        if message["role"] == "user":
            if _is_reminder(messages, index):
                question = f"{both_ends(task, _QUERY_CHARS)}\n{text_of(message)}"
            else:
                question = task = text_of(message) or task
        elif message["role"] == "assistant":
            step, remarks, waiting = step + 1, text_of(message), calls_of(message)
        elif message["role"] == "tool":
            call_id = message.get("tool_call_id") or ""
            position = next((at for at, call in enumerate(waiting) if call.id == call_id), 0)
            call = waiting.pop(position) if waiting else Call(call_id, str(message.get("name") or ""), "")
            results[index] = Result(call, step, question, remarks)
    return results


def routine_messages(messages: list[JsonObject]) -> set[int]:
    """The user-role messages that a program seems to have written: reminders, and tool output."""
    openings = {
        at: found[0]
        for at, each in enumerate(messages)
        if each["role"] == "user"
        and (found := _MARKED_OPENING.match(text := text_of(each).strip()))
        and (text[0] != "<" or text[-1] == ">")  # A person's words may follow a program's tags.
    }
    counts = Counter(openings.values())
    return {
        at for at, each in openings.items() if counts[each] >= _ROUTINE_COUNT or _is_reminder(messages, at)
    }


def _is_reminder(messages: list[JsonObject], index: int) -> bool:
    """Text in tags, straight after a tool result."""
    if not index or messages[index - 1]["role"] != "tool":
        return False
    text = text_of(messages[index]).strip()
    return text.startswith("<") and text.endswith(">")


def latest_question(messages: list[JsonObject]) -> str:
    return next((text_of(each) for each in reversed(messages) if each["role"] == "user"), "")


def _ends(text: str) -> bytes:
    return encode(both_ends(text, _QUERY_CHARS))


def _leaves(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None and not isinstance(item, bool):
            yield str(item)
