"""How memory joins a request: pins in the head, memories after a question or on recall, and capture.

Memories are shown in hidden rounds, so they are saved with the reply and not with the question. That
is why a new conversation that opens with the same words searches afresh.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from agentmem_gateway.clients import store as store_client
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.head import HeadAdditions
from agentmem_gateway.conversation.history import latest_question, make_query, open_question
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_gateway.memory import reminders
from agentmem_gateway.memory.capture import Capture
from agentmem_gateway.memory.client import MemoryClient
from agentmem_gateway.memory.pins import Pins
from agentmem_gateway.reply.delivery import Delivery
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.window import Answer, Offer, Window
from agentmem_gateway.wire.message import Call, Message
from agentmem_kv import memories
from agentmem_kv.errors import Corrupt, DiskFull, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest
from agentmem_kv.references import SCHEME
from agentmem_kv.settings import Settings
from agentmem_kv.text import decode
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest

PART = "memory"
# What the model gives the recall tool in place of a reference.
_REF = "memory"
_RECALL_HINT = f'To search earlier conversations, give the ref "{_REF}" and a query.'
_HITS = 12
# The episodes of this many latest messages are not shown, because the prompt has those messages.
_OWN_MESSAGES = 400
# Room for the recall call with its template, and for a reply.
_CALL_TOKENS = 100
_REPLY_TOKENS = 300
_SMALLEST_TOKENS = 80
_SCOPE_TOKENS = 250
# Memories that the model did not ask for take at most this share of the prompt's limit.
_LIMIT_SHARE = 0.25
# A request waits this long for such memories. A large scope that is not indexed yet takes longer.
_UNASKED_S = 5.0
_KEPT_QUOTATIONS = 30


class MemoryExtension(Extension):
    def __init__(self, settings: Settings, client: MemoryClient, pins: Pins, capture: Capture) -> None:
        self._settings, self._client, self._pins, self._capture = settings, client, pins, capture

    def add_to_head(self, caller: Caller, additions: HeadAdditions) -> HeadAdditions:
        return additions.plus(self._pins.text_for(caller), _RECALL_HINT if caller.scope.searched else "")

    async def offer(self, caller: Caller, window: Window, degraded: Degraded) -> Offer | None:
        if not (caller.scope.inject or caller.scope.also) or caller.is_aside:
            return None
        question, budget_tokens = open_question(window.conversation.sent), self._settings.memory_budget
        if caller.scope.budget_tokens is not None:
            budget_tokens = min(budget_tokens, caller.scope.budget_tokens)
        if limit_tokens := window.limits.fold_tokens:
            budget_tokens = min(budget_tokens, int(limit_tokens * _LIMIT_SHARE))
        answer = await self._quote(
            caller, window, question, budget_tokens - _CALL_TOKENS, degraded, unasked=True
        )
        return Offer(_REF, question, answer) if answer and answer.text else None

    async def on_request(self, caller: Caller, window: Window) -> None:
        if caller.scope.name and not caller.is_aside:
            await self._capture.add_request(caller, window.conversation)

    async def answer_recall(
        self,
        caller: Caller,
        window: Window,
        arguments: RecallArguments,
        budget_tokens: int,
        degraded: Degraded,
    ) -> Answer | None:
        names_memory = arguments.ref.removeprefix(SCHEME) in (_REF, "memories")
        can_mean_original = window.known.by_digest or arguments.names_digest
        if not caller.scope.searched or (can_mean_original and not names_memory):
            return None
        question = " ".join(arguments.selectors.values()) or latest_question(window.conversation.sent)
        answer = await self._quote(caller, window, question, budget_tokens, degraded, unasked=False)
        if answer is None:
            return Answer("Error: memories are unavailable right now. Go on with what is shown.")
        return answer if answer.text else Answer("No further memory matches.")

    async def hold_call(
        self, caller: Caller, window: Window, call: Call, budget_tokens: int, degraded: Degraded
    ) -> Answer | None:
        if caller.is_aside or not (ids := reminders.matching(self._pins.reminders_for(caller), caller, call)):
            return None
        shown = [*window.prompt.messages, *window.hidden]
        reminded = "".join(message.text for message in shown if message.text.startswith(reminders.HEADING))
        if not (ids := [memory_id for memory_id in ids if f"id {memory_id}" not in reminded]):
            return None
        answer = await self._quote(caller, window, call.name, budget_tokens, degraded, unasked=True, ids=ids)
        return replace(answer, text=f"{reminders.HEADING}\n{answer.text}") if answer and answer.text else None

    async def on_reply(
        self, caller: Caller, conversation: Conversation, delivery: Delivery, hidden: Sequence[Message]
    ) -> None:
        if caller.scope.name and not caller.is_aside:
            await self._capture.add_reply(
                caller, conversation, delivery.choice.message, delivery.node.id, hidden
            )

    async def before_erasure(self, tenant: str) -> None:
        try:
            await self._capture.flush_for(tenant)
        except DiskFull:
            self._capture.drop(tenant)

    async def refresh(self) -> None:
        await self._pins.refresh()

    async def close(self) -> None:
        await self._capture.close()
        self._client.close()

    async def _quote(
        self,
        caller: Caller,
        window: Window,
        question: str,
        budget_tokens: int,
        degraded: Degraded,
        *,
        unasked: bool,
        ids: Sequence[str] = (),
    ) -> Answer | None:
        """The memories that match, or those with these ids, for the model. None if a part is down."""
        if window_tokens := window.limits.window_tokens:
            budget_tokens = min(
                budget_tokens, window_tokens - window.used_tokens - _CALL_TOKENS - _REPLY_TOKENS
            )
        if budget_tokens < _SMALLEST_TOKENS or not question.strip():
            return Answer("")
        search = SearchMemoriesRequest(
            query=make_query(question).question,
            limit=_HITS,
            recency=self._settings.memory_recency,
        )
        request = FindMemoriesRequest(
            actor=caller.actor,
            search=search,
            style=window.conversation.style(budget_tokens),
            unasked=unasked,
            ids=ids,
        )
        if not ids:
            request.without_ids.extend(await asyncio.to_thread(self._ids_in_prompt, caller, window))
            request.without_ids.extend(self._pins.ids_for(caller))
        scopes, texts, quoted = caller.scope.searched, list[str](), list[str]()
        if ids or (unasked and not caller.scope.inject):
            scopes = [caller.scope.name] if ids else [*caller.scope.also]
        try:
            if store_client.PART in degraded:  # This request has already waited for the store in vain.
                raise Unavailable("The store is unavailable")
            async with asyncio.timeout(
                _UNASKED_S if unasked and self._settings.profile != "thorough" else None
            ):
                await self._capture.flush_if_room(caller.tenant)
                for left, scope in zip(range(len(scopes), 0, -1), scopes, strict=True):
                    # What one scope leaves of its share goes to the next.
                    share = min(budget_tokens, max(budget_tokens // left, _SCOPE_TOKENS))
                    if share >= _SMALLEST_TOKENS:
                        request.search.scope, request.style.budget_tokens = scope, share
                        found = await self._client.find(request)
                        degraded.update(found.degraded)
                        texts.append(decode(found.text))
                        quoted += found.quoted
                        budget_tokens -= window.conversation.counter.count(texts[-1]) if left > 1 else 0
        except (Unavailable, Corrupt, TimeoutError):
            degraded.add(PART)
            return None
        if quoted and caller.scope.session:  # The session's hooks need to know.
            key = caller.tenant, caller.owner, caller.scope.session
            shown = [*(self._capture.injected.get(key) or ()), *texts][-_KEPT_QUOTATIONS:]
            self._capture.injected.put(key, shown, sum(map(len, shown)))
        return Answer("\n".join(filter(None, texts)), memories=quoted)

    def _ids_in_prompt(self, caller: Caller, window: Window) -> list[str]:
        """The memories that the model can see already. What a fold has taken out may be shown again."""
        conversation, fold = window.conversation, window.conversation.fold
        nodes, origins = conversation.nodes, conversation.origins
        whole = [position for position in range(fold.cut, len(nodes)) if position not in fold.stand_ins]
        quoted = [
            *window.memories,
            *(revision for position in whole for revision in nodes[position].rendering.memories),
        ]
        episodes = [
            self._capture.ids.episode(
                caller,
                nodes[position].sent,
                origins[position].call if position in origins else None,
                private=private,
            )
            for position in whole[-_OWN_MESSAGES:]
            for private in (False, True)
        ]
        hooked = (memory_id for at in whole for memory_id in memories.quoted_ids(nodes[at].sent.text))
        return [*episodes, *hooked, *map(memories.id_of, quoted)]
