"""The seam through which a feature, such as memory, joins requests."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from agentmem_gateway.conversation.caller import Caller, Degraded
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.head import HeadAdditions
from agentmem_gateway.conversation.recall_tool import RecallArguments
from agentmem_gateway.reply.delivery import Delivery
from agentmem_gateway.reply.record import Record
from agentmem_gateway.reply.window import Answer, Offer, Window
from agentmem_gateway.wire.message import Call, Message


class Extension:
    """A feature overrides the hooks that it needs. They are listed in the order of a request.

    A hook reads the window and never changes it. It returns what it wants added.
    """

    def equip(self, caller: Caller) -> Caller:
        """The caller of any route, with what the feature gives it."""
        return caller

    def using_engine(self, caller: Caller) -> AbstractContextManager[None]:
        """Goes around a request for a reply. Raises if the caller may not use the engine now."""
        return nullcontext()

    def add_to_head(self, caller: Caller, additions: HeadAdditions) -> HeadAdditions:
        """Returns the additions so far, with the feature's own."""
        return additions

    async def offer(self, caller: Caller, window: Window, degraded: Degraded) -> Offer | None:
        """Text to show the model before its first round, although it has not asked."""
        return None

    async def on_request(self, caller: Caller, window: Window) -> None:
        """The prompt is ready, and the engine is about to be called."""

    async def answer_recall(
        self,
        caller: Caller,
        window: Window,
        arguments: RecallArguments,
        budget_tokens: int,
        degraded: Degraded,
    ) -> Answer | None:
        """The answer to a recall call, or None if the call is not meant for this feature."""
        return None

    async def hold_call(
        self, caller: Caller, window: Window, call: Call, budget_tokens: int, degraded: Degraded
    ) -> Answer | None:
        """What the model must read before this call of its reaches the client. It then decides again."""
        return None

    async def on_reply(
        self, caller: Caller, conversation: Conversation, delivery: Delivery, hidden: Sequence[Message]
    ) -> None:
        """A reply has been saved, and is about to reach the client."""

    def on_finished(self, record: Record) -> None:
        """A request has ended, well or not. This is called for every route."""

    async def before_erasure(self, tenant: str) -> None:
        """Data of this tenant is about to be deleted. What waits for the store must go there now, or go."""

    def forget_tenant(self, tenant: str) -> None:
        """A tenant has been deleted, so all copies of its data must go."""

    async def refresh(self) -> None:
        """Reloads what the feature keeps from the store: at start, every few seconds, and on a deletion."""

    async def close(self) -> None:
        """The gateway is stopping. The store can still be called."""
