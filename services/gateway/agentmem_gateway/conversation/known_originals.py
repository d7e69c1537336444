"""The originals that the model has been told of, and how much of each it has seen."""

from collections.abc import Iterable
from dataclasses import replace

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.stored import Shown


class KnownOriginals:
    def __init__(self, conversation: Conversation) -> None:
        # The most recently shown original is last.
        self.by_digest: dict[str, Shown] = {}
        # The digests of all segments, also of those that have been merged into a later segment.
        self.segments: set[str] = set()
        # The digests that a search of the folded steps must cover.
        self._folded: list[str] = []
        for earlier_fold in filter(None, (node.rendering.fold for node in conversation.nodes)):
            for shown in earlier_fold.quoted:
                self.by_digest.setdefault(shown.digest, shown.named_only())
            self.segments.update(segment.original.digest for segment in earlier_fold.segments)
        fold = conversation.fold
        for position, node in enumerate(conversation.nodes):
            stand_in = fold.stand_ins.get(position)
            if position >= fold.cut and not stand_in:
                self.add(node.rendering.shown)
                continue
            # A folded result can still be recalled. Its units have left the prompt, so they count as unseen.
            self.add(shown.named_only() for shown in node.rendering.shown)
            if stand_in:
                self.add(stand_in.shown)
            if position < fold.cut and conversation.is_too_long_for_segment(position):
                self._folded.append(node.rendering.shown[0].digest)
        self._folded += [segment.original.digest for segment in fold.segments]

    def add(self, originals: Iterable[Shown]) -> None:
        for shown in originals:
            if earlier := self.by_digest.pop(shown.digest, None):
                shown = replace(
                    shown,
                    units=earlier.units + shown.units,
                    first_line=shown.first_line or earlier.first_line,
                )
            self.by_digest[shown.digest] = shown

    def folded(self) -> list[Shown]:
        """The current segments, and the folded results that were too long to be part of a segment."""
        return [self.by_digest[digest] for digest in dict.fromkeys(self._folded)]

    def find(self, digits: str) -> Shown | None:
        """The one original whose digest starts with these digits."""
        digits = digits.lower()
        matches = [shown for shown in self.by_digest.values() if shown.digest.startswith(digits)]
        if len(matches) > 1:
            matches = [shown for shown in matches if shown.reference.endswith(f"/{digits}")]
        return matches[0] if matches else None
