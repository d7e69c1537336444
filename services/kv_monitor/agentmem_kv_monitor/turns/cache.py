"""One engine's cache as the scheduler reckons it: its seats, and the prefixes that it may still hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask
from agentmem_kv_monitor.turns.costs import Costs
from agentmem_kv_monitor.turns.pauses import Pause
from agentmem_kv_monitor.turns.room import Room


@dataclass(eq=False, slots=True)
class Conversation:
    # Its latest request, and the tokens that it takes in the engine's count. They include the head.
    ask: Ask
    tokens: int = 0
    head_tokens: int = 0
    # Where its last request went, and what that left there to be found again.
    home: "Cache | None" = None
    prefix: bytes = b""
    prefix_tokens: int = 0
    # Since when it has had its seat, or has waited for one.
    since: float = 0.0
    was_held: bool = False
    # How deep its prefix lay when its request was let through.
    depth: int = 0
    # Set between two requests.
    pause: Pause | None = None
    idle_until: float = 0.0

    @property
    def owner(self) -> tuple[str, str]:
        return self.ask.tenant, self.ask.owner


def _with_heads_once(sizes: Iterable[tuple[Conversation, int]]) -> int:
    heads, total = dict[bytes, int](), 0
    for each, tokens in sizes:
        heads[each.ask.head] = head_tokens = min(each.head_tokens, tokens)
        total += tokens - head_tokens
    return total + sum(heads.values())


class Cache:
    def __init__(self, engine: str, rank: str) -> None:
        self.engine, self.rank = engine, rank
        self.room, self.costs = Room(), Costs()
        # Both are ordered sets. In the second, the least recently used comes first.
        self.seats: dict[Conversation, None] = {}
        self.used: dict[Conversation, None] = {}
        self.seated_tokens, self._heads = 0, set[bytes]()

    @property
    def name(self) -> str:
        return f"{self.engine}#{self.rank}" if self.rank else self.engine

    @property
    def refill_s(self) -> float:
        """The time to compute all that the seats hold. Patience and turns are measured by it."""
        return self.costs.prefill_s * (self.room.tokens or self.seated_tokens)

    def seat(self, conversation: Conversation) -> None:
        """Also call this when a seated conversation's size has changed."""
        self.seats[conversation] = None
        self._count()

    def unseat(self, conversation: Conversation) -> None:
        if conversation in self.seats:
            del self.seats[conversation]
            self._count()

    def _count(self) -> None:
        self.seated_tokens = _with_heads_once((each, each.tokens) for each in self.seats)
        self._heads = {each.ask.head for each in self.seats}

    def added_tokens(self, newcomer: Conversation) -> int:
        return newcomer.tokens - newcomer.head_tokens * (newcomer.ask.head in self._heads)

    def note_used(self, conversation: Conversation) -> None:
        self.used.pop(conversation, None)
        self.used[conversation] = None

    def depth(self, conversation: Conversation, *, with_running: bool = False) -> int:
        """The tokens that must be kept for its prefix to be: its own, and those used since."""
        sizes = {
            each: each.prefix_tokens
            for each in takewhile(lambda each: each is not conversation, reversed(self.used))
        }
        if with_running:
            sizes |= {each: each.tokens for each in self.seats if not each.pause}
        return _with_heads_once((sizes | {conversation: conversation.prefix_tokens}).items())

    def kept_tokens(self, conversation: Conversation) -> int:
        """How much of its prefix is probably still here."""
        if conversation.home is not self or conversation.prefix != conversation.ask.prefix:
            return 0
        beyond = self.depth(conversation, with_running=True) - room if (room := self.room.tokens) else 0
        return max(conversation.prefix_tokens - max(beyond, 0), 0)
