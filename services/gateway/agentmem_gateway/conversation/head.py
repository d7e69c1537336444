"""The head of a prompt: its tools and its leading system messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentmem_gateway.conversation.tokens import TEMPLATE_HEAD_TOKENS, TEMPLATE_TOKENS
from agentmem_gateway.wire.message import Message, Tool


@dataclass(frozen=True)
class HeadAdditions:
    """What features add to a caller's head."""

    # For the end of the system prompt.
    system_text: str = ""
    # For the end of the recall tool's description.
    recall_hint: str = ""
    # For the end of the system prompt too, but only if the model has the recall tool, which it names.
    recall_text: str = ""

    def plus(self, system_text: str, recall_hint: str) -> "HeadAdditions":
        return replace(
            self,
            system_text="\n\n".join(filter(None, (self.system_text, system_text))),
            recall_hint=" ".join(filter(None, (self.recall_hint, recall_hint))),
        )


@dataclass(frozen=True)
class HeadCopy:
    """For the inspector: the head as the client sent it and as the engine got it, in JSON."""

    id: bytes
    content: bytes


@dataclass(frozen=True)
class Head:
    """A head in canonical form."""

    tools: Sequence[Tool]
    messages: Sequence[Message]
    # How many of the client's messages it replaces.
    length: int
    # Empty when the recall tool is not among the tools.
    recall_name: str
    digest: str
    tokens_before: int
    tokens_after: int
    copy: HeadCopy
    # Text that the client marked as changing on every request. It moves to the end of the prompt.
    per_request: str
    per_request_tokens: int
    # The names of the tools that are listed without their schemas.
    deferred: frozenset[str] = frozenset()

    @property
    def used_tokens(self) -> int:
        """The size of a prompt that holds nothing but this head, with a guess at the template's tokens."""
        template = TEMPLATE_HEAD_TOKENS + TEMPLATE_TOKENS * len(self.messages)
        return self.tokens_after + self.per_request_tokens + template
