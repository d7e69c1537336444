"""Turning a conversation's messages into episodes, behind the request's back."""

import asyncio
import hashlib
import hmac
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field

from agentmem_gateway.caller import Caller
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.history import latest_question
from agentmem_gateway.memory.client import MemoryClient, actor_of
from agentmem_gateway.memory.echoes import without_echoes
from agentmem_gateway.memory.redaction import redacted, without_spans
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
# A secret that a cut parts from its label lies within this of the cut.
_MARGIN_CHARS = 5000
_GREETING_CHARS = 40
_RETRY_S = 1.0
# While the store is down, the oldest give way.
_WAITING_CHARS = 64 << 20


@dataclass(frozen=True)
class _Said:
    message: JsonObject
    node_id: bytes
    call: Call | None = None
    reference: str = ""
    # For a reply: the question, and the texts that showed memories.
    question: str = ""
    shown: Sequence[str] = ()
    is_open_question: bool = False


@dataclass
class _Batch:
    caller: Caller
    conversation_id: bytes
    session: str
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

    def episode_id(self, caller: Caller, message: JsonObject, call: Call | None) -> str:
        """Equal for equal messages. Keyed, since a plain hash would give away a short redacted secret."""
        whose = [
            caller.scope.name,
            *[caller.owner] * caller.scope.private,
            message["role"],
            call and call.signature,
        ]
        content = dump_json(whose).encode() + encode(_text(message))
        return hmac.digest(self._key, content, "sha256").hex()[: memories.ID_DIGITS]

    def add_request(self, conversation: Conversation) -> None:
        """Its new messages, and the unanswered ones, which another request may have rendered."""
        sent, answered = conversation.sent, conversation.last_reply
        said = []
        for at in sorted({*conversation.new, *range(answered + 1, len(sent))}):
            result, shown = conversation.results.get(at), conversation.renderings[at].shown
            call, reference = (result.call, shown[0].reference if shown else "") if result else (None, "")
            is_open = at > answered and sent[at]["role"] == "user"
            said.append(_Said(sent[at], conversation.ids[at], call, reference, is_open_question=is_open))
        self._add(conversation, said)

    def add_reply(
        self, conversation: Conversation, message: JsonObject, node_id: bytes, shown: Sequence[str]
    ) -> None:
        self._add(
            conversation, [_Said(message, node_id, question=latest_question(conversation.sent), shown=shown)]
        )

    async def flush_for(self, caller: Caller) -> None:
        if any(each.caller.tenant == caller.tenant for each in self._waiting):
            await self._flush()

    async def _flush(self) -> None:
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
            await asyncio.wait_for(self._flush(), 5.0)
        if self._worker:
            self._worker.cancel()

    def _add(self, conversation: Conversation, said: list[_Said]) -> None:
        self._waiting.append(
            batch := _Batch(conversation.setup.caller, conversation.id, _session(conversation), said)
        )
        self._waiting_chars += batch.chars
        while self._waiting_chars > _WAITING_CHARS and len(self._waiting) > 1:
            self._waiting_chars -= self._waiting.popleft().chars
            log.warning("Episodes were dropped, because too many wait for the store")
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._keep_flushing(), context=Context())

    async def _keep_flushing(self) -> None:
        while self._waiting:
            try:
                await self._flush()
            except Unavailable:
                await asyncio.sleep(_RETRY_S)

    def _request(self, batch: _Batch) -> PutMemoriesRequest:
        caller, request = batch.caller, PutMemoriesRequest(actor=actor_of(batch.caller), action="captured")
        for said in batch.said:
            if said.message["role"] not in _ROLES or ((text := _episode_text(said)) is None):
                continue
            memory = request.memories.add(
                id=self.episode_id(caller, said.message, said.call),
                scope=caller.scope.name,
                text=encode(text),
                session=batch.session,
                # A millisecond apart, so that a timeline has them in order.
                time_ms=batch.time_ms - len(batch.said) + len(request.memories),
                kind="episode",
                owner=caller.owner,
                visibility=memories.PRIVATE if caller.scope.private else memories.SHARED,
                version=1,
            )
            memory.source.request_id, memory.source.reference = caller.record.id, said.reference
            memory.source.conversation, memory.source.node = batch.conversation_id.hex(), said.node_id.hex()
            if said.is_open_question:
                request.said_now.append(memory.id)
            if said.call:
                request.digests[memory.id] = hashlib.sha256(encode(text_of(said.message))).hexdigest()
        return request


def _text(message: JsonObject) -> str:
    return (without_thinking(message) if message["role"] == "assistant" else text_of(message)).strip()


def _session(conversation: Conversation) -> str:
    """Many conversations open with the same greeting. Those are told apart by the user's next message."""
    asked = [at for at, each in enumerate(conversation.sent) if each["role"] == "user"][:2]
    greets = len(asked) == 2 and len(text_of(conversation.sent[asked[0]])) < _GREETING_CHARS
    return (
        conversation.setup.caller.scope.session
        or (conversation.ids[asked[1]] if greets else conversation.id)[:8].hex()
    )


def _episode_text(said: _Said) -> str | None:
    """None if there is nothing to remember. Empty for a reply that must not be remembered later either."""
    text = without_spans(_text(said.message), to_the_end=not said.call).strip()
    if not text or (said.call and memories.MARK in text[:200]):
        return None
    if len(text) > _KEPT_CHARS + 2 * _MARGIN_CHARS:
        half, wider = _KEPT_CHARS // 2, _KEPT_CHARS // 2 + _MARGIN_CHARS
        gap = omission(f"about {len(text) - _KEPT_CHARS} characters")
        text = f"{redacted(text[:wider])[:half]}\n{gap}\n{redacted(text[-wider:])[_MARGIN_CHARS:]}"
    else:
        text = redacted(text)
    if not (text := without_echoes(text, said.question, said.shown).strip()):
        return ""
    if not said.call:
        return f"{said.message['role']}: {text}"
    # Long arguments may be another original's text, and would outlive its deletion.
    arguments = redacted(said.call.arguments) if len(said.call.arguments) <= _ARGUMENT_CHARS else ""
    return f"tool {shorten(said.call.name, 64)}({arguments}): {text}"
