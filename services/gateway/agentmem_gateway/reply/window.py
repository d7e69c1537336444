"""One request's prompt as it grows over its rounds, kept inside the budget and the engine's window."""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentmem_gateway.assemble.assembler import Assembly
from agentmem_gateway.assemble.fold.make import fold
from agentmem_gateway.assemble.request_store import RequestStore
from agentmem_gateway.clients.catalog import Catalog
from agentmem_gateway.clients.engine_quirks import has_dropped_history, read_overflow
from agentmem_gateway.conversation import recall_tool
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.known_originals import KnownOriginals
from agentmem_gateway.conversation.prompt import lay_out
from agentmem_gateway.conversation.stored import Shown, derive
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS, count_all
from agentmem_gateway.wire.errors import EngineRefusal, error_body
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Request
from agentmem_kv.errors import AgentMemError, InvalidRequest, NotFound
from agentmem_kv.references import MIN_DIGITS
from agentmem_kv.text import dump_json, encode, shorten

# The gateway's count of a prompt may be too low by this factor.
_COUNT_MARGIN = 1.02


@dataclass(frozen=True)
class Answer:
    """The result of a recall call, and what it quotes."""

    text: str
    shown: Shown | None = None
    # The revisions of the memories that it quotes.
    memories: Sequence[str] = ()


@dataclass(frozen=True)
class Offer:
    """An answer that the model did not ask for. It is shown as if the model had called recall like this."""

    ref: str
    query: str
    answer: Answer


class Window:
    """The prompt is the conversation's messages, followed by the hidden rounds."""

    def __init__(self, assembly: Assembly, store: RequestStore, catalog: Catalog) -> None:
        self._store, self._catalog, self._saving = store, catalog, assembly.saving
        self.conversation, self.limits = assembly.conversation, assembly.limits
        self.prompt, self.known = lay_out(self.conversation), KnownOriginals(self.conversation)
        # The hidden rounds' messages, their size, and the originals and memories that they quote.
        self.hidden: list[Message] = []
        self.hidden_tokens = self._offered_tokens = 0
        self.shown: list[Shown] = []
        self.memories: list[str] = []
        # Set if the prompt was folded to a budget below its usual one.
        self.lowered_budget: int | None = None
        self._folded_on_refusal = self._engine_limits_reply = False
        self._answered_counts: tuple[int, int] | None = None
        # The size of all the prompts that the engine has answered, by the gateway's count.
        self.sent_tokens = 0

    @property
    def token_counts(self) -> tuple[int, int]:
        """The size of the client's prompt, and of the first prompt that the engine gets."""
        return self._answered_counts or (
            self.prompt.tokens_before,
            self.prompt.tokens_after + self._offered_tokens,
        )

    def note_answered(self) -> None:
        """The engine has answered a round, so a later fold does not change the first prompt's size."""
        self._answered_counts = self.token_counts
        self.sent_tokens += self.prompt.tokens_after + self.hidden_tokens

    @property
    def used_tokens(self) -> int:
        return self.prompt.used_tokens + self._hidden_size

    @property
    def _hidden_size(self) -> int:
        return self.hidden_tokens + TEMPLATE_TOKENS * len(self.hidden)

    def request(self, spent_tokens: int) -> Request:
        """The engine's next request. `max_tokens` covers all rounds, and is lowered so that a reply fits."""
        request, window_tokens = self.conversation.request, self.limits.window_tokens
        max_tokens = None  # An engine that gets no limit allows as much as it has room for.
        if request.max_tokens is not None and not self._engine_limits_reply:
            max_tokens = request.max_tokens - spent_tokens
            # If the gateway's count leaves no room at all, the count may be too high, so the engine decides.
            if window_tokens and (room := window_tokens - int(self.used_tokens * _COUNT_MARGIN)) > 0:
                max_tokens = min(max_tokens, room)
        messages = [*self.prompt.messages, *self.hidden]
        return replace(request, messages=messages, tools=self.conversation.head.tools, max_tokens=max_tokens)

    async def wait_until_saved(self) -> None:
        """Waits for the new nodes, if they were being saved while the engine worked."""
        if self._saving:
            self.conversation, self._saving = await asyncio.shield(self._saving), None

    async def find_original(self, digits: str) -> Shown | None:
        """A result that is shown whole has a reference too. It is stored once the model names it."""
        if (original := self.known.find(digits)) or len(digits) < MIN_DIGITS:
            return original
        results = [self.conversation.sent[position].text for position in self.conversation.origins]
        if (text := await asyncio.to_thread(_with_digest, results, digits.lower())) is None:
            return None
        self.known.add([original := await self._store.put_original(text)])
        return original

    async def add_offer(self, offer: Offer) -> None:
        arguments = {"ref": offer.ref, "query": shorten(offer.query, 120)}
        seed = derive(self.conversation.tip_id, offer.ref)
        added = recall_tool.made_round(self.conversation.request, seed, arguments, offer.answer.text)
        tokens = await count_all(self.conversation.counter, added)
        self._offered_tokens += tokens
        self._note_quoted(offer.answer)
        await self._add_round(added, tokens)

    async def count_answer(self, answer: Answer) -> None:
        """Counts a recall answer at once, so that the round's next answer knows how much room is left."""
        self._note_quoted(answer)
        conversation = self.conversation
        self.hidden_tokens += await count_all(
            conversation.counter, [conversation.wire.make_result("", answer.text)]
        )

    async def hide_round(self, reply: Message, results: Sequence[Message]) -> None:
        """Adds a round that the client does not see. `count_answer` has counted its results."""
        await self._add_round([reply, *results], await count_all(self.conversation.counter, [reply]))

    async def make_room(self, wanted_tokens: int = 0) -> None:
        """Folds if the hidden rounds, and this much more, would take the prompt past its limit."""
        limit = self.limits.fold_tokens
        if limit is not None and self.used_tokens + wanted_tokens > limit:
            await self._fold(limit, wanted_tokens)

    async def fold_to(self, budget_tokens: int) -> None:
        """The hidden rounds that follow keep the usual limit, so that they do not fold again."""
        conversation = self.conversation
        # The step that the model is waiting for must stay whole, with room for more beside it.
        latest_tokens = sum(conversation.sizes[max(conversation.last_reply, 0) :])
        if budget_tokens > conversation.head.used_tokens + 2 * latest_tokens and await self._fold(
            budget_tokens
        ):
            self.lowered_budget = budget_tokens

    def check_taken(self, sent: Request, counted_tokens: int | None) -> None:
        """Raises if the engine has silently dropped part of the prompt. A stream cannot be tried again."""
        sent_tokens = self.used_tokens - self.conversation.head.used_tokens
        if not counted_tokens or not has_dropped_history(
            sent.messages, sent_tokens, counted_tokens, lists_window=self._catalog.lists_window(sent.model)
        ):
            return
        self._catalog.learn_window(sent.model, counted_tokens)
        error = InvalidRequest(
            f"The prompt is too long: the engine's maximum context length is {counted_tokens} tokens. It got"
            f" about {self.used_tokens:,}, and silently dropped the rest. Give the engine a larger window."
        )
        raise error if sent.stream else EngineRefusal(400, dump_json(error_body(error)).encode())

    async def recover(self, refusal: AgentMemError, sent: Request) -> None:
        """Returns if the refused request is worth another try. Otherwise it raises the client's error.

        Only a request that is too long is tried again: once after a fold, and once without `max_tokens`.
        """
        if not isinstance(refusal, EngineRefusal) or (overflow := read_overflow(refusal)) is None:
            raise refusal
        if overflow.window_tokens:
            self._catalog.learn_window(sent.model, overflow.window_tokens)
            self.limits = replace(self.limits, window_tokens=overflow.window_tokens)
        window, used, asked = self.limits.window_tokens, self.used_tokens, sent.max_tokens or 0
        may_be_the_reply = asked and overflow.may_be_the_reply and not self._engine_limits_reply
        only_reply_is_large = window is not None and used <= window * 3 // 4 and used + asked > window * 0.9
        # The prompt may be larger than the gateway counted, so the fold aims well below that count.
        limit = min(self.limits.fold_tokens or used, min(used, window or used) * 3 // 4)
        is_the_reply = may_be_the_reply and (only_reply_is_large or (overflow.is_the_reply and used <= limit))
        if not is_the_reply and not self._folded_on_refusal:
            self._folded_on_refusal = True
            if await self._fold(limit):
                return
        if may_be_the_reply:
            self._engine_limits_reply = True
            return
        if self._store.is_down:
            raise self._store.no_room() from refusal
        raise _explained(refusal, self.conversation) from refusal

    def _note_quoted(self, answer: Answer) -> None:
        self.memories += answer.memories
        if answer.shown:
            self.shown.append(answer.shown)
            self.known.add([answer.shown])

    async def _add_round(self, messages: Sequence[Message], tokens: int) -> None:
        self.hidden += messages
        self.hidden_tokens += tokens
        await self.make_room()

    async def _fold(self, limit: int, wanted_tokens: int = 0) -> bool:
        """Returns whether the prompt changed."""
        await self.wait_until_saved()
        before, hidden = self.conversation, self._hidden_size
        with suppress(NotFound):  # An original has just been deleted. The next request stores it again.
            self.conversation = await fold(before, self._store, self.limits, limit, hidden, wanted_tokens)
        if self.conversation.sizes == before.sizes:
            return False
        self.prompt, self.known = lay_out(self.conversation), KnownOriginals(self.conversation)
        self.known.add(self.shown)
        return True


def _with_digest(texts: Sequence[str], digits: str) -> str | None:
    return next((text for text in texts if hashlib.sha256(encode(text)).hexdigest().startswith(digits)), None)


def _explained(refusal: EngineRefusal, conversation: Conversation) -> EngineRefusal:
    """Adds to the refusal what takes the room. The engine's own words stay, because agents look for them."""
    parts = {"the tools and the system prompt": conversation.head.used_tokens}
    for position in range(conversation.fold.cut, len(conversation.nodes)):
        place = (
            f"messages[{conversation.head.length + position}], from the {conversation.sent[position].role}"
        )
        parts[place] = conversation.sizes[position]
    if conversation.fold.cut:
        parts["the user's earlier instructions"] = conversation.sizes[0]
    largest = max(parts, key=parts.__getitem__)
    return refusal.reworded(
        f"{refusal.message} The gateway cannot fold it further. Of about {conversation.used_tokens:,}"
        f" tokens, the largest part is {largest}, with {parts[largest]:,}."
    )
