"""A few words by which a person recognises a message or a conversation."""

import re

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.wire.message import Call
from agentmem_kv.text import shorten

_LABEL_CHARS = 120
# Agents put reminders and context before the user's words, in tags or as messages of their own.
_TAGGED = re.compile(r"\s*<([\w:-]+)[^<>]*>")
_OPENING_MESSAGES = 5


def label_of(conversation: Conversation, position: int) -> str:
    message = conversation.sent[position]
    if origin := conversation.origins.get(position):
        return _short(f"Result of {_called(origin.call)}")
    if message.calls:
        return _short(f"Call of {_called(message.calls[0])}")
    return _short(f"{message.role.capitalize()}: {_own_words(message.text) or message.text[:1000]}")


def task_of(conversation: Conversation) -> str:
    said = (_own_words(sent.text) for sent in conversation.sent[:_OPENING_MESSAGES] if sent.role == "user")
    return _short(next(filter(None, said), ""))


def _own_words(text: str) -> str:
    start = 0
    while (tag := _TAGGED.match(text, start)) and (end := text.find(f"</{tag[1]}>", start)) >= 0:
        start = end + len(tag[1]) + 3
    return text[start : start + 1000].strip()


def _called(call: Call) -> str:
    return f"{call.name} {call.arguments[:1000]}"


def _short(text: str) -> str:
    return shorten(" ".join(text.split()), _LABEL_CHARS)
