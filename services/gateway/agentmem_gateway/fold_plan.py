"""Deciding what a fold shrinks, and what it moves into a segment."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from agentmem_gateway.conversation import Conversation
from agentmem_gateway.fold import StandIn
from agentmem_gateway.history import routine_messages
from agentmem_gateway.messages import media_tokens, text_of, with_text
from agentmem_gateway.prompt import TEMPLATE_TOKENS
from agentmem_gateway.shown import Shown
from agentmem_gateway.shrinking import shrink
from agentmem_kv.references import SCHEME

# Shares of what the target leaves beside the head.
_LATEST_SHARE = 0.4
_OUTLINE_SHARE = 0.1
_OUTLINE_TOKENS = range(200, 1500)
# Shares of what the limit leaves beside the head. Past them, folds would follow each other too closely.
_FIRST_SHARE = 0.8
_INSTRUCTIONS_SHARE = 0.45
# The task may follow a greeting, or a description of the environment.
_EARLY_MESSAGES = 3
# For the recall call, and for what parts two instructions.
_CALL_TOKENS = 40 + 2 * TEMPLATE_TOKENS
PARTING_TOKENS = 40
# Until a text is stored. Digits take the most tokens.
_UNSTORED = Shown(SCHEME + "0" * 12, "")


@dataclass
class Plan:
    cut: int
    outline_tokens: int
    # The positions before the cut whose messages stay word for word.
    instructions: list[int] = field(default_factory=list)
    shrunk: list[int] = field(default_factory=list)
    # Views that move to a later result, which had only pointed to them.
    moved: dict[int, StandIn] = field(default_factory=dict)
    tokens: int = 0


class Planner:
    """`limit` and `target` are for the whole prompt."""

    def __init__(self, conversation: Conversation, limit: int, target: int) -> None:
        self._conversation, self._fold = conversation, conversation.fold
        head = conversation.setup.head_tokens
        self._limit, self._target = limit - head, max(target - head, (limit - head) // 3)
        self._sizes, self._routine = conversation.sizes(), routine_messages(conversation.sent)
        self._opening = self._sizes[0] if self._fold.cut else 0
        if self._fold.cut:
            self._sizes[0] = 0
        outline = min(max(int(self._target * _OUTLINE_SHARE), _OUTLINE_TOKENS.start), _OUTLINE_TOKENS.stop)
        self._plan = Plan(self._fold.cut, outline)

    def plan(self) -> Plan:
        sent, plan = self._conversation.sent, self._plan
        starts = [at for at in _step_starts(self._conversation) if at > self._fold.cut]
        steps = [at for at in starts if sent[at]["role"] == "assistant"]
        latest, room = steps[-1] if steps else len(sent), self._target * _LATEST_SHARE
        for at in reversed(steps):
            if sum(self._sizes[at:]) > room:
                break
            latest = at
        self._move_views(latest)
        self._shrink(range(self._fold.cut, latest), self._target)
        self._archive([at for at in steps if at <= latest], self._target)
        # Only if the prompt would not fit otherwise: the latest steps, and the results that the model awaits.
        self._shrink(range(latest, steps[-1] if steps else 0), self._limit)
        self._archive([at for at in starts if at > plan.cut], self._limit)
        self._shrink(sorted(range(plan.cut, len(sent)), key=lambda at: -self._sizes[at]), self._limit)
        plan.shrunk = [at for at in plan.shrunk if at >= plan.cut]
        plan.moved = {at: each for at, each in plan.moved.items() if at >= plan.cut and at not in plan.shrunk}
        plan.tokens = self._conversation.setup.head_tokens + self._total()
        return plan

    def _total(self) -> int:
        return self._opening + sum(self._sizes[self._plan.cut :])

    def _move_views(self, latest: int) -> None:
        conversation, views = self._conversation, dict[str, int]()
        for at in conversation.results:
            rendering = conversation.renderings[at]
            if not rendering.shown or at < self._fold.cut or at in self._fold.stand_ins:
                continue
            digest = rendering.shown[0].digest
            if at < latest and rendering.shown[0].units:
                views.setdefault(digest, at)
            elif at >= latest and not rendering.shown[0].units and digest in views:
                view = conversation.renderings[views.pop(digest)]
                message = with_text(conversation.sent[at], text_of(view.messages[0]))
                self._plan.moved[at] = StandIn(message, view.tokens_after, view.shown)
                self._sizes[at] = view.tokens_after + TEMPLATE_TOKENS

    def _shrink(self, positions: Iterable[int], goal: int) -> None:
        excess, done = self._total() - goal, set(self._plan.shrunk)
        for at in positions:
            if excess <= 0:
                return
            if at < self._plan.cut or at in done:
                continue
            stand_in = shrink(self._conversation, at, lambda _: _UNSTORED)
            # One that an earlier fold shrank has only its reference's digits to gain or lose.
            kept = TEMPLATE_TOKENS + media_tokens(self._conversation.sent[at])
            if stand_in and (saved := self._sizes[at] - stand_in.tokens - kept) > TEMPLATE_TOKENS:
                self._plan.shrunk.append(at)
                self._sizes[at] -= saved
                excess -= saved

    def _archive(self, cuts: list[int], goal: int) -> None:
        """Moves the cut to the first of these that reaches the goal, or else to the one that gains most."""
        plan, best, rest, passed = self._plan, self._total(), self._total() - self._opening, self._plan.cut
        for cut in cuts:
            if best <= goal:
                return
            rest, passed = rest - sum(self._sizes[passed:cut]), cut
            if rest > goal and cut != cuts[-1]:
                continue
            instructions, tokens = self._instructions(cut, self._limit - rest)
            opening = tokens + plan.outline_tokens + _CALL_TOKENS
            if opening + rest < best:
                plan.cut, plan.instructions, self._opening, best = cut, instructions, opening, opening + rest

    def _instructions(self, cut: int, room: int) -> tuple[list[int], int]:
        """The user's last message stays. So do the task, the first few, and then the latest, while they fit.

        What a program wrote in the user's role comes last.
        """
        sent, renderings = self._conversation.sent, self._conversation.renderings
        given = [at for at in range(cut) if sent[at]["role"] not in ("assistant", "tool")]
        asked = [at for at, each in enumerate(sent) if each["role"] == "user"]
        last, task = asked[-1:], [at for at in asked if at not in self._routine][-1:]
        opening = [at for place, at in enumerate(given) if at == place] or given[:1]
        rest = sorted([*given[:_EARLY_MESSAGES], *reversed(given)], key=self._routine.__contains__)
        kept, used = [], 0
        for at in dict.fromkeys(each for each in [*last, *opening, *task, *rest] if each < cut):
            tokens = (
                renderings[at].tokens_before + media_tokens(sent[at]) + 2 * TEMPLATE_TOKENS + PARTING_TOKENS
            )
            # The latest steps give way to the task and to what opened the conversation, but to no other.
            is_first = at in opening or at in task
            allowed = self._limit * _FIRST_SHARE if is_first else min(room, self._limit * _INSTRUCTIONS_SHARE)
            if at in last or used + tokens <= allowed:
                kept.append(at)
                used += tokens
        return sorted(kept), used


def _step_starts(conversation: Conversation) -> list[int]:
    """Where the messages can be cut without parting a call from its result."""
    starts, result_follows = [], False
    for at in reversed(range(len(conversation.sent))):
        role = conversation.sent[at]["role"]
        result_follows = role == "tool" or (result_follows and role != "assistant")
        if not result_follows:
            starts.append(at)
    return starts[::-1]
