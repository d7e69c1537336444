"""Repairing an original that is damaged in the store. As a rule, the request still holds its text."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentmem_gateway.assemble.fold.stand_ins import texts_to_store
from agentmem_gateway.assemble.fold.transcript import Transcript
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.known_originals import KnownOriginals
from agentmem_kv.errors import Corrupt
from agentmem_kv.text import encode

T = TypeVar("T")


async def repairing(conversation: Conversation, store: RequestStore, read: Callable[[], Awaitable[T]]) -> T:
    """Runs `read`. If it meets damage, stores the conversation's originals again and runs it once more."""
    try:
        return await read()
    except Corrupt:
        for text in await asyncio.to_thread(_original_texts, conversation):
            await store.put_original(text)
        return await read()


def _original_texts(conversation: Conversation) -> list[str]:
    texts = {conversation.nodes[position].sent.text for position in conversation.origins}
    texts.update(map(Transcript(conversation).text, conversation.fold.segments))
    texts.update(texts_to_store(conversation, conversation.fold.stand_ins))
    known = KnownOriginals(conversation).by_digest
    return [text for text in texts if hashlib.sha256(encode(text)).hexdigest() in known]
