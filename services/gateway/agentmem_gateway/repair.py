"""Repairing a damaged original from the request, which as a rule still holds its text."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentmem_gateway.conversation import Conversation
from agentmem_gateway.messages import text_of
from agentmem_gateway.segments import Transcript
from agentmem_gateway.shown import Shown
from agentmem_gateway.shrinking import shrink
from agentmem_gateway.store import Store
from agentmem_kv.errors import Corrupt
from agentmem_kv.text import encode

T = TypeVar("T")


async def repairing(conversation: Conversation, store: Store, read: Callable[[], Awaitable[T]]) -> T:
    """If the read meets damage, all of the conversation's originals are stored again, and it is repeated."""
    try:
        return await read()
    except Corrupt:
        for text in await asyncio.to_thread(_originals, conversation):
            await store.put_original(conversation.setup.caller, text)
        return await read()


def _originals(conversation: Conversation) -> list[str]:
    texts = {text_of(conversation.sent[at]) for at in conversation.results}
    texts.update(map(Transcript(conversation).text, conversation.fold.segments))

    def noted(text: str) -> Shown:
        texts.add(text)
        return Shown("", "")

    for at in conversation.fold.stand_ins:
        shrink(conversation, at, noted)
    known = conversation.prompt().shown
    return [each for each in texts if hashlib.sha256(encode(each)).hexdigest() in known]
