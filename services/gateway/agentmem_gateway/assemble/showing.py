"""Deciding how much of each new result the model sees, as far as the call and the room can tell."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.purpose import Material, Purpose
from agentmem_gateway.conversation.tokens import Limits
from agentmem_kv.settings import Settings, ToolPolicy

# A view may cost a recall round. So it is used only in place of a text that is this many times its budget.
_WORTH_A_VIEW = 2.5
# Of the room that a fold leaves beside the head, this share may go to the complete results of one step.
_STEP_SHARE = 0.75
# The room that is assumed if the engine does not tell its window.
_UNKNOWN_ROOM_TOKENS = 100_000
_WORD = re.compile(r"\w[\w.-]*\w")
_MAX_WORDS = 200
# The start of JSON, or of a Python object as it is printed.
_ENCODED = re.compile(r"\s*(?:[\[{]|\w+[=(])")
_NAMES_PLACES = re.compile(r"""["'](?:file|path|uri)\w*["']""", re.IGNORECASE)
# A question that no excerpt of a document can answer.
_WANTS_ALL = re.compile(
    r"\b(?:list|enumerate|review|proofread|summari[sz]e|translate|rewrite|audit|outline"
    r"|(?:go|read) through)\b",
    re.IGNORECASE,
)
_BY_POLICY = "tool_policies says so"


@dataclass(frozen=True)
class Whole:
    """The result stays as it is."""

    reason: str


@dataclass(frozen=True)
class Hint:
    """The retriever decides, from the content and within these sizes."""

    view_tokens: int
    # The most that may be shown complete: of data, and of what turns out to be working material.
    data_tokens: int = 0
    working_tokens: int = 0
    first_line: int = 0
    # Why, if it becomes a view.
    reason: str = ""
    # The working material that it counts as, if it turns out to be running text.
    presumed: str = ""


def decide(conversation: Conversation, settings: Settings, limits: Limits) -> dict[int, Whole | Hint]:
    """For each new result that is not short, by its position."""
    sizes = {
        position: tokens
        for position in conversation.new_results
        if not conversation.wire.loads_tools(conversation.sent[position])
        if (tokens := conversation.nodes[position].rendering.tokens_after)
        > (_policy(conversation, settings, position).threshold_tokens or settings.threshold_tokens)
    }
    purposes = {position: conversation.purpose(position) for position in sizes}
    if not limits.may_shorten:
        return _only_to_fit(conversation, settings, limits, purposes)
    room = (
        max(limits.fold_tokens - conversation.head.used_tokens, 0)
        if limits.fold_tokens
        else _UNKNOWN_ROOM_TOKENS
    )
    most = math.inf if settings.whole_tokens is None else settings.whole_tokens
    decided, left = dict[int, Whole | Hint](), dict[int, float]()
    for position in by_match(conversation, list(sizes)):
        step = conversation.origins[position].step
        ceiling = min(most, left.setdefault(step, room * _STEP_SHARE))
        decided[position] = decision = _decide_one(
            conversation, settings, position, purposes[position], int(ceiling)
        )
        if isinstance(decision, Whole) or sizes[position] <= ceiling:
            left[step] = max(left[step] - sizes[position], 0)
    return decided


def _decide_one(
    conversation: Conversation, settings: Settings, position: int, purpose: Purpose, ceiling: int
) -> Whole | Hint:
    node, view_tokens = conversation.nodes[position], _view_tokens(conversation, settings, position)
    if policy := settings.tool_policies.get(conversation.origins[position].call.name):
        return (
            Hint(view_tokens, 0, 0, purpose.first_line, _BY_POLICY) if policy.offload else Whole(_BY_POLICY)
        )
    # Hits are not copied, so those that come as JSON are better compacted. Without places, they are records.
    is_encoded = purpose.material is Material.HITS and _ENCODED.match(node.sent.text)
    if not purpose.material or (is_encoded and not _NAMES_PLACES.search(node.sent.text, 0, 2000)):
        data_tokens = min(ceiling, int(settings.view_budget * _WORTH_A_VIEW))
        reason = f"it is data, and even compacted it takes over {data_tokens:,} tokens"
        wants_all = _WANTS_ALL.search(conversation.origins[position].question[:5000])
        presumed = purpose.presumed or (Material.DOCUMENT if wants_all else "")
        return Hint(view_tokens, data_tokens, ceiling, purpose.first_line, reason, presumed)
    if node.rendering.tokens_after <= ceiling and not is_encoded:
        return Whole(because_it_is(purpose.material))
    reason = because_it_is(purpose.material, over_tokens=ceiling)
    return Hint(view_tokens, ceiling, ceiling, purpose.first_line, reason)


def _only_to_fit(
    conversation: Conversation, settings: Settings, limits: Limits, purposes: dict[int, Purpose]
) -> dict[int, Whole | Hint]:
    """The model cannot recall the rest, so only as many results as needed go: data first, largest first."""
    excess, decided = 0, dict[int, Whole | Hint]()
    if context_tokens := limits.context_tokens:
        room = min(context_tokens - (limits.reply_tokens or 0), limits.fold_tokens or context_tokens)
        excess = conversation.used_tokens - room
    sizes = {position: conversation.nodes[position].rendering.tokens_after for position in purposes}
    for position in sorted(purposes, key=lambda at: (bool(purposes[at].material), -sizes[at])):
        if not _policy(conversation, settings, position).offload:
            decided[position] = Whole(_BY_POLICY)
        elif excess <= 0:
            decided[position] = Whole("the model cannot call recall")
        else:
            view_tokens, reason = _view_tokens(conversation, settings, position), "the prompt would not fit"
            decided[position] = Hint(view_tokens, 0, 0, purposes[position].first_line, reason)
            excess -= sizes[position] - view_tokens
    return decided


def because_it_is(material: str, over_tokens: int | None = None) -> str:
    return f"it is {material}" + ("" if over_tokens is None else f", but takes over {over_tokens:,} tokens")


def _policy(conversation: Conversation, settings: Settings, position: int) -> ToolPolicy:
    return settings.tool_policies.get(conversation.origins[position].call.name) or ToolPolicy()


def _view_tokens(conversation: Conversation, settings: Settings, position: int) -> int:
    allowed = _policy(conversation, settings, position).view_budget or settings.view_budget
    return min(allowed, conversation.nodes[position].rendering.tokens_before // 2)


def by_match(conversation: Conversation, positions: Sequence[int]) -> list[int]:
    """These results in the order in which they deserve room.

    First come those that hold words of the question which few of the others hold. Then the smaller.
    """
    if len(positions) < 2:
        return list(positions)
    renderings = {position: conversation.nodes[position].rendering for position in positions}
    texts = {position: rendering.own.text[:100_000].lower() for position, rendering in renderings.items()}
    question = conversation.origins[max(positions)].question.lower()
    scores = dict.fromkeys(positions, 0.0)
    for word in list(dict.fromkeys(_WORD.findall(question[:20_000])))[:_MAX_WORDS]:
        holders = [position for position, text in texts.items() if word in text]
        for position in holders:
            scores[position] += math.log(len(positions) / len(holders))
    return sorted(positions, key=lambda position: (-scores[position], renderings[position].tokens_after))
