"""Memories for a prompt: unasked after a question, or as the answer to a recall call.

Both are hidden rounds, and so are frozen with the reply and not with the question. A new conversation
that opens with the same words therefore searches afresh.
"""

import asyncio
import json
from itertools import takewhile

from agentmem_gateway import chain, recall_tool
from agentmem_gateway.context import Context
from agentmem_gateway.history import make_query
from agentmem_gateway.memory.client import actor_of
from agentmem_gateway.memory.operations import Memories
from agentmem_gateway.messages import Call, made_call_id, text_of, tool_result
from agentmem_kv import memories as names
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import FindMemoriesRequest
from agentmem_kv.settings import Settings
from agentmem_kv.text import JsonObject, decode, shorten
from agentmem_kv.v1.memory_pb2 import SearchMemoriesRequest

PART = "memory"
_HITS = 12
# So many of the latest messages are not shown again as episodes.
_OWN_MESSAGES = 400
# For the recall call and the template, and for a reply.
_CALL_TOKENS = 100
_REPLY_TOKENS = 300
_SMALLEST_TOKENS = 80
# Memories take at most this share of a prompt's limit.
_LIMIT_SHARE = 0.25
# A large scope takes longer to index. That goes on without the request.
_UNASKED_S = 5.0


class Injector:
    def __init__(self, settings: Settings, memories: Memories) -> None:
        self._settings, self._memories = settings, memories

    async def inject(self, context: Context) -> None:
        setup, sent = context.prompt.setup, context.conversation.sent
        if not setup.caller.scope.inject:
            return
        # A system message may follow the question.
        unanswered = list(takewhile(lambda each: each["role"] not in ("assistant", "tool"), reversed(sent)))
        question = "\n".join(text_of(each) for each in reversed(unanswered) if each["role"] == "user")
        budget_tokens = self._settings.memory_budget
        if setup.limit_tokens:
            budget_tokens = min(budget_tokens, int(setup.limit_tokens * _LIMIT_SHARE))
        if not (text := await self._quote(context, question, budget_tokens - _CALL_TOKENS, unasked=True)):
            return
        arguments = json.dumps(
            {"ref": recall_tool.MEMORY_REF, "query": shorten(question, 120)}, ensure_ascii=False
        )
        call_id = made_call_id(chain.derive(context.prompt.tip_id, PART))
        call = Call(call_id, recall_tool.free_name(setup.request.tools), arguments)
        added = [
            {"role": "assistant", "content": None, "tool_calls": [call.as_json()]},
            tool_result(call.id, text),
        ]
        context.hidden += added
        context.injected_tokens = sum(await setup.count_each([added]))
        context.hidden_tokens += context.injected_tokens
        await context.make_room()

    def note_reply(self, context: Context, reply: JsonObject, node_id: bytes) -> None:
        if context.prompt.setup.caller.scope.name:
            self._memories.capture.add_reply(context.conversation, reply, node_id, context.hidden)

    async def recall(self, context: Context, question: str) -> str:
        text = await self._quote(context, question, self._settings.recall_budget, unasked=False)
        if text is None:
            return "Error: memories are unavailable right now. Go on with what is shown."
        return text or "No further memory matches."

    async def _quote(
        self, context: Context, question: str, budget_tokens: int, *, unasked: bool
    ) -> str | None:
        """None if a part is down."""
        conversation, setup, caller = context.conversation, context.prompt.setup, context.prompt.setup.caller
        if window := setup.model.window_tokens:
            budget_tokens = min(budget_tokens, window - context.used_tokens() - _CALL_TOKENS - _REPLY_TOKENS)
        if budget_tokens < _SMALLEST_TOKENS or not question.strip():
            return ""
        fold = conversation.fold
        # What a fold has taken out of the prompt may be shown again.
        whole = [at for at in range(fold.cut, len(conversation.sent)) if at not in fold.stand_ins]
        quoted = [*context.memories, *(each for at in whole for each in conversation.renderings[at].memories)]
        calls = {at: each.call for at, each in conversation.results.items()}
        ids = self._memories.capture.ids
        own = await asyncio.to_thread(
            lambda: [
                ids.episode(caller, conversation.sent[at], calls.get(at), private=private)
                for at in whole[-_OWN_MESSAGES:]
                for private in (False, True)
            ]
        )
        search = SearchMemoriesRequest(
            scope=caller.scope.name,
            query=make_query(question).question,
            limit=_HITS,
            recency=self._settings.memory_recency,
        )
        request = FindMemoriesRequest(
            actor=actor_of(caller),
            search=search,
            style=setup.style(budget_tokens),
            unasked=unasked,
            without_ids=[*own, *map(names.id_of, quoted), *self._memories.pins.ids_for(caller)],
        )
        try:
            if context.store_is_down():
                raise Unavailable("The store is unavailable")
            async with asyncio.timeout(
                _UNASKED_S if unasked and self._settings.profile != "thorough" else None
            ):
                await self._memories.capture.flush_for(caller)
                found = await self._memories.client.find(request)
        except (Unavailable, Corrupt, TimeoutError):
            caller.degraded.add(PART)
            return None
        caller.degraded.update(found.degraded)
        context.memories += found.quoted
        return decode(found.text)
