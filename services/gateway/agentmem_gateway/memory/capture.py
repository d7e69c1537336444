"""Turning a conversation's messages into episodes, behind the request's back."""

import asyncio
import hashlib
import hmac
import logging
import time
from collections import deque
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field

from agentmem_gateway.caller import Caller
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.memory.client import MemoryClient, actor_of
from agentmem_gateway.memory.redaction import redacted
from agentmem_gateway.messages import Call, text_of, without_thinking
from agentmem_kv import memories
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.internal.v1.memory_store_pb2 import PutMemoriesRequest
from agentmem_kv.references import omission
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, dump_json, encode, shorten

log = logging.getLogger(__name__)

_ROLES = ("user", "assistant", "tool")
_KEPT_CHARS = 100_000
_ARGUMENT_CHARS = 200
_RETRY_S = 1.0
# While the store is down, the oldest give way.
_WAITING_CHARS = 64 << 20


@dataclass(frozen=True)
class _Said:
    message: JsonObject
    node_id: bytes
    call: Call | None = None
    reference: str = ""


@dataclass
class _Batch:
    caller: Caller
    conversation_id: bytes
    said: list[_Said]
    time_ms: int = field(default_factory=lambda: time.time_ns() // 1_000_000)

    @property
    def chars(self) -> int:
        return sum(1000 + len(text_of(each.message)) for each in self.said)


class Capture:
    def __init__(self, settings: Settings, client: MemoryClient) -> None:
        self._client, self._key = client, hmac.digest(settings.internal_token.encode(), b"episodes", "sha256")
        self._waiting: deque[_Batch] = deque()
        self._waiting_chars = 0
        self._flushing = asyncio.Lock()
        self._worker: asyncio.Task[None] | None = None

    def episode_id(self, caller: Caller, message: JsonObject) -> str:
        """Equal for equal messages. Keyed, since a plain hash would give away a short redacted secret."""
        whose = [caller.scope.name, *[caller.owner] * caller.scope.private, message["role"]]
        content = dump_json(whose).encode() + encode(_text(message))
        return hmac.digest(self._key, content, "sha256").hex()[: memories.ID_DIGITS]

    def add_request(self, conversation: Conversation) -> None:
        """Its new messages, and the unanswered ones, which another request may have rendered."""
        sent = conversation.sent
        answered = max((at for at, each in enumerate(sent) if each["role"] == "assistant"), default=-1)
        said = []
        for at in sorted({*conversation.new, *range(answered + 1, len(sent))}):
            result, shown = conversation.results.get(at), conversation.renderings[at].shown
            said.append(
                _Said(
                    sent[at],
                    conversation.ids[at],
                    result.call if result else None,
                    shown[0].reference if result and shown else "",
                )
            )
        self._add(_Batch(conversation.setup.caller, conversation.id, said))

    def add_reply(self, conversation: Conversation, message: JsonObject, node_id: bytes) -> None:
        self._add(_Batch(conversation.setup.caller, conversation.id, [_Said(message, node_id)]))

    async def flush(self) -> None:
        """Returns once all that was waiting is stored. Raises Unavailable if it cannot be."""
        async with self._flushing:
            for _ in range(len(self._waiting)):
                if not self._waiting:
                    break
                batch = self._waiting[0]
                try:
                    if (request := await asyncio.to_thread(self._request, batch)).memories:
                        await self._client.put(request)
                except Unavailable:
                    raise
                except AgentMemError as error:
                    log.warning("Episodes could not be stored: %s", error)
                if self._waiting and self._waiting[0] is batch:
                    self._waiting_chars -= self._waiting.popleft().chars

    async def close(self) -> None:
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self.flush(), 5.0)
        if self._worker:
            self._worker.cancel()

    def _add(self, batch: _Batch) -> None:
        self._waiting.append(batch)
        self._waiting_chars += batch.chars
        while self._waiting_chars > _WAITING_CHARS and len(self._waiting) > 1:
            self._waiting_chars -= self._waiting.popleft().chars
            log.warning("Episodes were dropped, because too many wait for the store")
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._keep_flushing(), context=Context())

    async def _keep_flushing(self) -> None:
        while self._waiting:
            try:
                await self.flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)

    def _request(self, batch: _Batch) -> PutMemoriesRequest:
        caller, request = batch.caller, PutMemoriesRequest(actor=actor_of(batch.caller), action="captured")
        for said in batch.said:
            if said.message["role"] not in _ROLES or not (text := _episode_text(said)):
                continue
            memory = request.memories.add(
                id=self.episode_id(caller, said.message),
                scope=caller.scope.name,
                text=encode(text),
                session=caller.scope.session or batch.conversation_id[:8].hex(),
                # A millisecond apart, so that a timeline has them in order.
                time_ms=batch.time_ms - len(batch.said) + len(request.memories),
                kind="episode",
                owner=caller.owner,
                visibility=memories.PRIVATE if caller.scope.private else memories.SHARED,
                version=1,
            )
            memory.source.request_id, memory.source.reference = caller.record.id, said.reference
            memory.source.conversation, memory.source.node = batch.conversation_id.hex(), said.node_id.hex()
            if said.call:
                request.digests[memory.id] = hashlib.sha256(encode(text_of(said.message))).hexdigest()
        return request


def _text(message: JsonObject) -> str:
    return (without_thinking(message) if message["role"] == "assistant" else text_of(message)).strip()


def _episode_text(said: _Said) -> str:
    """It is redacted before it is cut, since a cut could part a secret from what marks it."""
    if not (text := redacted(_text(said.message)).strip()):
        return ""
    if len(text) > _KEPT_CHARS:
        half = _KEPT_CHARS // 2
        text = f"{text[:half]}\n{omission(f'{len(text) - _KEPT_CHARS} characters')}\n{text[-half:]}"
    if not said.call:
        return f"{said.message['role']}: {text}"
    # Long arguments may be another original's text, and would outlive its deletion.
    arguments = redacted(said.call.arguments) if len(said.call.arguments) <= _ARGUMENT_CHARS else ""
    return f"tool {shorten(said.call.name, 64)}({arguments}): {text}"
