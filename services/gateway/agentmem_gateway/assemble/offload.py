"""Offloading: storing a long tool result, and showing the model a view of it."""

import asyncio

from agentmem_gateway.assemble import repeats
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients import retriever as retriever_client
from agentmem_gateway.clients.retriever import Excerpt, Retriever
from agentmem_gateway.conversation.caller import Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.stored import Rendering, Shown, view_ids
from agentmem_gateway.conversation.tokens import Limits, count_all
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.references import omission
from agentmem_kv.settings import Settings, ToolPolicy
from agentmem_kv.tokens import TokenCounter

_DEFAULT_POLICY = ToolPolicy()
_PARALLEL_VIEWS = 4


class Offloader:
    """For one request."""

    def __init__(
        self, settings: Settings, store: RequestStore, retriever: Retriever, degraded: Degraded
    ) -> None:
        self._settings, self._store, self._retriever, self._degraded = settings, store, retriever, degraded

    async def render_views(
        self, conversation: Conversation, limits: Limits
    ) -> tuple[dict[int, Rendering], list[Draft]]:
        """Renderings for the new results that become views, by position, and loose records of the views."""
        slots, by_text = asyncio.Semaphore(_PARALLEL_VIEWS), dict[str, list[int]]()
        for position in sorted(self._chosen(conversation, limits)):
            by_text.setdefault(conversation.nodes[position].sent.text, []).append(position)
        views, records = dict[int, Rendering](), list[Draft]()

        async def render_copies(positions: list[int]) -> None:
            """Copies of one result are rendered in order, because each points to the views before it."""
            current = conversation
            async with slots:
                for position in positions:
                    views[position], made = await self._render(current, position)
                    records.extend(made)
                    if position != positions[-1]:
                        current = current.with_renderings({position: views[position]})

        await asyncio.gather(*map(render_copies, by_text.values()))
        return views, records

    def _chosen(self, conversation: Conversation, limits: Limits) -> list[int]:
        sizes = {
            position: conversation.nodes[position].rendering.tokens_before
            for position in conversation.new_positions
            if position in conversation.origins and position >= conversation.fold.cut
        }
        long = [position for position in sizes if self._is_long(conversation, position)]
        if limits.may_shorten or not long:
            return long
        # The model cannot recall the rest, so only as many results as needed go, largest first.
        if (context_tokens := limits.context_tokens) is None:
            return []
        room = min(context_tokens - (limits.reply_tokens or 0), limits.fold_tokens or context_tokens)
        chosen, excess = [], conversation.used_tokens - room
        for position in sorted(long, key=lambda position: -sizes[position]):
            if excess > 0:
                chosen.append(position)
                excess -= sizes[position] - self._budget(conversation, position)
        return chosen

    def _policy(self, conversation: Conversation, position: int) -> ToolPolicy:
        return self._settings.tool_policies.get(conversation.origins[position].call.name, _DEFAULT_POLICY)

    def _is_long(self, conversation: Conversation, position: int) -> bool:
        policy = self._policy(conversation, position)
        threshold = policy.threshold_tokens or self._settings.threshold_tokens
        return policy.offload and conversation.nodes[position].rendering.tokens_before > threshold

    def _budget(self, conversation: Conversation, position: int) -> int:
        allowed = self._policy(conversation, position).view_budget or self._settings.view_budget
        return min(allowed, conversation.nodes[position].rendering.tokens_before // 2)

    async def _render(self, conversation: Conversation, position: int) -> tuple[Rendering, list[Draft]]:
        node, origin = conversation.nodes[position], conversation.origins[position]
        budget_tokens = self._budget(conversation, position)
        if copies := repeats.earlier_copies(conversation, position):
            repeat = repeats.render_repeat(
                conversation, position, copies, budget_tokens, self._retriever, self._degraded
            )
            return await repeat, []
        try:
            original = await self._store.put_original(node.sent.text)
        except Unavailable:  # No reference may be shown to an original that is not stored, so it stays whole.
            return node.rendering, []
        # Through these ids, a client that trims its history finds the same view again. If the question
        # has been trimmed away too, the call alone identifies the view.
        by_query, by_call = view_ids(
            conversation.namespace_id, original.digest, origin.query(), budget_tokens, origin.call
        )
        wanted, records = by_query if origin.question else by_call, []
        if not (view := (await self._store.find([wanted])).get(wanted)):
            view = await self._new_view(conversation, position, original, budget_tokens)
            if not self._degraded:
                records = [
                    Draft(view_id, view, call=origin.call, overwrite=True) for view_id in (by_query, by_call)
                ]
        message = conversation.wire.with_text(node.sent, view.own.text)
        return Rendering([message], node.rendering.tokens_before, view.tokens_after, view.shown), records

    async def _new_view(
        self, conversation: Conversation, position: int, original: Shown, budget_tokens: int
    ) -> Rendering:
        node, query = conversation.nodes[position], conversation.origins[position].query()
        try:
            excerpt = await self._retriever.view(
                conversation.tenant, original, query, conversation.style(budget_tokens)
            )
        except (Unavailable, Corrupt):
            text = _head_and_tail(node.sent.text, original, conversation.counter, budget_tokens)
            excerpt = Excerpt(text, original, [retriever_client.PART])
        self._degraded.update(excerpt.degraded)
        messages = [conversation.wire.make_result("", excerpt.text)]
        view_tokens = await count_all(conversation.counter, messages)
        return Rendering(messages, node.rendering.tokens_before, view_tokens, (excerpt.shown,))


def _head_and_tail(text: str, original: Shown, counter: TokenCounter, budget_tokens: int) -> str:
    """The view of last resort, for when no retriever answers."""
    title = f"[Excerpt of {original.reference}: the start and end of {len(text)} characters.]"
    room = budget_tokens - counter.count(f"{title}\n{omission(f'{len(text)} characters omitted')}\n\n")
    head = text[: counter.fitting_chars(text, room * 2 // 3)]
    tail = text[-min(len(head) // 2 + 1, len(text) - len(head)) :]
    while len(tail) > 1 and counter.count(tail) > room // 3:
        tail = tail[len(tail) // 4 + 1 :]
    return "\n".join([title, head, omission(f"{len(text) - len(head) - len(tail)} characters omitted"), tail])
