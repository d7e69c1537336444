"""Replacing a long tool result by its view."""

import asyncio

from agentmem_gateway import repeats
from agentmem_gateway import retriever as retriever_client
from agentmem_gateway import store as store_client
from agentmem_gateway.chain import derive
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.history import Result
from agentmem_gateway.messages import text_of, tool_result, with_text
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.retriever import Excerpt, Retriever
from agentmem_gateway.shown import Shown
from agentmem_gateway.store import Draft, Store
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.references import omission
from agentmem_kv.settings import Settings, ToolPolicy
from agentmem_kv.tokens import TokenCounter

_DEFAULT_POLICY = ToolPolicy()
_PARALLEL_VIEWS = 4


class Offloader:
    def __init__(self, settings: Settings, store: Store, retriever: Retriever) -> None:
        self._settings, self._store, self._retriever = settings, store, retriever

    async def offload_new(self, conversation: Conversation) -> None:
        """Renders the new results that are to become views. Copies of one result wait for its first."""
        slots, alike = asyncio.Semaphore(_PARALLEL_VIEWS), dict[str, list[int]]()
        for index in sorted(self._chosen(conversation)):
            alike.setdefault(text_of(conversation.sent[index]), []).append(index)

        async def render(indexes: list[int]) -> None:
            async with slots:
                for index in indexes:
                    if copies := repeats.earlier_copies(conversation, index):
                        budget_tokens = self._budget(conversation, index)
                        conversation.renderings[index] = await repeats.render_repeat(
                            self._retriever, conversation, index, copies, budget_tokens
                        )
                    else:
                        await self._offload(conversation, index)

        await asyncio.gather(*map(render, alike.values()))

    def _chosen(self, conversation: Conversation) -> list[int]:
        setup, results, cut = conversation.setup, conversation.results, conversation.fold.cut
        sizes = {
            at: conversation.renderings[at].tokens_before
            for at in conversation.new
            if at in results and at >= cut
        }
        long = [index for index, size in sizes.items() if self._is_long(results[index], size)]
        if setup.may_shorten or not long:
            return long
        # The model could not read the rest, so only as much is offloaded as the context demands.
        if (context := setup.model.context_tokens) is None:
            return []
        chosen, excess = (
            [],
            conversation.used_tokens()
            - min(context - (setup.request.max_tokens or 0), setup.limit_tokens or context),
        )
        for index in sorted(long, key=lambda each: -sizes[each]):
            if excess > 0:
                chosen.append(index)
                excess -= sizes[index] - self._budget(conversation, index)
        return chosen

    def _is_long(self, result: Result, size_tokens: int) -> bool:
        policy = self._policy(result)
        return policy.offload and size_tokens > (policy.threshold_tokens or self._settings.threshold_tokens)

    def _budget(self, conversation: Conversation, index: int) -> int:
        allowed = self._policy(conversation.results[index]).view_budget or self._settings.view_budget
        return min(allowed, conversation.renderings[index].tokens_before // 2)

    async def _offload(self, conversation: Conversation, index: int) -> None:
        """If the original cannot be stored, no reference may be shown, and the result stays whole."""
        setup, message, result = conversation.setup, conversation.sent[index], conversation.results[index]
        size_tokens = conversation.renderings[index].tokens_before
        caller, text = setup.caller, text_of(message)
        try:
            original = await self._store.put_original(caller, text)
        except Unavailable:
            caller.degraded.add(store_client.PART)
            return
        query, budget_tokens = result.query(), self._budget(conversation, index)
        content_id = derive(setup.scope_id, "view", original.digest)
        by_query = derive(
            content_id, query.question.hex(), query.arguments.hex(), query.remarks.hex(), budget_tokens
        )
        by_call = derive(content_id, result.call.id, result.call.signature)
        # Where the question has been trimmed away, the call alone identifies the view.
        wanted = by_query if result.question else by_call
        if not (view := (await self._store.find(caller, [wanted])).get(wanted)):
            try:
                excerpt = await self._retriever.view(caller, original, query, setup.style(budget_tokens))
            except (Unavailable, Corrupt):
                caller.degraded.add(retriever_client.PART)
                excerpt = Excerpt(head_and_tail(text, original, setup.model.counter, budget_tokens), original)
            shown = [tool_result("", excerpt.text)]
            (view_tokens,) = await setup.count_each([shown])
            view = Rendering(shown, size_tokens, view_tokens, (excerpt.shown,))
            if (
                not caller.degraded
            ):  # Through these, a client that trims its history finds the same view again.
                conversation.records += [
                    Draft(each, view, call=result.call, replace=True) for each in (by_query, by_call)
                ]
        rendered = with_text(message, text_of(view.messages[0]))
        conversation.renderings[index] = Rendering([rendered], size_tokens, view.tokens_after, view.shown)

    def _policy(self, result: Result) -> ToolPolicy:
        return self._settings.tool_policies.get(result.call.name, _DEFAULT_POLICY)


def head_and_tail(text: str, original: Shown, counter: TokenCounter, budget_tokens: int) -> str:
    """The view of last resort, when no retriever answers."""
    title = f"[Excerpt of {original.reference}: the start and end of {len(text)} characters.]"
    room = budget_tokens - counter.count(f"{title}\n{omission(f'{len(text)} characters omitted')}\n\n")
    head = text[: counter.fitting_chars(text, room * 2 // 3)]
    tail = text[-min(len(head) // 2 + 1, len(text) - len(head)) :]
    while len(tail) > 1 and counter.count(tail) > room // 3:
        tail = tail[len(tail) // 4 + 1 :]
    return "\n".join([title, head, omission(f"{len(text) - len(head) - len(tail)} characters omitted"), tail])
