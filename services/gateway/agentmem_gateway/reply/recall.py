"""Answering the model's calls to the recall tool."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from agentmem_gateway.assemble.repair import repairing
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Retriever
from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.history import latest_question, make_query
from agentmem_gateway.conversation.recall_tool import RecallArguments, read_arguments
from agentmem_gateway.conversation.stored import Shown
from agentmem_gateway.reply import deferred_tools
from agentmem_gateway.reply.extension import Extension
from agentmem_gateway.reply.references import unknown_reference
from agentmem_gateway.reply.window import Answer, Window
from agentmem_gateway.wire.message import Call
from agentmem_kv import tracing
from agentmem_kv.errors import Corrupt, NotFound, Unavailable
from agentmem_kv.internal.v1.retriever_pb2 import RecallRequest
from agentmem_kv.references import ANY_REFERENCE
from agentmem_kv.text import decode

_REPLY_TOKENS = 1000
_SHORTEST_REPLY_TOKENS = 200
_SHORTEST_ANSWER_TOKENS = 100


class Recall:
    def __init__(
        self,
        caller: Caller,
        window: Window,
        store: RequestStore,
        retriever: Retriever,
        extensions: Sequence[Extension],
        degraded: Degraded,
    ) -> None:
        self._caller, self._window, self._store, self._retriever = caller, window, store, retriever
        self._extensions, self._degraded = extensions, degraded

    async def answer(self, call: Call, budget_tokens: int, lines_tokens: int) -> Answer:
        """A call that no feature claims is about an original. `lines_tokens` is the budget for `lines`."""
        with tracing.span(f"execute_tool {call.name}") as span:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "datastore"}
            tracing.annotate(span, attributes | {"gen_ai.tool.name": call.name})
            arguments = read_arguments(call)
            if answer := deferred_tools.answer_recall(self._window, arguments):
                return answer
            for extension in self._extensions:
                if answer := await extension.answer_recall(
                    self._caller, self._window, arguments, budget_tokens, self._degraded
                ):
                    return answer
            return await self._from_original(arguments, budget_tokens, lines_tokens)

    async def hold(self, call: Call, budget_tokens: int) -> Answer | None:
        """What the model must read before this call goes to the client: a schema, or a feature's text."""
        if answer := deferred_tools.hold(self._window, call):
            return answer
        for extension in self._extensions:
            if answer := await extension.hold_call(
                self._caller, self._window, call, budget_tokens, self._degraded
            ):
                return answer
        return None

    async def _from_original(
        self, arguments: RecallArguments, budget_tokens: int, lines_tokens: int
    ) -> Answer:
        """The answer leaves room in the context for a reply."""
        window, conversation = self._window, self._window.conversation
        whole_room_tokens = None
        if context_tokens := window.limits.context_tokens:
            room_tokens = context_tokens - window.used_tokens
            budget_tokens = min(budget_tokens, room_tokens - _SHORTEST_REPLY_TOKENS)
            if budget_tokens < _SHORTEST_ANSWER_TOKENS:
                return Answer("The context is full. Answer with what you have.")
            whole_room_tokens = room_tokens - min(
                window.limits.reply_tokens or _REPLY_TOKENS, room_tokens // 2
            )
            lines_tokens = min(lines_tokens, whole_room_tokens)
        if not (arguments.selectors or arguments.offset):
            # With only a reference, the model wants more on the question at hand.
            question = decode(make_query(latest_question(conversation.sent)).question)
            arguments = replace(arguments, selectors={"query": question})
        request = arguments.request(conversation.style(budget_tokens), lines_tokens)
        if whole_room_tokens is not None:
            request.room_tokens = whole_room_tokens
        try:
            if (original := await self._meant_original(arguments)) is None:
                return Answer(f"Error: {unknown_reference(window, arguments.ref)}")
            with suppress(NotFound):
                return await repairing(conversation, self._store, lambda: self._read(original, request))
            return Answer(f"Error: {original.reference} has been deleted. Run the tool again if you need it.")
        except (Unavailable, Corrupt):
            self._degraded.add(retriever_client.PART)
            return Answer("Error: recall is unavailable right now. Go on with what is shown.")

    async def _read(self, original: Shown, request: RecallRequest) -> Answer:
        tenant, known, others = self._caller.tenant, self._window.known, list[Shown]()
        if original.digest in known.segments and not (request.sql or request.path or request.lines):
            # A search of one segment covers all that is folded. The named segment goes last, to win a tie.
            folded = sorted(known.folded(), key=lambda candidate: candidate == original)
            found = await self._retriever.locate(tenant, folded, grep=request.grep, question=request.query)
            original, *others = found or [original]
        excerpt = await self._retriever.recall(tenant, original, request)
        self._degraded.update(excerpt.degraded)
        text = excerpt.text
        if others and request.grep:
            text += f"\n[It also matches in {', '.join(other.reference for other in others[:5])}.]"
        return Answer(text, excerpt.shown)

    async def _meant_original(self, arguments: RecallArguments) -> Shown | None:
        """A call's id or a tool's name means that call's result. Any other text means the latest original."""
        known, messages = self._window.known, self._window.prompt.messages
        if arguments.names_digest:
            return await self._window.find_original(arguments.ref)
        call_ids = {
            call.id
            for message in messages
            for call in message.calls
            if arguments.ref in (call.id.lower(), call.name.lower())
        }
        for message in reversed(messages):
            is_named = message.role == "tool" and message.call_id and message.call_id in call_ids
            found = ANY_REFERENCE.search(message.text, 0, 100) if is_named else None
            if found and (original := known.find(found[1])):
                return original
        return next(reversed(known.by_digest.values()), None)
