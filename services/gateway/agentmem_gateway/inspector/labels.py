"""A few words by which a person recognises a message or a conversation."""

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.wire.message import Call
from agentmem_kv.speakers import users_words
from agentmem_kv.text import shorten

_LABEL_CHARS = 120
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
    return users_words(text)[:1000].strip()


def _called(call: Call) -> str:
    return f"{call.name} {call.arguments[:1000]}"


def _short(text: str) -> str:
    return shorten(" ".join(text.split()), _LABEL_CHARS)
