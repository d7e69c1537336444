"""Reading the client's history: which call each tool result answers, and what the user had asked."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from agentmem_gateway.wire.message import Call, Message
from agentmem_kv.internal.v1.retriever_pb2 import Query
from agentmem_kv.speakers import users_words
from agentmem_kv.text import both_ends, encode

_QUERY_CHARS = 2000
# A tag, a bracket, or a label such as "Observation:".
_MARKED_OPENING = re.compile(r"<[\w:-]+|[\[{]|[A-Z]{4,}\b|\w+(?: \w+)?:")
# A program has probably written the user messages if this many of them open with the same mark.
_ROUTINE_COUNT = 3


@dataclass(frozen=True)
class Origin:
    """Where a tool result came from."""

    call: Call
    # The number of the assistant message that made the call, from 1.
    step: int
    # The user's latest question, and what the assistant said as it made the call.
    question: str
    remarks: str
    # The position of the message that made the call. A result without a call has its own position here.
    called_at: int

    def query(self) -> Query:
        # The tool's name is left out, because it only adds noise to the search.
        return make_query(self.question, "\n".join(leaves(self.call.values)), self.remarks)


def make_query(question: str, arguments: str = "", remarks: str = "") -> Query:
    return Query(question=_ends(question), arguments=_ends(arguments), remarks=_ends(remarks))


def users_part(message: Message) -> str:
    """What a person wrote of a user message. A client adds its own text as further parts."""
    texts = [part.text or "" for part in message.parts] if message.parts else [message.text]
    return "\n".join(filter(None, map(users_words, texts)))


def find_origins(messages: Sequence[Message]) -> dict[int, Origin]:
    """The origin of each tool result, by the result's position.

    Call ids may be empty or repeated. So a result answers the first unanswered call of its step that
    has the same id or, if there is none, simply the first unanswered call.
    """
    origins, step, question, remarks, task = {}, 0, "", "", ""
    waiting, called_at = list[Call](), 0
    for position, message in enumerate(messages):
        if message.role == "user":
            if (words := users_part(message)) and _is_reminder(messages, position):
                question = f"{both_ends(task, _QUERY_CHARS)}\n{words}"
            else:
                question = task = words or task
        elif message.role == "assistant":
            step, remarks, waiting, called_at = step + 1, message.text, list(message.calls), position
        elif message.role == "tool":
            answered = next((index for index, call in enumerate(waiting) if call.id == message.call_id), 0)
            called_at = called_at if waiting else position
            call = waiting.pop(answered) if waiting else Call(message.call_id, message.name, "")
            origins[position] = Origin(call, step, question, remarks, called_at)
    return origins


def routine_messages(messages: Sequence[Message]) -> set[int]:
    """The positions of user messages that a program seems to have written: reminders and tool output."""
    openings, wordless = {}, set()
    for position, message in enumerate(messages):
        if message.role != "user":
            continue
        text = users_part(message).strip()
        if not text and not message.media:
            wordless.add(position)
        # A message that opens with a tag but does not end with one has a person's words after the tags.
        elif (found := _MARKED_OPENING.match(text)) and (text[0] != "<" or text[-1] == ">"):
            openings[position] = found[0]
    counts = Counter(openings.values())
    return wordless | {
        position
        for position, opening in openings.items()
        if counts[opening] >= _ROUTINE_COUNT or _is_reminder(messages, position)
    }


def _is_reminder(messages: Sequence[Message], position: int) -> bool:
    """Text in tags that comes straight after a tool result is the reminder of a client that is not known."""
    if not position or messages[position - 1].role != "tool":
        return False
    text = users_part(messages[position]).strip()
    return text.startswith("<") and text.endswith(">")


def open_question(messages: Sequence[Message]) -> str:
    """All that the user has said since the last reply or result. A system message may follow it."""
    unanswered = [*takewhile(lambda message: message.role not in ("assistant", "tool"), reversed(messages))]
    return "\n".join(_said(reversed(unanswered)))


def latest_question(messages: Sequence[Message]) -> str:
    return next(_said(reversed(messages)), "")


def _said(messages: Iterable[Message]) -> Iterator[str]:
    return filter(None, (users_part(message) for message in messages if message.role == "user"))


def _ends(text: str) -> bytes:
    return encode(both_ends(text, _QUERY_CHARS))


def leaves(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None and not isinstance(item, bool):
            yield str(item)
