"""Planning a fold: which messages get stand-ins, and which move into a segment."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from agentmem_gateway.assemble.fold.stand_ins import UNSTORED, make_stand_in
from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.history import routine_messages
from agentmem_gateway.conversation.stored import StandIn
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS, media_tokens
from agentmem_gateway.wire.message import Message

# Shares of the room that the target leaves beside the head: for the latest steps, and for the outline.
_LATEST_SHARE = 0.4
_OUTLINE_SHARE = 0.1
_OUTLINE_TOKENS = range(200, 1500)
# Shares of the room that the limit leaves beside the head: for the task, and for all kept instructions.
# With larger shares, one fold would follow another too soon.
_TASK_SHARE = 0.8
_INSTRUCTIONS_SHARE = 0.45
# The task may follow a greeting or a description of the environment, so this many come first.
_EARLY_MESSAGES = 3
# For the recall call that holds the outline, and for the stub of a reply between two instructions.
_CALL_TOKENS = 40 + 2 * TEMPLATE_TOKENS
STUB_TOKENS = 40


@dataclass
class Plan:
    cut: int
    outline_tokens: int
    # The positions before the cut whose messages stay word for word.
    instructions: list[int] = field(default_factory=list)
    # The positions that get a stand-in.
    shortened: list[int] = field(default_factory=list)
    # A later copy of a result only points to its first view. When that view is folded, it moves to the copy.
    moved_views: dict[int, StandIn] = field(default_factory=dict)
    # The size of the prompt after the fold.
    tokens: int = 0


class Planner:
    def __init__(self, conversation: Conversation, limit: int, target: int, fold_tokens: int) -> None:
        """The whole prompt must fit `limit`, and should come down to `target`.

        `fold_tokens` is the request's own limit, before any hidden rounds took their share of it.
        """
        self._conversation, self._fold, self._fold_tokens = conversation, conversation.fold, fold_tokens
        head_tokens = conversation.head.used_tokens
        self._limit = limit - head_tokens
        self._target = max(target - head_tokens, self._limit // 3)
        self._sizes, self._routine = list(conversation.sizes), routine_messages(conversation.sent)
        self._opening_tokens = 0
        if self._fold.cut:
            self._opening_tokens, self._sizes[0] = self._sizes[0], 0
        outline = min(max(int(self._target * _OUTLINE_SHARE), _OUTLINE_TOKENS.start), _OUTLINE_TOKENS.stop)
        self._plan = Plan(self._fold.cut, outline)

    def plan(self) -> Plan:
        sent, plan = self._conversation.sent, self._plan
        cuts = [cut for cut in _possible_cuts(sent) if cut > self._fold.cut]
        steps = [cut for cut in cuts if sent[cut].role == "assistant"]
        latest = self._start_of_latest_steps(steps)
        self._move_views(latest)
        self._shorten(range(self._fold.cut, latest), self._target)
        self._move_cut([step for step in steps if step <= latest], self._target)
        # The latest steps, and then the results that the model is waiting for, give way only to the limit.
        self._shorten(range(latest, steps[-1] if steps else 0), self._limit)
        self._move_cut([cut for cut in cuts if cut > plan.cut], self._limit)
        largest_first = sorted(range(plan.cut, len(sent)), key=lambda position: -self._sizes[position])
        self._shorten(largest_first, self._limit)
        plan.shortened = [position for position in plan.shortened if position >= plan.cut]
        plan.moved_views = {
            position: view
            for position, view in plan.moved_views.items()
            if position >= plan.cut and position not in plan.shortened
        }
        plan.tokens = self._conversation.head.used_tokens + self._total()
        return plan

    def _total(self) -> int:
        return self._opening_tokens + sum(self._sizes[self._plan.cut :])

    def _start_of_latest_steps(self, steps: list[int]) -> int:
        """The steps from here on, at least the last step, stay as they are if the limit allows."""
        latest = steps[-1] if steps else len(self._sizes)
        for step in reversed(steps):
            if sum(self._sizes[step:]) > self._target * _LATEST_SHARE:
                break
            latest = step
        return latest

    def _move_views(self, latest: int) -> None:
        nodes, view_positions = self._conversation.nodes, dict[str, int]()
        for position in self._conversation.origins:
            shown = nodes[position].rendering.shown
            if not shown or position < self._fold.cut or position in self._fold.stand_ins:
                continue
            if position < latest and shown[0].units:
                view_positions.setdefault(shown[0].digest, position)
            elif position >= latest and not shown[0].units and shown[0].digest in view_positions:
                view = nodes[view_positions.pop(shown[0].digest)].rendering
                message = self._conversation.wire.with_text(nodes[position].sent, view.own.text)
                self._plan.moved_views[position] = StandIn(message, view.tokens_after, view.shown)
                self._sizes[position] = view.tokens_after + TEMPLATE_TOKENS

    def _shorten(self, positions: Iterable[int], goal: int) -> None:
        """Plans stand-ins for these positions, in order, until the goal is reached."""
        excess, done = self._total() - goal, set(self._plan.shortened)
        for position in positions:
            if excess <= 0:
                return
            if position < self._plan.cut or position in done:
                continue
            if not (
                stand_in := make_stand_in(self._conversation, position, lambda _: UNSTORED, self._fold_tokens)
            ):
                continue
            kept = stand_in.tokens + TEMPLATE_TOKENS + media_tokens(self._conversation.sent[position])
            # A message that already has a stand-in would save only a few digits, which is not worth it.
            if (saved := self._sizes[position] - kept) > TEMPLATE_TOKENS:
                self._plan.shortened.append(position)
                self._sizes[position] -= saved
                excess -= saved

    def _move_cut(self, cuts: list[int], goal: int) -> None:
        """Moves the cut to the first of these that reaches the goal, or else to the one that gains most."""
        plan, best = self._plan, self._total()
        rest, passed = best - self._opening_tokens, plan.cut
        for cut in cuts:
            if best <= goal:
                return
            rest, passed = rest - sum(self._sizes[passed:cut]), cut
            if rest > goal and cut != cuts[-1]:
                continue
            instructions, tokens = self._instructions(cut, self._limit - rest)
            opening_tokens = tokens + plan.outline_tokens + _CALL_TOKENS
            if opening_tokens + rest < best:
                plan.cut, plan.instructions = cut, instructions
                self._opening_tokens, best = opening_tokens, opening_tokens + rest

    def _instructions(self, cut: int, room: int) -> tuple[list[int], int]:
        """Which user and system messages before the cut stay, and their size.

        The user's last message always stays. Then, while they fit: the messages that opened the
        conversation, the current task, the first few instructions, and the rest from the latest back.
        Messages that a program wrote in the user's role come last.
        """
        nodes = self._conversation.nodes
        given = [
            position for position in range(cut) if nodes[position].sent.role not in ("assistant", "tool")
        ]
        asked = [position for position, node in enumerate(nodes) if node.sent.role == "user"]
        last, task = asked[-1:], [position for position in asked if position not in self._routine][-1:]
        opening = [position for index, position in enumerate(given) if position == index] or given[:1]
        rest = sorted([*given[:_EARLY_MESSAGES], *reversed(given)], key=self._routine.__contains__)
        kept, used = [], 0
        for position in dict.fromkeys([*last, *opening, *task, *rest]):
            if position >= cut:
                continue
            node = nodes[position]
            tokens = (
                node.rendering.tokens_before + media_tokens(node.sent) + 2 * TEMPLATE_TOKENS + STUB_TOKENS
            )
            # Only the task and the opening messages may take room from the latest steps.
            if position in opening or position in task:
                allowed = self._limit * _TASK_SHARE
            else:
                allowed = min(room, self._limit * _INSTRUCTIONS_SHARE)
            if position in last or used + tokens <= allowed:
                kept.append(position)
                used += tokens
        return sorted(kept), used


def _possible_cuts(sent: Sequence[Message]) -> list[int]:
    """The positions at which a cut does not separate a call from its result."""
    cuts, result_follows = [], False
    for position in reversed(range(len(sent))):
        role = sent[position].role
        result_follows = role == "tool" or (result_follows and role != "assistant")
        if not result_follows:
            cuts.append(position)
    return cuts[::-1]
