"""Storing a conversation's messages as episodes, in the background."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.history import latest_question
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.episodes import Batch, Episodes, Ids, Said, is_quotation
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.wire.message import Message
from agentmem_kv.errors import AgentMemError, DiskFull, Unavailable

log = logging.getLogger(__name__)

_GREETING_CHARS = 40
_RETRY_S = 1.0
# If more than this is waiting, requests wait for the store. If the store is down, old episodes are dropped.
_WAITING_CHARS = 64 << 20


class Capture:
    def __init__(self, client: MemoryClient, pins: Pins, ids: Ids) -> None:
        self._client, self._pins, self.ids = client, pins, ids
        # Each batch, with the size of the text that it keeps alive.
        self._waiting: deque[tuple[Batch, int]] = deque()
        self._waiting_chars, self._store_is_down = 0, False
        self._flushing = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None

    async def add_request(self, caller: Caller, conversation: Conversation) -> None:
        """Takes the new messages, and also the unanswered ones, which another request may have rendered."""
        if self._waiting_chars > _WAITING_CHARS and not self._store_is_down:
            with suppress(Unavailable):
                await self._flush()
        nodes, answered, said = conversation.nodes, conversation.last_reply, []
        for position in sorted({*conversation.new_positions, *range(answered + 1, len(nodes))}):
            node, origin = nodes[position], conversation.origins.get(position)
            reference = node.rendering.shown[0].reference if origin and node.rendering.shown else ""
            is_open_question = position > answered and node.sent.role == "user"
            said.append(
                Said(node.sent, node.id, origin.call if origin else None, reference, is_open_question)
            )
        self._add(caller, conversation, said, ())

    def add_reply(
        self,
        caller: Caller,
        conversation: Conversation,
        message: Message,
        node_id: bytes,
        hidden: Sequence[Message],
    ) -> None:
        self._add(caller, conversation, [Said(message, node_id)], hidden)

    async def flush_for(self, tenant: str) -> None:
        if any(batch.caller.tenant == tenant for batch, _ in self._waiting):
            await self._flush()

    async def flush_if_room(self, tenant: str) -> None:
        """Before a read. A full disk must not hide the memories that are stored."""
        with suppress(DiskFull):
            await self.flush_for(tenant)

    def drop(self, tenant: str) -> None:
        log.warning("Episodes that waited for room on the disk were dropped, so that a deletion is whole")
        self._waiting = deque(entry for entry in self._waiting if entry[0].caller.tenant != tenant)
        self._waiting_chars = sum(chars for _, chars in self._waiting)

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
        met = await self._client.in_trail(batch.caller.tenant, await asyncio.to_thread(episodes.first_lookup))
        if met:
            met |= await self._client.in_trail(
                batch.caller.tenant, await asyncio.to_thread(episodes.second_lookup, met)
            )
        if (request := await asyncio.to_thread(episodes.request, met)).memories:
            await self._client.put(request)

    async def close(self) -> None:
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self._flush(), 5.0)
        if self._worker:
            self._worker.cancel()

    def _add(
        self, caller: Caller, conversation: Conversation, said: list[Said], hidden: Sequence[Message]
    ) -> None:
        history = conversation.request.messages
        recalled = (
            message
            for node in conversation.nodes
            if node.rendering.memories
            for message in node.rendering.messages
        )
        results = (
            message.text for message in (*conversation.sent, *recalled, *hidden) if message.role == "tool"
        )
        batch = Batch(
            caller,
            conversation.id,
            caller.scope.session or _session(conversation),
            time.time_ns() // 1_000_000,
            said,
            history,
            latest_question(conversation.sent),
            [*filter(is_quotation, results), self._pins.text_for(caller)],
        )
        self._waiting.append((batch, chars := sum(200 + len(message.text) for message in history)))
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
    asked = [node for node in conversation.nodes if node.sent.role == "user"][:2]
    greets = len(asked) == 2 and len(asked[0].sent.text) < _GREETING_CHARS
    return (asked[1].id if greets else conversation.id)[:8].hex()
