"""A prompt for the engine, as it grows."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from agentmem_gateway.caller import Caller
from agentmem_gateway.catalog import Model
from agentmem_gateway.head import Head
from agentmem_gateway.messages import count_tokens, text_of
from agentmem_gateway.rendering import Rendering, Shown
from agentmem_gateway.request import ChatRequest
from agentmem_kv.internal.v1.retriever_pb2 import Style
from agentmem_kv.text import JsonObject

# Counting this much takes about a millisecond, not much more than handing the work to a thread.
_INLINE_COUNT_CHARS = 2500
# What a chat template adds around a message, and to the head. The gateway's counts leave these out.
TEMPLATE_TOKENS = 8
_TEMPLATE_HEAD_TOKENS = 150


@dataclass(frozen=True)
class Setup:
    """What is fixed for a request before any message is rendered."""

    caller: Caller
    request: ChatRequest
    model: Model
    head: Head
    # Hashes all that makes one caller's prompts differ from another's, apart from the head.
    scope_id: bytes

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
    messages: list[JsonObject] = field(init=False)
    tokens_before: int = field(init=False)
    tokens_after: int = field(init=False)
    # The originals that the model knows of, by digest, with every unit that it has seen. Latest last.
    shown: dict[str, Shown] = field(default_factory=dict)
    # Set while its new nodes are being written beside the engine's call.
    freezing: asyncio.Task[None] | None = None

    def __post_init__(self) -> None:
        self.messages = list(self.setup.head.messages)
        self.tokens_before = self.setup.head.tokens_before
        self.tokens_after = self.setup.head.tokens_after

    def append(self, rendering: Rendering, sent: JsonObject, *, is_last: bool) -> None:
        self.messages += rendering.replay(sent, is_last=is_last)
        self.tokens_before += rendering.tokens_before
        self.tokens_after += rendering.tokens_after
        self.note_shown(rendering.shown)

    async def frozen(self) -> None:
        if self.freezing:
            await asyncio.shield(self.freezing)

    def note_shown(self, shown: Iterable[Shown]) -> None:
        for each in shown:
            earlier = self.shown.pop(each.digest, None)
            self.shown[each.digest] = replace(each, units=earlier.units + each.units) if earlier else each

    def find(self, digits: str) -> Shown | None:
        """The one original of this conversation whose digest starts with these digits."""
        digits = digits.lower()
        matches = [each for each in self.shown.values() if each.digest.startswith(digits)]
        if len(matches) > 1:
            matches = [each for each in matches if each.reference.endswith(f"/{digits}")]
        return matches[0] if matches else None

    def room_tokens(self, added_tokens: int, added_messages: int) -> int | None:
        """What is left of the context after this prompt and more. None if its size is unknown."""
        used = self.tokens_after + added_tokens + TEMPLATE_TOKENS * (len(self.messages) + added_messages)
        context = self.setup.model.context_tokens
        return context - used - _TEMPLATE_HEAD_TOKENS if context else None

    def body(self) -> JsonObject:
        body = self.setup.request.body | {"messages": self.messages}
        return body | {"tools": self.setup.head.tools} if self.setup.head.tools else body
