"""Planning a fold: which messages get stand-ins, and which move into a segment."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from agentmem_gateway.assemble.fold.stand_ins import UNSTORED, make_stand_in
from agentmem_gateway.assemble.fold.worth import judge
from agentmem_gateway.assemble.showing import by_match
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
# Shares of the same room, for results that stay whole: loaded instructions, and those with the files at hand.
_LOADED_SHARE = 0.45
_FILES_SHARE = 0.35
# How far, as a share of that room, a fold may stay above its target in order to keep a longer prefix.
_SLACK_SHARE = 0.05
# The task may follow a greeting or a description of the environment, so this many come first.
_EARLY_MESSAGES = 3
# For the recall call that holds the outline, and for the stub of a reply between two instructions.
_CALL_TOKENS = 40 + 2 * TEMPLATE_TOKENS
STUB_TOKENS = 40
# About the most messages that the search for a cut looks at.
_LOOKS = 400_000


@dataclass
class Plan:
    cut: int
    outline_tokens: int
    # The positions before the cut whose messages stay word for word.
    instructions: list[int] = field(default_factory=list)
    # The positions before the cut of results that stay too, each with its call.
    carried: list[int] = field(default_factory=list)
    # The positions that get a stand-in.
    shortened: list[int] = field(default_factory=list)
    # A later copy of a result only points to its first view. When that view is folded, it moves to the copy.
    # So do the lines that a pointer stands for.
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
        self._routine.update(filter(conversation.is_output, range(len(conversation.nodes))))
        sent = conversation.sent
        # The user and system messages, the user's last one, and the user's last one that a person wrote.
        self._given = [
            position
            for position, message in enumerate(sent)
            if message.role not in ("assistant", "tool") and not conversation.is_output(position)
        ]
        asked = [position for position, message in enumerate(sent) if message.role == "user"]
        self._last, self._task = asked[-1:], [at for at in asked if at not in self._routine][-1:]
        self._loads = [at for at in self._given if conversation.wire.loads_tools(sent[at])]
        # What a pointer points to may leave the prompt, so the plan reckons with the lines themselves.
        for position in conversation.pointers:
            node = conversation.nodes[position]
            self._sizes[position] = self._in_full(position).tokens + TEMPLATE_TOKENS + node.extra_tokens
        self._planned_from = list(self._sizes)
        self._opening_tokens = 0
        if self._fold.cut:
            self._opening_tokens, self._sizes[0] = self._sizes[0], 0
        outline = min(max(int(self._target * _OUTLINE_SHARE), _OUTLINE_TOKENS.start), _OUTLINE_TOKENS.stop)
        self._plan = Plan(self._fold.cut, outline)
        self._worth = judge(conversation)
        self._protected = self._to_protect()

    def plan(self) -> Plan:
        sent, plan = self._conversation.sent, self._plan
        inside_loads = {at + 1 for at in self._loads}.intersection(self._loads)
        cuts = [cut for cut in _possible_cuts(sent) if cut > self._fold.cut and cut not in inside_loads]
        steps = [cut for cut in cuts if sent[cut].role == "assistant"]
        latest = self._start_of_latest_steps(steps)
        self._move_views(latest)
        self._shorten_older(latest)
        if self._total() > self._target + self._limit * _SLACK_SHARE:
            self._move_cut([step for step in steps if step <= latest], self._target)
        self._spare_the_start()
        # The rest gives way only to the limit: the latest steps, then the protected results, and last the
        # results that the model is waiting for. Of those, the ones that match the question go last.
        last_step = steps[-1] if steps else 0
        self._shorten([at for at in range(latest, last_step) if at not in self._protected], self._limit)
        self._move_cut([cut for cut in cuts if cut > plan.cut], self._limit)
        self._shorten([at for at in reversed(self._protected) if at < last_step], self._limit)
        left = range(plan.cut, len(sent))
        results = by_match(self._conversation, [at for at in left if at in self._conversation.origins])
        others = sorted(set(left).difference(results), key=lambda position: -self._sizes[position])
        self._shorten([*others, *reversed(results)], self._limit)
        plan.shortened = [position for position in plan.shortened if position >= plan.cut]
        plan.moved_views = {
            position: view
            for position, view in plan.moved_views.items()
            if position >= plan.cut and position not in plan.shortened
        }
        self._mend_pointers()
        plan.tokens = self._conversation.head.used_tokens + self._total()
        return plan

    def _to_protect(self) -> list[int]:
        """The results that stay whole if the limit allows, the most precious first."""
        protected, used = [], 0
        for positions, share in (
            (self._worth.binding, _TASK_SHARE),
            (self._worth.instructions, _LOADED_SHARE),
            (self._worth.files, _FILES_SHARE),
        ):
            for position in positions:
                if used + (tokens := self._carried_tokens(position)) <= self._limit * share:
                    protected.append(position)
                    used += tokens
        return protected

    def _carried_tokens(self, position: int) -> int:
        """At most what a result and the message with its call take."""
        nodes = self._conversation.nodes
        call, result = nodes[self._conversation.origins[position].called_at], nodes[position]
        tokens = call.rendering.tokens_before + self._in_full(position).tokens
        return tokens + media_tokens(call.sent) + result.extra_tokens + STUB_TOKENS + 2 * TEMPLATE_TOKENS

    def _in_full(self, position: int) -> StandIn:
        rendering = self._conversation.nodes[position].rendering
        added = sum(self._conversation.counter.size(pointer.text) for pointer in rendering.pointers)
        return StandIn(self._conversation.in_full(position), rendering.tokens_after + added)

    def _mend_pointers(self) -> None:
        """A result keeps its pointers only if all that they point to stays where it is."""
        plan, gone = self._plan, set(self._plan.shortened)
        for position, pointers in self._conversation.pointers.items():
            if position < plan.cut or position in gone:
                continue
            if any(pointer.source < plan.cut or pointer.source in gone for pointer in pointers):
                plan.moved_views[position] = self._in_full(position)
            else:
                self._sizes[position] = self._conversation.sizes[position]

    def _shorten_older(self, latest: int) -> None:
        """Stale results go first, then ordinary messages, and then files that are too many to protect.

        The engine's cache keeps all that stands before the first change. So where the order is free, later
        messages go first.
        """
        worth, target = self._worth, self._target
        self._shorten([at for at in worth.superseded if at < self._conversation.last_reply], target)
        self._shorten([at for at in worth.outdated if at < latest], target)
        first_change = min(self._plan.shortened, default=0)
        precious = [*worth.binding, *worth.instructions, *worth.files]
        ordinary = sorted(set(range(self._fold.cut, latest)).difference(precious))
        self._shorten([at for at in ordinary if at >= first_change], target)
        self._shorten([at for at in reversed(ordinary) if at < first_change], target)
        self._shorten([at for at in reversed(precious) if at < latest and at not in self._protected], target)

    def _spare_the_start(self) -> None:
        """Takes the first stand-ins back, if that leaves more tokens in the engine's cache than it adds."""
        plan, before = self._plan, self._planned_from
        if plan.cut != self._fold.cut:
            return
        changed, stale = sorted(plan.shortened), {*self._worth.superseded, *self._worth.outdated}
        room = self._limit * _SLACK_SHARE + self._target - self._total()
        gain = best_gain = spared = 0
        for count, (position, following) in enumerate(pairwise(changed), 1):
            room -= (added := before[position] - self._sizes[position])
            if position in stale or room < 0:
                break
            gain += sum(self._sizes[position:following]) - added
            if gain > best_gain:
                best_gain, spared = gain, count
        for position in changed[:spared]:
            self._sizes[position] = before[position]
        if spared:
            plan.shortened = [position for position in plan.shortened if position > changed[spared - 1]]

    def _total(self) -> int:
        return self._opening_tokens + sum(self._sizes[self._plan.cut :])

    def _start_of_latest_steps(self, steps: list[int]) -> int:
        """The steps from here on, at least the last step, stay as they are if the limit allows."""
        latest = steps[-1] if steps else len(self._sizes)
        before = [0, *accumulate(self._sizes)]
        for step in reversed(steps):
            if before[-1] - before[step] > self._target * _LATEST_SHARE:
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
            kept = stand_in.tokens + TEMPLATE_TOKENS + self._conversation.nodes[position].extra_tokens
            # A message that already has a stand-in would save only a few digits, which is not worth it.
            if (saved := self._sizes[position] - kept) > TEMPLATE_TOKENS:
                self._plan.shortened.append(position)
                self._sizes[position] -= saved
                excess -= saved

    def _move_cut(self, cuts: list[int], goal: int) -> None:
        """Moves the cut to the first of these that reaches the goal, or else to the one that gains most."""
        plan, best = self._plan, self._total()
        rest, passed = best - self._opening_tokens, plan.cut
        # Each try looks at all earlier messages. So in a very long history, only some cuts are tried.
        stride, skipped = 1, 0
        for index, cut in enumerate(cuts):
            if best <= goal:
                return
            rest, passed = rest - sum(self._sizes[passed:cut]), cut
            if (rest > goal or (skipped := skipped + 1) < stride) and cut != cuts[-1]:
                continue
            stride = stride if stride > 1 else 1 + (len(cuts) - index) * len(self._sizes) // _LOOKS
            skipped = 0
            instructions, tokens = self._instructions(cut, self._limit - rest)
            opening_tokens = tokens + plan.outline_tokens + _CALL_TOKENS
            carried = []
            for position in self._protected:
                if position < cut and opening_tokens + self._carried_tokens(position) + rest <= self._limit:
                    carried.append(position)
                    opening_tokens += self._carried_tokens(position)
            if opening_tokens + rest < best:
                plan.cut, plan.instructions, plan.carried = cut, instructions, carried
                self._opening_tokens, best = opening_tokens, opening_tokens + rest

    def _instructions(self, cut: int, room: int) -> tuple[list[int], int]:
        """Which user and system messages before the cut stay, and their size.

        The user's last message always stays. Then, while they fit: the messages that opened the
        conversation, the current task, the first few instructions, and the rest from the latest back.
        Messages that a program wrote in the user's role come last.
        """
        nodes = self._conversation.nodes
        given = self._given[: bisect_left(self._given, cut)]
        last, task = self._last, self._task
        opening = [position for index, position in enumerate(given) if position == index] or given[:1]
        rest = sorted([*given[:_EARLY_MESSAGES], *reversed(given)], key=self._routine.__contains__)
        kept, used, privileged = [], 0, {*opening, *task, *self._loads}
        for position in dict.fromkeys([*last, *opening, *task, *self._loads, *rest]):
            if position >= cut:
                continue
            node = nodes[position]
            tokens = (
                node.rendering.tokens_before + media_tokens(node.sent) + 2 * TEMPLATE_TOKENS + STUB_TOKENS
            )
            # Only the task and the opening messages may take room from the latest steps.
            if position in privileged:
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
