"""Following the conversations, and deciding when one of them folds for the cache's sake."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from agentmem_gateway.conversation.conversation import Conversation
from agentmem_gateway.conversation.tokens import TEMPLATE_TOKENS, Limits
from agentmem_gateway.pressure.crowd import Cached, Crowd, Footprint, Member, held_tokens
from agentmem_gateway.pressure.engines import EngineWatch
from agentmem_gateway.pressure.room import Return, Room
from agentmem_gateway.pressure.share import Share
from agentmem_gateway.reply.engine_calls import Round
from agentmem_kv.v1.kv_pb2 import KvReport

# Other replicas may have served a conversation's latest steps. It is still recognised after this many.
_LOOK_BACK = 32
# The shares are worked out again this often in a cycle, which is one request of each conversation.
_UPDATES = 8
# Each update looks at every conversation. On average, a request pays for no more looks than this.
_LOOKS = 32


@dataclass(frozen=True)
class Visit:
    """A request that is at the engine."""

    member: Member
    # What the engine should have cached. None if that cannot be told.
    expected_tokens: int | None
    distance_tokens: int
    counted_tokens: int


class Governor:
    def __init__(self, least_tokens: int) -> None:
        self.crowd, self.room, self.share = Crowd(), Room(), Share(least_tokens)
        self.watch = EngineWatch()
        self._cycle, self._update_at = 1, 0

    def read(self, report: KvReport) -> None:
        """Takes the monitor's next report."""
        before = self.watch.engines.capacity_tokens
        self.watch.read(report)
        if before and self.watch.engines.capacity_tokens != before:
            self.room = Room()
        if any(engine.window.preemptions for engine in report.engines):
            held = held_tokens([member.footprint for member in self.active()])
            self.room.note_preemption(held, self.watch.engines)

    def active(self) -> list[Member]:
        """Also brings the shares up to date."""
        now = time.monotonic()
        self.crowd.drop_idle(now)
        active = self.crowd.active(now)
        if not active and not self.crowd:
            self.room = Room()
        self.share.update(active, self.room.tokens, self.crowd.turn)
        self._cycle = max(len(active), 1)
        self._update_at = self.crowd.turn + max(self._cycle // _UPDATES, len(self.crowd) // _LOOKS)
        return active

    def budget_for(self, conversation: Conversation, limits: Limits) -> int | None:
        """The budget that this prompt must fold to now, if any.

        A fold costs its prefix. So a prompt may pass the budget until that prefix is lost anyway, or until
        the others need its room.
        """
        budget, room = self.share.budget_tokens, self.room.tokens
        if budget is None or room is None or conversation.used_tokens <= budget:
            return None
        member = self.crowd.find(_keys(conversation))
        if member and member not in self.share.due:
            lost = self.crowd.distance(member, with_running=False) - room
            if lost < (member.footprint.tokens - member.footprint.head_tokens) / 2:
                return None
        footprint = _footprint(conversation, limits)
        # The step that the model is waiting for must stay whole, with room for more beside it.
        latest_tokens = sum(conversation.sizes[max(conversation.last_reply, 0) :])
        limit = max(self.share.limit(footprint, budget), footprint.head_tokens + 2 * latest_tokens)
        return limit if footprint.may_fold and conversation.used_tokens > limit else None

    def start(self, conversation: Conversation, limits: Limits) -> Visit:
        keys = _keys(conversation)
        known = self.crowd.find(keys)
        distance = self.crowd.distance(known, with_running=False) if known else 0
        # Steps that other replicas served are this conversation's too, and not foreign traffic.
        steps = max(keys.index(known.key), 1) if known else 1
        self.watch.count_own(steps * conversation.used_tokens)
        member = self.crowd.start(known, keys[0], _footprint(conversation, limits), time.monotonic())
        self.share.due.discard(member)
        expected = _expected_tokens(member.cached, conversation) if member.cached else None
        return Visit(member, expected, distance, conversation.used_tokens)

    def finish(self, visit: Visit, conversation: Conversation, rounds: Sequence[Round]) -> int | None:
        """Returns the tokens that were computed again after an eviction, or None if that is not known."""
        member, evicted = visit.member, None
        counted = [round_ for round_ in rounds if round_.prompt_tokens is not None]
        self.watch.count_own(sum(round_.prompt_tokens or 0 for round_ in counted) - visit.counted_tokens)
        if counted and visit.expected_tokens:
            cached = counted[0].cached_tokens
            expected = min(visit.expected_tokens, counted[0].prompt_tokens or 0)
            # The distance is of the prefix that was sought, without what this request has added to it.
            added = max((counted[0].prompt_tokens or 0) - expected, 0)
            distance = self.crowd.distance(member, with_running=True) - added
            lost = self.room.learn(
                Return(expected, cached, visit.distance_tokens, distance), self.watch.engines, self._cycle
            )
            evicted = None if cached is None else lost
        if counted:
            prompt_tokens = counted[-1].prompt_tokens or 0
            growth = prompt_tokens + (counted[-1].completion_tokens or 0) - member.footprint.tokens
            member.footprint = replace(
                member.footprint,
                head_tokens=min(member.footprint.head_tokens, prompt_tokens),
                tokens=member.footprint.tokens + growth,
                wanted_tokens=member.footprint.wanted_tokens + growth,
            )
            member.cached = _cached(conversation, prompt_tokens)
        self.crowd.finish(member, _keys(conversation)[0], time.monotonic())
        if self.crowd.turn >= self._update_at or evicted:
            self.active()
        return evicted


def _keys(conversation: Conversation) -> list[bytes]:
    """The keys under which the conversation may be known, latest first. The first is its key from now on.

    A key is the id of the latest reply or, before there is one, of the last message.
    """
    nodes = conversation.nodes
    replies = (at for at in reversed(range(len(nodes))) if nodes[at].sent.role == "assistant")
    positions = list(islice(replies, _LOOK_BACK))
    return [*(nodes[at].id for at in positions), conversation.parent_id(min(positions, default=len(nodes)))]


def _footprint(conversation: Conversation, limits: Limits) -> Footprint:
    head, used = conversation.head, conversation.used_tokens
    unfolded = used
    if _folds(conversation):
        unfolded = head.used_tokens + sum(
            node.rendering.tokens_after + TEMPLATE_TOKENS + node.extra_tokens for node in conversation.nodes
        )
    return Footprint(
        (conversation.tenant, head.digest),
        head.used_tokens,
        used,
        max(min(unfolded, limits.fold_tokens or unfolded), used),
        may_fold=limits.may_shorten or bool(conversation.output_markers),
    )


def _folds(conversation: Conversation) -> int:
    return sum(node.rendering.fold is not None for node in conversation.nodes)


def _cached(conversation: Conversation, prompt_tokens: int) -> Cached:
    newest_tokens = sum(conversation.sizes[conversation.last_reply + 1 :])
    return Cached(
        conversation.tip_id, len(conversation.nodes), _folds(conversation), prompt_tokens, newest_tokens
    )


def _expected_tokens(last: Cached, conversation: Conversation) -> int | None:
    """None where the prefix may have changed: by a fold, or by a template that drops earlier reasoning."""
    sent = conversation.sent
    starts_a_turn = any(message.role == "user" for message in sent[last.length :])
    if _folds(conversation) != last.folds or (starts_a_turn and any(message.reasoning for message in sent)):
        return None
    extends = last.length <= len(sent) and conversation.parent_id(last.length) == last.tip_id
    return max(
        last.prompt_tokens - conversation.head.per_request_tokens - (0 if extends else last.newest_tokens), 0
    )
