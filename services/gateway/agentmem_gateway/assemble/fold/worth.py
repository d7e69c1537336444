"""Which results a fold drops first, because they are stale, and which it keeps longest."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from posixpath import basename

from agentmem_gateway.assemble.showing import because_it_is
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.purpose import Material

# A file counts as being worked on while one of this many of the latest calls names it.
_RECENT_CALLS = 30
# A short answer that stands in place of the text that was asked for.
_NO_NEWS = re.compile(
    r"(?=.{0,400}\Z).*?\b(?:unchanged|not changed|already|error)\b", re.IGNORECASE | re.DOTALL
)


@dataclass
class Worth:
    """Positions of results, each list from the latest back."""

    # The same call was made again, or the whole file was read again.
    superseded: list[int] = field(default_factory=list)
    # The file has been edited since.
    outdated: list[int] = field(default_factory=list)
    # What the user answered to a question, and the tools that the client has loaded.
    binding: list[int] = field(default_factory=list)
    # Both are shown whole. Files are in the order in which calls last named them.
    instructions: list[int] = field(default_factory=list)
    files: list[int] = field(default_factory=list)


class _Paths:
    """One call may give a file's absolute path, and another its relative path."""

    def __init__(self) -> None:
        self._by_name = defaultdict[str, set[str]](set)

    def add(self, paths: tuple[str, ...]) -> None:
        for path in paths:
            self._by_name[basename(path)].add(f"/{path.lstrip('/')}")

    def has_all(self, paths: tuple[str, ...]) -> bool:
        return bool(paths) and all(
            any(
                f"/{path}".endswith(known) or known.endswith(f"/{path}")
                for known in self._by_name[basename(path)]
            )
            for path in paths
        )


def judge(conversation: Conversation) -> Worth:
    worth, actions, read, edited = Worth(), set[str](), _Paths(), _Paths()
    positions = sorted(conversation.origins, reverse=True)
    recent = [conversation.origins[position].call.arguments for position in positions[:_RECENT_CALLS]]
    last_named: dict[int, int] = {}
    for position in positions:
        if not _is_in_prompt(conversation, position) and position < conversation.fold.cut:
            continue
        origin = conversation.origins[position]
        purpose = conversation.purpose(position)
        rendering = conversation.nodes[position].rendering
        reason = rendering.decision.reason if rendering.decision else ""
        if purpose.material is Material.ANSWER or conversation.wire.loads_tools(conversation.sent[position]):
            if not rendering.shown and _is_in_prompt(conversation, position) and origin.called_at < position:
                worth.binding.append(position)
        elif purpose.action in actions or read.has_all(purpose.reads):
            worth.superseded.append(position)
        elif edited.has_all(purpose.reads):
            worth.outdated.append(position)
        elif not rendering.shown and _is_in_prompt(conversation, position) and origin.called_at < position:
            names = [basename(path) for path in purpose.reads]
            ages = [age for age, arguments in enumerate(recent) if any(name in arguments for name in names)]
            instructs = Material.INSTRUCTIONS in (purpose.material, None if reason else purpose.presumed)
            if instructs or reason == because_it_is(Material.INSTRUCTIONS):
                worth.instructions.append(position)
            elif purpose.material is Material.FILE and ages:
                last_named[position] = ages[0]
        # A result that only points to an earlier one cannot replace it.
        points_back = bool(rendering.shown) and not rendering.shown[0].units
        if not points_back and not (purpose.material and _NO_NEWS.match(conversation.sent[position].text)):
            actions.add(purpose.action)
            if not purpose.is_partial and not rendering.shown:
                read.add(purpose.reads)
        edited.add(purpose.edits)
    worth.files = sorted(last_named, key=last_named.__getitem__)
    return worth


def _is_in_prompt(conversation: Conversation, position: int) -> bool:
    fold, sent = conversation.fold, conversation.sent[position]
    if position >= fold.cut:
        return position not in fold.stand_ins or not fold.stand_ins[position].shown
    kept = [message.text for message in fold.opening if message.call_id == sent.call_id]
    return bool(kept) and (sent.text in kept or conversation.in_full(position).text in kept)
