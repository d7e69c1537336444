"""Replacing a long tool result by its view."""

from dataclasses import dataclass

from agentmem_gateway import retriever as retriever_client
from agentmem_gateway import store as store_client
from agentmem_gateway.chain import derive
from agentmem_gateway.history import Result
from agentmem_gateway.messages import text_of, tool_result, with_text
from agentmem_gateway.prompt import Setup
from agentmem_gateway.rendering import Rendering, Shown
from agentmem_gateway.retriever import Excerpt, Retriever
from agentmem_gateway.store import Draft, Store
from agentmem_kv.errors import Corrupt, Unavailable
from agentmem_kv.references import omission
from agentmem_kv.settings import Settings, ToolPolicy
from agentmem_kv.text import JsonObject
from agentmem_kv.tokens import TokenCounter

_DEFAULT_POLICY = ToolPolicy()


@dataclass(frozen=True)
class Offloaded:
    rendering: Rendering
    # Records through which a client that trims its history finds the same view again.
    records: list[Draft]


class Offloader:
    def __init__(self, settings: Settings, store: Store, retriever: Retriever) -> None:
        self._settings, self._store, self._retriever = settings, store, retriever

    def is_long(self, result: Result, size_tokens: int) -> bool:
        policy = self._policy(result)
        return policy.offload and size_tokens > (policy.threshold_tokens or self._settings.threshold_tokens)

    def budget(self, result: Result, size_tokens: int) -> int:
        return min(self._policy(result).view_budget or self._settings.view_budget, size_tokens // 2)

    async def offload(
        self, setup: Setup, message: JsonObject, result: Result, size_tokens: int
    ) -> Offloaded | None:
        """None if the original cannot be stored, for then no reference may be shown."""
        caller, text = setup.caller, text_of(message)
        try:
            original = await self._store.put_original(caller, text)
        except Unavailable:
            caller.degraded.add(store_client.PART)
            return None
        query, budget_tokens = result.query(), self.budget(result, size_tokens)
        content_id = derive(setup.scope_id, "view", original.digest)
        by_query = derive(
            content_id, query.question.hex(), query.arguments.hex(), query.remarks.hex(), budget_tokens
        )
        by_call = derive(content_id, result.call.id, result.call.signature)
        # Where the question has been trimmed away, the call alone identifies the view.
        wanted = by_query if result.question else by_call
        records = []
        if not (view := (await self._store.find(caller, [wanted])).get(wanted)):
            try:
                excerpt = await self._retriever.view(caller, original, query, setup.style(budget_tokens))
            except (Unavailable, Corrupt):
                caller.degraded.add(retriever_client.PART)
                excerpt = Excerpt(head_and_tail(text, original, setup.model.counter, budget_tokens), original)
            shown = [tool_result("", excerpt.text)]
            (view_tokens,) = await setup.count_each([shown])
            view = Rendering(shown, size_tokens, view_tokens, (excerpt.shown,))
            if not caller.degraded:
                records = [Draft(each, view, call=result.call, replace=True) for each in (by_query, by_call)]
        rendered = with_text(message, text_of(view.messages[0]))
        return Offloaded(Rendering([rendered], size_tokens, view.tokens_after, view.shown), records)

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
