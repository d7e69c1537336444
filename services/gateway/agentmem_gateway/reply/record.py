"""What happened to one request. It is made once, when the request ends."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from opentelemetry.trace import Span

from agentmem_gateway.conversation.caller import Caller
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.stored import Decision
from agentmem_gateway.reply.delivery import Delivery
from agentmem_gateway.reply.engine_calls import Round
from agentmem_gateway.wire.message import Message
from agentmem_kv.internal.v1.kv_monitor_pb2 import Grant
from agentmem_kv.text import JsonObject

CLIENT_LEFT = 499


@dataclass(frozen=True)
class Result:
    """The pipeline's part of the record."""

    tenant: str
    owner: str
    key_name: str
    client: str
    mode: str
    model: str = ""
    # The client's prompt, and the prompts of all rounds. None if the request failed before one was built.
    tokens_before: int | None = None
    tokens_after: int | None = None
    # Of the first round alone.
    first_tokens_after: int | None = None
    rounds: Sequence[Round] = ()
    # Its wait for a seat.
    held_ms: int = 0
    grant: Grant = field(default_factory=Grant)
    # The indexes of the rounds whose prompt had just been folded.
    folded_rounds: Sequence[int] = ()
    # The conversation behind the first prompt and, if it was folded later, behind the last prompt.
    conversations: Sequence[Conversation] = ()
    # The digests of the originals that the model knew of.
    digests: Sequence[str] = ()
    hidden: Sequence[Message] = ()
    # The budget that the prompt was folded to, if that was below the usual one.
    lowered_budget: int | None = None
    # The reply's first choice.
    delivery: Delivery | None = None

    @classmethod
    def of_caller(cls, caller: Caller) -> "Result":
        """For a request that is refused before it has been read."""
        return cls(caller.tenant, caller.owner, caller.key_name, caller.client, caller.mode)

    @property
    def engine_ms(self) -> float:
        return sum(round_.duration_ms for round_ in self.rounds)


@dataclass(frozen=True)
class Record:
    id: str
    # The request's span, which is still open.
    span: Span
    started_ms: int
    duration_ms: float
    # An HTTP status, also for a gRPC call. CLIENT_LEFT means that the client left.
    status: int
    error: str
    degraded: Sequence[str]
    # None unless the client asked for a model's reply.
    result: Result | None


def decisions(conversation: Conversation) -> list[JsonObject]:
    """For the client: how each long result since the model's last reply is shown, and why."""
    found = []
    for position in range(conversation.last_reply + 1, len(conversation.nodes)):
        decision = conversation.nodes[position].rendering.decision
        stand_in = conversation.fold.stand_ins.get(position)
        if stand_in and stand_in.shown and position in conversation.origins:
            decision = Decision("view", "the prompt would not fit, so only its start is shown")
        if decision:
            found.append({"message": conversation.head.length + position, **asdict(decision)})
    return found
