"""A request's messages, each with what it has become for the engine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from agentmem_gateway.conversation import listing
from agentmem_gateway.conversation.draft import Draft
from agentmem_gateway.conversation.head import Head
from agentmem_gateway.conversation.history import Origin
from agentmem_gateway.conversation.known_clients import is_from_the_user
from agentmem_gateway.conversation.listing import Line
from agentmem_gateway.conversation.purpose import Material, Purpose, find_purpose
from agentmem_gateway.conversation.stored import Fold, Pointer, Rendering, Shown
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS, media_tokens
from agentmem_gateway.wire.message import Message
from agentmem_gateway.wire.protocol import Request, Wire
from agentmem_kv.internal.v1.retriever_pb2 import Style
from agentmem_kv.tokens import TokenCounter

# A segment holds the view of a result that is longer than this, and not the result's whole text.
_SEGMENT_RESULT_CHARS = 100_000
_NO_FOLD = Fold()


@dataclass(frozen=True, slots=True)
class Node:
    """One of the client's messages after the head."""

    id: bytes
    sent: Message
    # Equal for equal messages, wherever they stand. It is valid in this process only.
    fingerprint: int
    rendering: Rendering
    # Whether no earlier request has rendered it.
    is_new: bool

    @property
    def extra_tokens(self) -> int:
        """What it adds to the prompt beside its text. A stand-in keeps this."""
        return media_tokens(self.rendering.own) + self.rendering.uncounted_tokens


@dataclass(frozen=True)
class Conversation:
    """It never changes. A step returns new renderings, and `with_renderings` applies them."""

    tenant: str
    owner: str
    request: Request
    head: Head
    counter: TokenCounter
    namespace_id: bytes
    root_id: bytes
    nodes: Sequence[Node]
    # For each tool result, by its position among the nodes.
    origins: Mapping[int, Origin]
    # If this request made a fold: the conversation as it was before.
    unfolded: "Conversation | None" = None
    # How the user messages start that hold a program's output.
    output_markers: tuple[str, ...] = ()
    # All versions of one request's conversation share this.
    _purposes: dict[int, Purpose] = field(default_factory=dict, compare=False)

    def with_renderings(self, renderings: Mapping[int, Rendering]) -> "Conversation":
        if not renderings:
            return self
        nodes = list(self.nodes)
        for position, rendering in renderings.items():
            nodes[position] = replace(nodes[position], rendering=rendering)
        return replace(self, nodes=nodes)

    @property
    def wire(self) -> Wire:
        return self.request.wire

    @property
    def id(self) -> bytes:
        return self.nodes[0].id if self.nodes else self.root_id

    @property
    def tip_id(self) -> bytes:
        return self.parent_id(len(self.nodes))

    def parent_id(self, position: int) -> bytes:
        return self.nodes[position - 1].id if position else self.root_id

    @cached_property
    def sent(self) -> Sequence[Message]:
        return [node.sent for node in self.nodes]

    @cached_property
    def new_positions(self) -> Sequence[int]:
        return [position for position, node in enumerate(self.nodes) if node.is_new]

    @cached_property
    def new_results(self) -> Sequence[int]:
        return [at for at in self.new_positions if at in self.origins and at >= self.fold.cut]

    def purpose(self, position: int) -> Purpose:
        """What the result at this position was asked for."""
        if position not in self._purposes:
            purpose = find_purpose(self.origins[position].call, self.request.tools)
            if is_from_the_user(self.nodes[position].sent.text):
                purpose = replace(purpose, material=Material.ANSWER)
            self._purposes[position] = purpose
        return self._purposes[position]

    def lines(self, position: int) -> list[Line]:
        """The lines of a result as the client sent it, each parted from any number that its tool gave it."""
        text = self.nodes[position].sent.text
        is_numbered = listing.has_numbers(text, self.purpose(position))
        return listing.read_lines(text) if is_numbered else [*map(Line, text.split("\n"))]

    def shows_whole(self, position: int) -> bool:
        """Whether the prompt has all of this result, which must be past the fold's cut."""
        return not self.shown_at(position)

    @cached_property
    def shortened(self) -> Collection[int]:
        """The positions of the results that were rendered whole, but in a shorter form."""
        renderings = ((position, self.nodes[position].rendering) for position in self.origins)
        return {at for at, own in renderings if not own.shown and own.tokens_after < own.tokens_before}

    @cached_property
    def pointers(self) -> Mapping[int, Sequence[Pointer]]:
        """The pointers that the prompt holds, by the position of their result."""
        return {
            position: pointers
            for position in self.origins
            if position >= self.fold.cut and position not in self.fold.stand_ins
            if (pointers := self.nodes[position].rendering.pointers)
        }

    def in_full(self, position: int) -> Message:
        """A result that was rendered whole, with the lines in place of its pointers."""
        rendering = self.nodes[position].rendering
        text = rendering.own.text
        for pointer in rendering.pointers:
            text = text.replace(pointer.marker, pointer.text, 1)
        message = self.wire.with_text(rendering.own, text) if rendering.pointers else rendering.own
        return self.wire.replay(message, self.nodes[position].sent)

    @cached_property
    def fold(self) -> Fold:
        return latest_fold([node.rendering for node in self.nodes])

    @cached_property
    def last_reply(self) -> int:
        """The position of the latest assistant message, or -1."""
        positions = reversed(range(len(self.nodes)))
        return next((position for position in positions if self.nodes[position].sent.role == "assistant"), -1)

    @cached_property
    def sizes(self) -> Sequence[int]:
        """Each node's tokens in the prompt, with the template's. A fold's opening counts as position 0."""
        fold, sizes = self.fold, [0] * self.fold.cut
        for position, node in enumerate(self.nodes[fold.cut :], fold.cut):
            if stand_in := fold.stand_ins.get(position):
                tokens = stand_in.tokens + TEMPLATE_TOKENS
            else:
                tokens = node.rendering.tokens_after + TEMPLATE_TOKENS * len(node.rendering.messages)
            sizes.append(tokens + node.extra_tokens)
        if fold.cut:
            sizes[0] = fold.opening_tokens + sum(
                TEMPLATE_TOKENS + media_tokens(kept) for kept in fold.opening
            )
        return sizes

    @property
    def used_tokens(self) -> int:
        return self.head.used_tokens + sum(self.sizes)

    def shown_at(self, position: int) -> tuple[Shown, ...]:
        """The originals that the prompt names at this position, which must be past the fold's cut."""
        return (self.fold.stand_ins.get(position) or self.nodes[position].rendering).shown

    def is_output(self, position: int) -> bool:
        """Whether this user message is wholly a step's output, by the operator's markers."""
        sent = self.nodes[position].sent
        texts = [part.text for part in sent.parts or () if part.text] or [sent.text]
        follows_reply = position > 0 and self.nodes[position - 1].sent.role == "assistant"
        is_marked = all(text.lstrip().startswith(self.output_markers) for text in texts)
        return sent.role == "user" and follows_reply and is_marked

    def is_too_long_for_segment(self, position: int) -> bool:
        node = self.nodes[position]
        is_view = position in self.origins and bool(node.rendering.shown)
        return is_view and len(node.sent.text) > _SEGMENT_RESULT_CHARS

    def style(self, budget_tokens: int) -> Style:
        """How the retriever is to write an excerpt for this conversation."""
        return Style(
            budget_tokens=budget_tokens, tokenizer=self.counter.name, recall_tool=self.head.recall_name
        )

    def draft(self, position: int) -> Draft:
        node, origin = self.nodes[position], self.origins.get(position)
        return Draft(
            node.id, node.rendering, self.parent_id(position), self.id, origin.call if origin else None
        )


def latest_fold(renderings: Sequence[Rendering]) -> Fold:
    return next((rendering.fold for rendering in reversed(renderings) if rendering.fold), None) or _NO_FOLD
