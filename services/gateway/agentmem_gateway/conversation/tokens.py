"""Counting the tokens of messages, and the limits that a prompt must keep."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from agentmem_gateway.wire.message import Message, Tool
from agentmem_kv.lru import FairLru
from agentmem_kv.tokens import TokenCounter, counted_chars

# What a chat template adds around each message, and once to the head. `count_tokens` leaves these out.
TEMPLATE_TOKENS = 8
TEMPLATE_HEAD_TOKENS = 150
# A low guess. The true size of an image or a recording depends on the model, and only the engine knows it.
_MEDIA_TOKENS = 500
# Counting this much takes about a millisecond, little more than handing the work to a thread.
_INLINE_COUNT_CHARS = 6000
_INLINE_MESSAGES = 50
_SHORTEST_REPLY_TOKENS = 100
_KNOWN_TEXTS = 100_000


@dataclass(frozen=True)
class Limits:
    """The sizes that bound one request's prompts. Each is None if it is not known or not set."""

    # What the engine takes, what the operator allows, and what the client asks for its reply.
    window_tokens: int | None
    budget_tokens: int | None
    reply_tokens: int | None
    # True if text may leave the prompt to save tokens. If false, it leaves only when the prompt won't fit.
    may_shorten: bool

    @property
    def context_tokens(self) -> int | None:
        return min(filter(None, (self.window_tokens, self.budget_tokens)), default=None)

    @property
    def fold_tokens(self) -> int | None:
        """A prompt that is larger than this is folded."""
        window = self.window_tokens
        if window is None:
            return self.budget_tokens
        if self.budget_tokens:
            wanted = self.budget_tokens
        elif self.may_shorten:
            wanted = window * 3 // 4
        else:
            wanted = window - min(self.reply_tokens or 0, window // 4) - _SHORTEST_REPLY_TOKENS
        return min(wanted, window - _SHORTEST_REPLY_TOKENS)


class KnownCounts:
    """For the modes that store no nodes, and so no sizes. Each text of a history is counted once."""

    def __init__(self) -> None:
        self._sizes: FairLru[tuple[str, int], int] = FairLru(_KNOWN_TEXTS)

    async def of_request(
        self, tenant: str, counter: TokenCounter, messages: Sequence[Message], tools: Sequence[Tool]
    ) -> int:
        keyed = [((counter.name, hash(text)), text) for text in _texts(messages, tools)]
        sizes = self._sizes.get_many(tenant, (key for key, _ in keyed))
        new = {key: text for key, text in keyed if key not in sizes}

        def count() -> None:
            for key, text in new.items():
                sizes[key] = counter.size(text)
                self._sizes.put(tenant, key, sizes[key], 1)

        count() if _is_quick(new.values()) else await asyncio.to_thread(count)
        return sum(sizes[key] for key, _ in keyed)


def count_tokens(counter: TokenCounter, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> int:
    return sum(map(counter.size, _texts(messages, tools)))


def _texts(messages: Sequence[Message], tools: Sequence[Tool]) -> list[str]:
    """What counts: the tools as JSON, and the messages' text, reasoning, call names and arguments."""
    texts = [json.dumps([tool.raw for tool in tools], ensure_ascii=False)] if tools else []
    for message in messages:
        texts += [message.text, message.reasoning]
        texts += [text for call in message.calls for text in (call.name, call.arguments)]
    return [text for text in texts if text and isinstance(text, str)]


def _is_quick(texts: Iterable[str]) -> bool:
    return sum(map(counted_chars, texts)) <= _INLINE_COUNT_CHARS


async def count_each(counter: TokenCounter, messages: Sequence[Message]) -> list[int]:
    """Each message's tokens. Long messages are counted in a thread, so that other streams go on."""

    def count() -> list[int]:
        return [count_tokens(counter, [message]) for message in messages]

    is_quick = len(messages) <= _INLINE_MESSAGES and _is_quick(_texts(messages, ()))
    return count() if is_quick else await asyncio.to_thread(count)


async def count_all(counter: TokenCounter, messages: Sequence[Message]) -> int:
    return sum(await count_each(counter, messages))


def count_chars(messages: Sequence[Message]) -> int:
    return sum(
        len(message.text) + len(message.reasoning) + sum(len(call.arguments) for call in message.calls)
        for message in messages
    )


def media_tokens(message: Message) -> int:
    return _MEDIA_TOKENS * len(message.media)
