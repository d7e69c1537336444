"""What happened to one request, collected while it is served."""

import secrets
import time
from dataclasses import dataclass, field

from opentelemetry.trace import Span

from agentmem_kv.text import JsonObject


@dataclass
class Round:
    """One call to the engine. What the engine did not say is None."""

    response_id: str = ""
    duration_ms: float = 0.0
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    completion_tokens: int | None = None


@dataclass(frozen=True)
class HeadCopy:
    """A head as it came and as it went, in JSON."""

    id: bytes
    content: bytes


@dataclass(frozen=True)
class PrefixBreak:
    """Why a prompt did not extend its conversation's last one."""

    cause: str
    place: str
    # What the engine had cached, and must compute again.
    cost_tokens: int
    # These two may quote the prompt.
    text: str
    advice: str


@dataclass
class Record:
    route: str
    span: Span
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    started_ms: int = field(default_factory=lambda: time.time_ns() // 1_000_000)
    _clock: float = field(default_factory=time.perf_counter)
    # As an HTTP status, whichever the protocol. 499 means that the client left.
    status: int = 499
    error: str = ""
    # The tenant is set once the request is known to be a chat request.
    tenant: str = ""
    model: str = ""
    mode: str = ""
    degraded: set[str] = field(default_factory=set)
    tokens_before: int | None = None
    tokens_after: int | None = None
    rounds: list[Round] = field(default_factory=list)

    prefix_break: PrefixBreak | None = None
    head: HeadCopy | None = None
    conversation_id: bytes = b""
    tip_id: bytes = b""
    reply_id: bytes = b""
    # The digests of the originals that the model knew of.
    digests: list[str] = field(default_factory=list)
    # The messages of the hidden rounds, and the reply as the model wrote it.
    hidden: list[JsonObject] = field(default_factory=list)
    reply: JsonObject | None = None

    def elapsed_ms(self) -> float:
        return 1000 * (time.perf_counter() - self._clock)

    def total(self, count: str) -> int | None:
        """One of the engine's counts, summed over the rounds that have it."""
        known = [value for each in self.rounds if (value := getattr(each, count)) is not None]
        return sum(known) if known else None
