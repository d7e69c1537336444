"""The reply model: what the gateway knows of an engine's answer, whichever protocol it came in."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.wire.message import Message
from agentmem_kv.text import JsonObject


@dataclass(frozen=True)
class Usage:
    """The engine's counts for one round. A count that the engine did not give is None."""

    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    reasoning_tokens: int | None
    raw: JsonObject


@dataclass(frozen=True)
class Choice:
    """One of the alternative answers in a reply. Most replies have only one."""

    message: Message
    # Whether the model ran out of tokens.
    cut_short: bool
    raw: JsonObject
    # Set when calls were taken out of the message. Per-token data would reveal them, so it is dropped.
    hides_calls: bool = False


@dataclass(frozen=True)
class Reply:
    """The engine's whole answer in one round."""

    choices: Sequence[Choice]
    usage: Usage | None
    raw: JsonObject


@dataclass(frozen=True)
class Facts:
    """What a reply, or one event of a stream, tells the request log. The values are not checked."""

    id: object
    model: object
    finish_reasons: Sequence[object]
    usage: Usage | None


@dataclass(frozen=True)
class Report:
    """What the client is told about all the rounds behind its reply."""

    # One entry for each round.
    usages: Sequence[Usage | None]
    tokens_before: int
    tokens_after: int
    # The client's prompt, less the prompts of all rounds.
    tokens_saved: int
    degraded: Sequence[str]
    folded: bool
    # How each long result since the model's last reply is shown, and why.
    results: Sequence[JsonObject] = ()
    held_ms: int = 0

    @property
    def last_usage(self) -> Usage | None:
        return next(filter(None, reversed(self.usages)), None)

    def total(self, count: str) -> int | None:
        return total([usage for usage in self.usages if usage], count)

    def as_json(self) -> JsonObject:
        """The gateway's own member of a reply's usage. It is the same in every protocol."""
        cached_tokens = self.total("cached_tokens")
        return {
            "rounds": len(self.usages),
            "prompt_tokens": self.total("prompt_tokens") or 0,
            "completion_tokens": self.total("completion_tokens") or 0,
            **({} if cached_tokens is None else {"cached_tokens": cached_tokens}),
            "tokens_before": self.tokens_before,
            "tokens_after": self.tokens_after,
            "tokens_saved": self.tokens_saved,
            "held_ms": self.held_ms,
            "degraded": list(self.degraded),
            **({"folded": True} if self.folded else {}),
            **({"results": list(self.results)} if self.results else {}),
        }


def total(rounds: Sequence[object], count: str) -> int | None:
    """The sum of the named count over the rounds that have it, or None if no round has it."""
    known = [value for round_ in rounds if (value := getattr(round_, count)) is not None]
    return sum(known) if known else None


def token_count(value: object) -> int | None:
    """A count from an engine, or None if the value is no plausible count."""
    return value if type(value) is int and 0 <= value < 1 << 40 else None
