"""A request's messages after the head, with what each has become."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentmem_gateway.fold import NO_FOLD, Fold
from agentmem_gateway.history import Result
from agentmem_gateway.messages import media_tokens, text_of
from agentmem_gateway.prompt import TEMPLATE_TOKENS, Prompt, Setup
from agentmem_gateway.rendering import Rendering
from agentmem_gateway.store import Draft
from agentmem_kv.text import JsonObject

_INLINE_CHARS = 100_000


def latest_fold(renderings: Sequence[Rendering]) -> Fold:
    return next((each.fold for each in reversed(renderings) if each.fold), NO_FOLD)


@dataclass
class Conversation:
    """The lists run parallel, with an entry for each message."""

    setup: Setup
    sent: list[JsonObject]
    root_id: bytes
    ids: list[bytes]
    # Equal for equal messages, wherever they stand. They hold for this process only.
    prints: list[int]
    results: dict[int, Result]
    renderings: list[Rendering]
    # The positions that no earlier request has rendered, and the records that go with them.
    new: list[int]
    records: list[Draft] = field(default_factory=list)
    # If this request made a fold: the first position that it changed.
    folded_from: int | None = None

    @property
    def fold(self) -> Fold:
        return latest_fold(self.renderings)

    @property
    def id(self) -> bytes:
        return self.ids[0] if self.ids else self.root_id

    @property
    def last_reply(self) -> int:
        """The position of the latest assistant message, or -1."""
        places = reversed(range(len(self.sent)))
        return next((at for at in places if self.sent[at]["role"] == "assistant"), -1)

    def sizes(self) -> list[int]:
        """Each message's tokens in the prompt, with the template's. A fold's opening is the first's."""
        fold = self.fold
        sizes = [0] * fold.cut + [
            each.tokens_after + TEMPLATE_TOKENS * len(each.messages) for each in self.renderings[fold.cut :]
        ]
        for position, each in fold.stand_ins.items():
            sizes[position] = each.tokens + TEMPLATE_TOKENS
        for position in range(fold.cut, len(sizes)):
            sizes[position] += media_tokens(self.sent[position])
        if fold.cut:
            sizes[0] = fold.opening_tokens + sum(
                TEMPLATE_TOKENS + media_tokens(each) for each in fold.opening
            )
        return sizes

    def used_tokens(self) -> int:
        return self.setup.head_tokens + sum(self.sizes())

    def prompt(self) -> Prompt:
        fold, last = self.fold, len(self.sent) - 1
        prompt = Prompt(self.setup, self.id, self.ids[-1] if self.ids else self.root_id, fold.segments)
        for earlier in filter(None, (each.fold for each in self.renderings)):
            prompt.note_known(earlier.quoted)
            prompt.folded.update(each.original.digest for each in earlier.segments)
        prompt.add(fold.opening, fold.opening_tokens)
        for position, (rendering, message) in enumerate(zip(self.renderings, self.sent, strict=True)):
            prompt.tokens_before += rendering.tokens_before
            stand_in = fold.stand_ins.get(position)
            if position >= fold.cut and not stand_in:
                prompt.add(
                    rendering.replay(message, is_last=position == last),
                    rendering.tokens_after,
                    rendering.own_index,
                )
                prompt.note_shown(rendering.shown)
            else:  # What was folded can still be recalled, and its units count as unseen again.
                prompt.note_shown(each.named_only() for each in rendering.shown)
                if position < fold.cut and self.stays_apart(position):
                    prompt.folded_apart.append(rendering.shown[0])
                if stand_in:
                    prompt.add([stand_in.message], stand_in.tokens, 0)
                    prompt.note_shown(stand_in.shown)
        prompt.add_per_request_text()
        return prompt

    def stays_apart(self, position: int) -> bool:
        """Whether a segment holds this result by its view, which names its reference."""
        is_view = position in self.results and bool(self.renderings[position].shown)
        return is_view and len(text_of(self.sent[position])) > _INLINE_CHARS

    def draft(self, position: int) -> Draft:
        parent_id = self.ids[position - 1] if position else self.root_id
        call = self.results[position].call if position in self.results else None
        return Draft(self.ids[position], self.renderings[position], parent_id, self.id, call)
