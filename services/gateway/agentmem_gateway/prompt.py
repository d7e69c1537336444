"""A prompt for the engine, as it grows."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from agentmem_gateway.caller import Caller
from agentmem_gateway.catalog import Model
from agentmem_gateway.fold import Segment
from agentmem_gateway.head import Head
from agentmem_gateway.messages import count_tokens, media_tokens, text_of, with_more_text
from agentmem_gateway.request import ChatRequest
from agentmem_gateway.shown import Shown
from agentmem_kv.internal.v1.retriever_pb2 import Style
from agentmem_kv.text import JsonObject

# Counting this much takes about a millisecond, not much more than handing the work to a thread.
_INLINE_COUNT_CHARS = 2500
# What a chat template adds around a message, and to the head. The gateway's counts leave these out.
TEMPLATE_TOKENS = 8
_TEMPLATE_HEAD_TOKENS = 150
_SHORTEST_REPLY_TOKENS = 100


@dataclass(frozen=True)
class Setup:
    """What is fixed for a request before any message is rendered."""

    caller: Caller
    request: ChatRequest
    model: Model
    head: Head
    # Hashes all that makes one caller's prompts differ from another's, apart from the head.
    scope_id: bytes
    per_request: str

    @property
    def head_tokens(self) -> int:
        """All that is in the prompt besides the messages after the head."""
        own = self.head.tokens_after + (self.model.counter.size(self.per_request) if self.per_request else 0)
        return own + _TEMPLATE_HEAD_TOKENS + TEMPLATE_TOKENS * len(self.head.messages)

    @property
    def may_shorten(self) -> bool:
        """Whether text leaves the prompt by choice. If the model cannot recall it, only when it must."""
        return self.request.can_recall or self.caller.mode == "always"

    @property
    def limit_tokens(self) -> int | None:
        """The size past which the prompt is folded."""
        window, budget = self.model.window_tokens, self.model.budget_tokens
        if window is None:
            return budget
        fitting = window - min(self.request.max_tokens or 0, window // 4) - _SHORTEST_REPLY_TOKENS
        return min(
            budget or (window * 3 // 4 if self.may_shorten else fitting), window - _SHORTEST_REPLY_TOKENS
        )

    def style(self, budget_tokens: int) -> Style:
        return Style(
            budget_tokens=budget_tokens, tokenizer=self.model.counter.name, recall_tool=self.head.recall_name
        )

    async def count_each(self, groups: Sequence[Sequence[JsonObject]]) -> list[int]:
        def count() -> list[int]:
            return [count_tokens(self.model.counter, messages) for messages in groups]

        chars = sum(
            len(text_of(each)) + len(str(each.get("tool_calls"))) for group in groups for each in group
        )
        return count() if chars <= _INLINE_COUNT_CHARS else await asyncio.to_thread(count)


@dataclass
class Prompt:
    setup: Setup
    # The first and the last node of the conversation.
    conversation_id: bytes
    tip_id: bytes
    segments: Sequence[Segment]
    messages: list[JsonObject] = field(init=False)
    tokens_before: int = field(init=False)
    tokens_after: int = field(init=False)
    # The originals that the model knows of, by digest, with every unit that it has seen. Latest last.
    shown: dict[str, Shown] = field(default_factory=dict)
    # The digests of all its segments, also of those that a later one has taken in.
    folded: set[str] = field(default_factory=set)
    # The results that are too long to be in a segment's own text.
    folded_apart: list[Shown] = field(default_factory=list)
    # Set while its new nodes are being written beside the engine's call.
    freezing: asyncio.Task[None] | None = None
    # Where the newest message is that the model did not write.
    _newest: int = field(init=False)
    _media_tokens: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.messages = list(self.setup.head.messages)
        self._newest = len(self.messages) - 1
        self.tokens_before = self.setup.head.tokens_before
        self.tokens_after = self.setup.head.tokens_after

    def add(self, messages: list[JsonObject], tokens: int, own_index: int | None = None) -> None:
        if own_index is not None and messages[own_index]["role"] != "assistant":
            self._newest = len(self.messages) + own_index
        self.messages += messages
        self._media_tokens += sum(map(media_tokens, messages))
        self.tokens_after += tokens

    def add_per_request_text(self) -> None:
        """At the end of the newest message, so that all before it stays cached."""
        if text := self.setup.per_request:
            self.tokens_after += self.setup.model.counter.size(text)
            if self._newest < 0:
                self.messages.insert(0, {"role": "system", "content": text})
            else:
                self.messages[self._newest] = with_more_text(self.messages[self._newest], text)

    async def frozen(self) -> None:
        if self.freezing:
            await asyncio.shield(self.freezing)

    def note_shown(self, shown: Iterable[Shown]) -> None:
        for each in shown:
            earlier = self.shown.pop(each.digest, None)
            self.shown[each.digest] = replace(each, units=earlier.units + each.units) if earlier else each

    def note_known(self, originals: Iterable[Shown]) -> None:
        for each in originals:
            if each.digest not in self.shown:
                self.shown[each.digest] = each.named_only()

    def folded_originals(self) -> list[Shown]:
        """All that a search of the folded steps must cover."""
        originals = [*self.folded_apart, *(each.original for each in self.segments)]
        return [self.shown[digest] for digest in dict.fromkeys(each.digest for each in originals)]

    def find(self, digits: str) -> Shown | None:
        """The one original of this conversation whose digest starts with these digits."""
        digits = digits.lower()
        matches = [each for each in self.shown.values() if each.digest.startswith(digits)]
        if len(matches) > 1:
            matches = [each for each in matches if each.reference.endswith(f"/{digits}")]
        return matches[0] if matches else None

    def used_tokens(self, added_tokens: int = 0, added_messages: int = 0) -> int:
        """With a guess at images, and at the template's own."""
        template = TEMPLATE_TOKENS * (len(self.messages) + added_messages) + _TEMPLATE_HEAD_TOKENS
        return self.tokens_after + added_tokens + self._media_tokens + template

    def body(self) -> JsonObject:
        body = self.setup.request.body | {"messages": self.messages}
        return body | {"tools": self.setup.head.tools} if self.setup.head.tools else body
