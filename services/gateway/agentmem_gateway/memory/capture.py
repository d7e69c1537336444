"""Storing a conversation's messages as episodes, behind the request's back."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context

from agentmem_gateway.caller import Caller
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.history import latest_question
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.episodes import Batch, Episodes, Ids, Said, is_quotation
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.messages import text_of
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject

log = logging.getLogger(__name__)

_GREETING_CHARS = 40
_RETRY_S = 1.0
# Past this, requests wait for the store. While that is down, the oldest episodes give way instead.
_WAITING_CHARS = 64 << 20


class Capture:
    def __init__(self, settings: Settings, client: MemoryClient, pins: Pins) -> None:
        self._client, self._pins, self.ids = client, pins, Ids(settings.internal_token)
        # Each with the size of the text that it keeps alive.
        self._waiting: deque[tuple[Batch, int]] = deque()
        self._waiting_chars, self._store_is_down = 0, False
        self._flushing = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None

    async def add_request(self, conversation: Conversation) -> None:
        """Its new messages, and the unanswered ones, which another request may have rendered."""
        if self._waiting_chars > _WAITING_CHARS and not self._store_is_down:
            with suppress(Unavailable):
                await self._flush()
        sent, answered = conversation.sent, conversation.last_reply
        said = []
        for at in sorted({*conversation.new, *range(answered + 1, len(sent))}):
            result, shown = conversation.results.get(at), conversation.renderings[at].shown
            call, reference = (result.call, shown[0].reference if shown else "") if result else (None, "")
            is_open = at > answered and sent[at]["role"] == "user"
            said.append(Said(sent[at], conversation.ids[at], call, reference, is_open))
        self._add(conversation, said, ())

    def add_reply(
        self, conversation: Conversation, message: JsonObject, node_id: bytes, hidden: Sequence[JsonObject]
    ) -> None:
        self._add(conversation, [Said(message, node_id)], hidden)

    async def flush_for(self, caller: Caller) -> None:
        if any(each.caller.tenant == caller.tenant for each, _ in self._waiting):
            await self._flush()

    async def _flush(self) -> None:
        """Returns once all that was waiting is stored. Raises Unavailable if it cannot be."""
        async with self._flushing:
            for _ in range(len(self._waiting)):
                if not self._waiting:
                    break
                batch, _ = self._waiting[0]
                try:
                    await self._store(batch)
                    self._store_is_down = False
                except Unavailable:
                    self._store_is_down = True
                    raise
                except AgentMemError as error:
                    log.warning("Episodes could not be stored: %s", error)
                if self._waiting and self._waiting[0][0] is batch:
                    self._waiting_chars -= self._waiting.popleft()[1]

    async def _store(self, batch: Batch) -> None:
        episodes = Episodes(self.ids, batch)
        met = await self._client.in_trail(batch.caller, await asyncio.to_thread(episodes.first_lookup))
        if met:
            met |= await self._client.in_trail(
                batch.caller, await asyncio.to_thread(episodes.second_lookup, met)
            )
        if (request := await asyncio.to_thread(episodes.request, met)).memories:
            await self._client.put(request)

    async def close(self) -> None:
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self._flush(), 5.0)
        if self._worker:
            self._worker.cancel()

    def _add(self, conversation: Conversation, said: list[Said], hidden: Sequence[JsonObject]) -> None:
        caller, history = conversation.setup.caller, conversation.setup.request.messages
        recalled = (one for each in conversation.renderings if each.memories for one in each.messages)
        results = (
            text_of(each) for each in (*conversation.sent, *recalled, *hidden) if each["role"] == "tool"
        )
        batch = Batch(
            caller,
            conversation.id,
            _session(conversation),
            time.time_ns() // 1_000_000,
            said,
            history,
            latest_question(conversation.sent),
            [*filter(is_quotation, results), self._pins.text_for(caller)],
        )
        self._waiting.append((batch, chars := sum(200 + len(text_of(each)) for each in history)))
        self._waiting_chars += chars
        while self._store_is_down and self._waiting_chars > _WAITING_CHARS and len(self._waiting) > 1:
            self._waiting_chars -= self._waiting.popleft()[1]
            log.warning("Episodes were dropped, because too many wait for the store")
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._keep_flushing(), context=Context())

    async def _keep_flushing(self) -> None:
        while self._waiting:
            try:
                await self._flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)


def _session(conversation: Conversation) -> str:
    """Many conversations open with the same greeting. Those are told apart by the user's next message."""
    asked = [at for at, each in enumerate(conversation.sent) if each["role"] == "user"][:2]
    greets = len(asked) == 2 and len(text_of(conversation.sent[asked[0]])) < _GREETING_CHARS
    return (
        conversation.setup.caller.scope.session
        or (conversation.ids[asked[1]] if greets else conversation.id)[:8].hex()
    )
