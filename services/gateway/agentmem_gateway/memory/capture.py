"""Storing a conversation's messages as episodes. A reply ends once they are stored."""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field

from agentmem_gateway.conversation import known_clients
from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.history import latest_question, routine_messages, users_part
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.episodes import Batch, Episodes, Ids, Said, has_failed
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_gateway.wire.message import Message
from agentmem_kv import times
from agentmem_kv.echoes import MARK, is_quotation
from agentmem_kv.errors import AgentMemError, DiskFull, Unavailable
from agentmem_kv.lru import Lru
from agentmem_kv.memories import PRIVATE_TAG, SHARED

log = logging.getLogger(__name__)

_GREETING_CHARS = 40
_RETRY_S = 1.0
# A reply waits no longer for its episodes. They then follow in the background.
_REPLY_WAIT_S = 2.0
# If more than this is waiting, requests wait for the store. If the store is down, old episodes are dropped.
_WAITING_CHARS = 64 << 20
_PARALLEL_LANES = 8
_INJECTED_CHARS = 16 << 20


@dataclass
class _Lane:
    """One conversation's batches, in order, each with the size of the text that it keeps alive."""

    waiting: deque[tuple[Batch, int]] = field(default_factory=deque)
    flushing: asyncio.Lock = field(default_factory=asyncio.Lock)
    worker: asyncio.Task[None] | None = None


class Capture:
    def __init__(self, client: MemoryClient, pins: Pins, ids: Ids) -> None:
        self._client, self._pins, self.ids = client, pins, ids
        # By tenant and conversation, the oldest first.
        self._lanes: dict[tuple[str, bytes], _Lane] = {}
        self._waiting_chars, self._store_is_down = 0, False
        # By tenant, owner and session: the memories that the gateway has put into its prompts, as text.
        self.injected: Lru[tuple[str, str, str], list[str]] = Lru(_INJECTED_CHARS)
        self._slots = asyncio.Semaphore(_PARALLEL_LANES)

    async def add_request(self, caller: Caller, conversation: Conversation) -> None:
        """Takes the new messages, and also the unanswered ones, which another request may have rendered."""
        if self._waiting_chars > _WAITING_CHARS and not self._store_is_down:
            with suppress(Unavailable):
                await self.flush_for(caller.tenant)
        nodes, answered, said = conversation.nodes, conversation.last_reply, []
        routine = routine_messages(conversation.sent)
        is_subagent = known_clients.is_subagent(caller.engine_headers)
        for position in sorted({*conversation.new_positions, *range(answered + 1, len(nodes))}):
            node, origin = nodes[position], conversation.origins.get(position)
            reference = node.rendering.shown[0].reference if origin and node.rendering.shown else ""
            message = node.sent
            if is_subagent and message.role == "user":  # What a subagent is asked are a model's words.
                message = CHAT.make_text("assistant", users_part(message))
            call, is_interim = origin.call if origin else None, is_subagent or position in routine
            said.append(Said(message, node.id, call, reference, position > answered, is_interim=is_interim))
        self._add(caller, conversation, said, ())

    async def add_reply(
        self,
        caller: Caller,
        conversation: Conversation,
        message: Message,
        node_id: bytes,
        hidden: Sequence[Message],
    ) -> None:
        is_interim = bool(message.calls) or known_clients.is_subagent(caller.engine_headers)
        changed = [] if is_interim or caller.scope.visibility != SHARED else _changed_files(conversation)
        said = Said(message, node_id, is_latest=True, is_interim=is_interim, changed_files=changed)
        worker = self._add(caller, conversation, [said], hidden)
        if not self._store_is_down:
            await asyncio.wait([worker], timeout=_REPLY_WAIT_S)

    async def flush_for(self, tenant: str) -> None:
        for lane in [lane for key, lane in self._lanes.items() if key[0] == tenant]:
            await self._flush(lane)

    async def flush_if_room(self, tenant: str) -> None:
        """Before a read. A full disk must not hide the memories that are stored."""
        with suppress(DiskFull):
            await self.flush_for(tenant)

    def drop(self, tenant: str) -> None:
        log.warning("Episodes that waited for room on the disk were dropped, so that a deletion is whole")
        for lane in (lane for key, lane in self._lanes.items() if key[0] == tenant):
            while lane.waiting:
                self._waiting_chars -= lane.waiting.popleft()[1]

    async def _flush(self, lane: _Lane) -> None:
        """Returns once all that was waiting is stored. Raises Unavailable if it cannot be."""
        async with lane.flushing, self._slots:
            for _ in range(len(lane.waiting)):
                if not lane.waiting:
                    break
                batch, _ = lane.waiting[0]
                try:
                    await self.store(batch)
                    self._store_is_down = False
                except Unavailable:
                    self._store_is_down = True
                    raise
                except AgentMemError as error:
                    log.warning("Episodes could not be stored: %s", error)
                if lane.waiting and lane.waiting[0][0] is batch:
                    self._waiting_chars -= lane.waiting.popleft()[1]

    async def store(self, batch: Batch) -> tuple[int, list[str]]:
        """Returns how many of its episodes were new, and the ids of all."""
        episodes = Episodes(self.ids, batch)
        met = await self._client.in_trail(batch.caller.tenant, await asyncio.to_thread(episodes.first_lookup))
        if met:
            met |= await self._client.in_trail(
                batch.caller.tenant, await asyncio.to_thread(episodes.second_lookup, met)
            )
        request = await asyncio.to_thread(episodes.request, met)
        written = (await self._client.put(request)).written if request.memories or request.now_shared else 0
        return written, [memory.id for memory in request.memories if memory.text]

    async def close(self) -> None:
        if workers := [lane.worker for lane in self._lanes.values() if lane.worker]:
            await asyncio.wait(workers, timeout=5.0)
        for worker in workers:
            worker.cancel()

    def _add(
        self, caller: Caller, conversation: Conversation, said: list[Said], hidden: Sequence[Message]
    ) -> asyncio.Task[None]:
        """Returns the task that ends when the conversation's episodes are stored."""
        # The gateway marks what it shows of a private asset, so that no reply shares that either.
        added = (
            message
            for node in conversation.nodes
            for message in node.rendering.messages[: node.rendering.own_index]
        )
        private = [
            message
            for message in (*conversation.head.messages, *added, *hidden)
            if PRIVATE_TAG in message.text
        ]
        history = [
            *conversation.request.messages,
            *(message for message in private if message.role != "assistant"),
        ]
        recalled = (
            message
            for node in conversation.nodes
            if node.rendering.memories
            for message in node.rendering.messages
        )
        results = (
            message.text for message in (*conversation.sent, *recalled, *hidden) if message.role == "tool"
        )
        told = (message.text for message in conversation.sent if message.role not in ("assistant", "tool"))
        hooked = (
            text[text.index(MARK) :].partition("</system-reminder>")[0] for text in told if MARK in text
        )
        batch = Batch(
            caller,
            conversation.id,
            session_of(caller, conversation),
            times.now_ms(),
            said,
            history,
            latest_question(conversation.sent),
            [*filter(is_quotation, results), *hooked, self._pins.text_for(caller)],
            conversation.request.tools,
        )
        lane = self._lanes.setdefault(key := (caller.tenant, conversation.id), _Lane())
        chars = sum(200 + len(message.text) for message in history)
        for oldest in self._lanes.values() if self._store_is_down else ():
            while oldest.waiting and self._waiting_chars + chars > _WAITING_CHARS:
                self._waiting_chars -= oldest.waiting.popleft()[1]
                log.warning("Episodes were dropped, because too many wait for the store")
        lane.waiting.append((batch, chars))
        self._waiting_chars += chars
        if not lane.worker or lane.worker.done():
            lane.worker = asyncio.create_task(self._keep_flushing(key, lane), context=Context())
        return lane.worker

    async def _keep_flushing(self, key: tuple[str, bytes], lane: _Lane) -> None:
        while lane.waiting:
            try:
                await self._flush(lane)
            except Unavailable:
                await asyncio.sleep(_RETRY_S)
        del self._lanes[key]


def _changed_files(conversation: Conversation) -> list[str]:
    """Of this turn alone. The one before may have been private, and have ended without an answer."""
    sent = conversation.sent
    answers = (at for at, one in enumerate(sent) if one.role == "assistant" and not one.calls)
    prompts = (at for at, one in enumerate(sent) if one.role == "user" and users_part(one))
    start = max((*answers, *prompts), default=0)
    done = (at for at in conversation.origins if at > start and not has_failed(sent[at].text))
    return [path for at in done for path in conversation.purpose(at).edits]


def session_of(caller: Caller, conversation: Conversation) -> str:
    """Many conversations open with the same greeting. Those are told apart by the user's next message."""
    if caller.scope.session:
        return caller.scope.session
    asked = [node for node in conversation.nodes if node.sent.role == "user"][:2]
    greets = len(asked) == 2 and len(asked[0].sent.text) < _GREETING_CHARS
    return (asked[1].id if greets else conversation.id)[:8].hex()
