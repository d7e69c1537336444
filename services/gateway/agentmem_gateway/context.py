"""One request's prompt over its rounds, kept inside the budget and the engine's window."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from agentmem_gateway import folding, overflow, repair
from agentmem_gateway.catalog import Catalog
from agentmem_gateway.conversation import Conversation
from agentmem_gateway.engine import EngineRefusal
from agentmem_gateway.prompt import TEMPLATE_TOKENS, Prompt
from agentmem_gateway.shown import Shown
from agentmem_gateway.store import Store
from agentmem_kv.errors import NotFound, Unavailable
from agentmem_kv.text import JsonObject

T = TypeVar("T")
# The gateway's count may be this much too low.
_COUNT_MARGIN = 1.02


class Context:
    def __init__(self, conversation: Conversation, prompt: Prompt, store: Store, catalog: Catalog) -> None:
        self.conversation, self.prompt, self._store, self._catalog = conversation, prompt, store, catalog
        # The engine-side messages of the hidden rounds, their size, and what they quote.
        self.hidden: list[JsonObject] = prompt.setup.caller.record.hidden
        self.hidden_tokens = self.injected_tokens = 0
        self.memories: list[str] = []
        self.shown: list[Shown] = []
        self._folded_on_refusal = self._engine_limits_reply = False

    @property
    def tokens_after(self) -> int:
        """The size of the first prompt that the engine gets."""
        return self.prompt.tokens_after + self.injected_tokens

    def store_is_down(self) -> bool:
        return self._store.is_down_for(self.prompt.setup.caller)

    async def repairing(self, read: Callable[[], Awaitable[T]]) -> T:
        return await repair.repairing(self.conversation, self._store, read)

    def used_tokens(self) -> int:
        return self.prompt.used_tokens(self.hidden_tokens, len(self.hidden))

    def room_tokens(self) -> int | None:
        """What is left of the context. None if its size is unknown."""
        context = self.prompt.setup.model.context_tokens
        return context - self.used_tokens() if context else None

    def note_shown(self, shown: Shown) -> None:
        self.shown.append(shown)
        self.prompt.note_shown([shown])

    def body(self, spent_tokens: int) -> JsonObject:
        """`max_tokens` covers all rounds, and is lowered where the reply would not fit."""
        request, window = self.prompt.setup.request, self.prompt.setup.model.window_tokens
        body: JsonObject = self.prompt.body() | {"messages": self.prompt.messages + self.hidden}
        if request.max_tokens is None:
            return body
        left = request.max_tokens - spent_tokens
        room = window - int(self.used_tokens() * _COUNT_MARGIN) if window else left
        if self._engine_limits_reply:  # Without a limit, an engine allows what it has room for.
            return {name: value for name, value in body.items() if name not in request.limit_fields}
        # With no room by the gateway's count, which may be too high, the engine decides.
        if (allowed := min(left, room) if room > 0 else left) != request.max_tokens:
            body |= dict.fromkeys(request.limit_fields, allowed)
            if isinstance(body.get("min_tokens"), int):
                body["min_tokens"] = min(allowed, max(0, body["min_tokens"] - spent_tokens))
        return body

    async def make_room(self, wanted_tokens: int = 0) -> None:
        """Folds if the hidden rounds, and this much more, would take the prompt past its limit."""
        limit = self.prompt.setup.limit_tokens
        if limit is not None and self.used_tokens() + wanted_tokens > limit:
            await self._fold(limit - wanted_tokens, limit // 2)

    async def recover(self, refusal: EngineRefusal, sent: JsonObject) -> None:
        """Returns if the request is worth another try. Else it raises what the client is to see.

        There is one try after a fold, and one without the reply's limit.
        """
        if (found := overflow.read_overflow(refusal)) is None:
            raise refusal
        setup, used = self.prompt.setup, self.used_tokens()
        window = found.window_tokens or setup.model.window_tokens
        if found.window_tokens:
            self._catalog.learn_window(setup.request.model, found.window_tokens)
        self.conversation.setup = self.prompt.setup = replace(
            setup, model=replace(setup.model, window_tokens=window)
        )
        asked = next((sent[name] for name in setup.request.limit_fields if name in sent), 0)
        may_be_the_reply = asked and found.may_be_the_reply and not self._engine_limits_reply
        fits = window is not None and used <= window * 3 // 4 and used + asked > window * 0.9
        # The prompt is larger than it was counted, so the count is no guide to the limit.
        limit = min(self.prompt.setup.limit_tokens or used, used * 3 // 4)
        is_the_reply = may_be_the_reply and (fits or (found.is_the_reply and used <= limit))
        if not is_the_reply and not self._folded_on_refusal:
            self._folded_on_refusal = True
            if await self._fold(limit, limit // 2):
                return
        if may_be_the_reply:
            self._engine_limits_reply = True
            return
        if self.store_is_down():
            raise Unavailable("The store is unavailable, and without it this prompt does not fit the context")
        raise overflow.explained(refusal, self.conversation)

    async def _fold(self, limit: int, target: int) -> bool:
        hidden = self.hidden_tokens + TEMPLATE_TOKENS * len(self.hidden)
        await self.prompt.frozen()
        with suppress(NotFound):  # An original has just been deleted. The next request stores it again.
            if await folding.fold(self.conversation, self._store, limit - hidden, target - hidden):
                self.prompt = self.conversation.prompt()
                self.prompt.note_shown(self.shown)
                return True
        return False
