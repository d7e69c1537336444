"""Who goes to which engine, and when. Events come in and grants go out. It does no I/O, and has no thread.

A conversation has a **seat** in one engine's cache for as long as its prefix should stay there. A request
with a seat goes at once. Any other needs room for one, and with room nobody waits.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask, Grant, Outcome
from agentmem_kv.settings import Settings
from agentmem_kv_monitor.turns.cache import Cache, Conversation
from agentmem_kv_monitor.turns.ledger import Ledger
from agentmem_kv_monitor.turns.pauses import Pauses

# These were tuned in simulation, on transcripts and on WEKA's timings. Halving or doubling the last two, or
# keeping a seat's prefix from eviction by refreshing it, changed the steps a minute by less than 5%.
# Seats are given out up to this share of the room. The rest is for them to grow into.
FILL_SHARE = 0.9
# A request that adds less than this share of the room may also use that rest, and need not queue for it.
_SMALL_SHARE = 0.02
# Once a request has waited this share of `max_hold_s`, nobody overtakes it, and seats are taken for it.
_URGENT_SHARE = 0.8
# In refills of the cache: the wait that a cached prefix is worth, and the shortest turn.
_WORTH_REFILLS = 1.5
_TURN_REFILLS = 1.0
# One request that is overdue is bad luck. Folding begins once so many of the latest to need a seat have been.
_OVERDUE_TO_FOLD, _LATEST_SEATED = 3, 12
_KNOWN_CONVERSATIONS = 2000
_SCALE_MEMORY = 0.9


class Scheduler:
    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self._settings, self._clock = settings, clock
        self.ledger = Ledger()
        self.drained: Sequence[str] = ()
        self._caches: dict[str, list[Cache]] = {}
        # By the ids of their requests.
        self.waiting: dict[int, Conversation] = {}
        self.running: dict[int, Conversation] = {}
        # Those between two requests, by their keys, oldest first.
        self._away: dict[bytes, Conversation] = {}
        # By whether the last reply called a tool.
        self._pauses = {True: Pauses(), False: Pauses()}
        self._were_overdue: deque[bool] = deque(maxlen=_LATEST_SEATED)
        # The engines' and the gateways' counts of recent prompts.
        self._counted = self._guessed = 0.0

    @property
    def caches(self) -> list[Cache]:
        return [cache for own in self._caches.values() for cache in own]

    def describe(
        self,
        engine: str,
        capacities: Mapping[str, int | None],
        *,
        has_lower_tier: bool = False,
        is_caching: bool = True,
    ) -> None:
        """What an engine says of itself. The capacities are by data-parallel rank, or else under ""."""
        known = {cache.rank: cache for cache in self._caches.get(engine, ())}
        self._caches[engine] = [known.get(rank) or Cache(engine, rank) for rank in capacities]
        for cache in self._caches[engine]:
            room = cache.room
            room.capacity_tokens = capacities[cache.rank]
            room.has_lower_tier, room.is_caching = has_lower_tier, is_caching

    def arrive(self, ask: Ask) -> list[Grant]:
        if ask.open_limit and not ask.HasField("gone") and self._open_requests(ask) >= ask.open_limit:
            return [Grant(id=ask.id, is_over_limit=True)]
        now, scale = self._clock(), self._counted / self._guessed if self._guessed else 1.0
        key = next((key for key in ask.keys if key in self._away), None)
        conversation = Conversation(ask) if key is None else self._away.pop(key)
        if pause := conversation.pause:
            pause.seconds = now - pause.began
        conversation.ask, conversation.pause, conversation.was_held = ask, None, False
        conversation.tokens, conversation.head_tokens = int(ask.tokens * scale), int(ask.head_tokens * scale)
        if ask.HasField("gone"):
            own = self._caches_of([ask.gone.engine])
            self._seat(conversation, next((each for each in own if each.rank == ask.gone.rank), own[0]))
            return []
        home = conversation.home
        if home and conversation in home.seats and home in self._usable(ask):
            return [self._seat(conversation, home), *self.advance()]
        self._unseat(conversation)
        conversation.since, self.waiting[ask.id] = now - ask.held_s, conversation
        grants = self._in_place_of_parent(conversation) + self.advance()
        if ask.id in self.waiting:
            conversation.was_held = True
            grants += self._refuse_if_too_many(conversation)
        return grants

    def end(self, outcome: Outcome) -> list[Grant]:
        """Also for a request that is still waiting, whose client has left."""
        conversation = self.running.pop(outcome.id, None)
        if conversation and (cache := conversation.home):
            if outcome.is_answered:
                self._learn(conversation, cache, outcome)
            cache.note_used(conversation)
            if outcome.is_answered and conversation.ask.keys:
                self._begin_pause(conversation, cache, outcome.calls_tools)
            else:
                self._unseat(conversation)
        if conversation := conversation or self.waiting.pop(outcome.id, None):
            self._remember(conversation)
        return self.advance()

    def advance(self) -> list[Grant]:
        """Call this as time passes, for as long as anybody waits."""
        now, grants = self._clock(), list[Grant]()
        for cache in self.caches:
            self._clear_seats(cache, now)
        while self.waiting and (grant := self._next_grant(now)):
            grants.append(grant)
        self.ledger.note_demand(now, len(self.waiting), self.wanted_tokens)
        return grants

    @property
    def wanted_tokens(self) -> int:
        waiting = sum(each.tokens - each.head_tokens for each in self.waiting.values())
        return waiting + sum(cache.seated_tokens for cache in self.caches)

    def queue(self) -> list[Conversation]:
        """An owner with fewer seats goes first, and then the longest waiter. None is kept past its time."""
        now, seats = self._clock(), self._seats_by_owner()

        def rank(each: Conversation) -> tuple[bool, bool, int, float]:
            return (
                now - each.since < self._settings.max_hold_s,
                each.ask.is_background,
                seats[each.owner],
                each.since,
            )

        return sorted(self.waiting.values(), key=rank)

    def _open_requests(self, ask: Ask) -> int:
        conversations = (*self.waiting.values(), *self.running.values())
        return sum(
            each.owner == (ask.tenant, ask.owner) and not each.ask.is_background for each in conversations
        )

    def _seats_by_owner(self) -> Counter[tuple[str, str]]:
        return Counter(each.owner for cache in self.caches for each in cache.seats)

    def _caches_of(self, engines: Iterable[str]) -> list[Cache]:
        return [cache for name in engines for cache in self._caches.get(name) or self._add(name)]

    def _add(self, engine: str) -> list[Cache]:
        return self._caches.setdefault(engine, [Cache(engine, "")])

    def _usable(self, ask: Ask) -> list[Cache]:
        return self._caches_of([name for name in ask.engines if name not in self.drained] or ask.engines)

    def _clear_seats(self, cache: Cache, now: float) -> None:
        """Idle seats go when their patience ends, or when the seats have outgrown the room."""
        room = cache.room.tokens or math.inf
        for each in [each for each in cache.seats if each.pause]:
            if now > each.idle_until or cache.seated_tokens > room:
                self._unseat(each)

    def _next_grant(self, now: float) -> Grant | None:
        reserved, max_hold_s, seats = set[Cache](), self._settings.max_hold_s, self._seats_by_owner()
        for conversation in self.queue():
            usable = self._usable(conversation.ask)
            free = {cache: _free_tokens(cache, conversation) for cache in usable}
            if fitting := [
                cache
                for cache in usable
                if free[cache] >= 0 and (cache not in reserved or _is_small(cache, conversation))
            ]:
                return self._seat(conversation, _best(fitting, conversation, free))
            cache = max(usable, key=lambda cache: (cache not in reserved, free[cache]))
            if cache not in reserved and self._claim(cache, conversation, seats, now):
                if _free_tokens(cache, conversation) >= 0:
                    return self._seat(conversation, cache)
                reserved.add(cache)
            if now - conversation.since >= max_hold_s:
                return self._overdue(conversation, _best(usable, conversation, free))
        return None

    def _claim(self, cache: Cache, waiter: Conversation, seats: Counter[tuple[str, str]], now: float) -> bool:
        """Takes the seats that are due to this waiter, each between two requests. False if none is due."""
        if waiter.ask.is_background:
            return False
        urgent_s = self._settings.max_hold_s * _URGENT_SHARE
        has_claim = is_urgent = now - waiter.since >= urgent_s
        turn_s = min(cache.refill_s * _TURN_REFILLS, urgent_s)
        if not is_urgent and max(seats.values(), default=0) <= seats[waiter.owner] + 1:
            return False
        for holder in [*cache.seats]:
            lead = seats[holder.owner] - seats[waiter.owner]
            is_fair = lead > 0 or holder.owner == waiter.owner
            has_claim |= lead > 1
            is_due = lead > 1 or (is_urgent and is_fair and now - holder.since >= turn_s)
            if is_due and holder.pause and _free_tokens(cache, waiter) < 0:
                self._unseat(holder)
                seats[holder.owner] -= 1
        return has_claim

    def _in_place_of_parent(self, child: Conversation) -> list[Grant]:
        """A parent waits for its subagent, so the subagent gets the parent's seat if there is no other."""
        ask = child.ask
        if not (ask.is_subagent and ask.family) or any(
            _free_tokens(each, child) >= 0 for each in self._usable(ask)
        ):
            return []
        for cache in self._usable(ask):
            for seat in [*cache.seats]:
                if seat.pause and seat.ask.family == ask.family and not seat.ask.is_subagent:
                    self._unseat(seat)
                    return [self._seat(child, cache)] if _free_tokens(cache, child) >= 0 else []
        return []

    def _refuse_if_too_many(self, newest: Conversation) -> list[Grant]:
        """One owner cannot fill the queue against the others."""
        limit, waiting = (
            self._settings.max_waiting_requests,
            Counter(each.owner for each in self.waiting.values()),
        )
        if len(self.waiting) <= limit or waiting[newest.owner] <= limit // len(waiting):
            return []
        now = self._clock()
        self._remember(self.waiting.pop(newest.ask.id))
        self.ledger.note(now, refused_requests=1)
        mean_wait_s = sum(now - each.since for each in self.waiting.values()) / max(len(self.waiting), 1)
        return [Grant(id=newest.ask.id, retry_after_s=max(math.ceil(mean_wait_s / 2), 1))]

    def _overdue(self, conversation: Conversation, cache: Cache) -> Grant:
        """It goes without room. If its prefix is lost anyway, a fold costs nothing more, and makes room."""
        caches, ask = self._usable(conversation.ask), conversation.ask
        crowd = len(self.waiting) + sum(len(each.seats) for each in caches)
        share = sum(each.room.tokens or 0 for each in caches) // crowd
        least = max(self._settings.min_context_budget, conversation.head_tokens + share)
        is_lost = cache.kept_tokens(conversation) <= (conversation.tokens + conversation.head_tokens) / 2
        grant = self._seat(conversation, cache)
        self._were_overdue[-1] = True
        if (
            sum(self._were_overdue) >= _OVERDUE_TO_FOLD
            and ask.may_fold
            and is_lost
            and conversation.tokens > least
        ):
            grant.budget_tokens = ask.tokens - 1
        self.ledger.note(self._clock(), overdue_requests=1, budget_tokens=grant.budget_tokens)
        return grant

    def _seat(self, conversation: Conversation, cache: Cache) -> Grant:
        now, ask = self._clock(), conversation.ask
        held_ms = int(1000 * (now - conversation.since)) if conversation.was_held else 0
        self.ledger.note(now, requests=1, held_requests=int(conversation.was_held), held_ms=held_ms)
        if conversation.home is not cache:
            self._leave_home(conversation)
        if conversation not in cache.seats:
            conversation.since = now
            self._were_overdue.append(False)
        cache.seat(conversation)
        conversation.home, conversation.depth = (
            cache,
            cache.depth(conversation) if conversation.prefix_tokens else 0,
        )
        self.waiting.pop(ask.id, None)
        self.running[ask.id] = conversation
        return Grant(
            id=ask.id,
            engine=cache.engine,
            rank=cache.rank,
            was_held=conversation.was_held,
            is_crowded=bool(self.waiting),
            prefill_s=cache.costs.prefill_s,
        )

    def _unseat(self, conversation: Conversation) -> None:
        if conversation.home:
            conversation.home.unseat(conversation)

    def _leave_home(self, conversation: Conversation) -> None:
        self._unseat(conversation)
        if conversation.home:
            conversation.home.used.pop(conversation, None)
        conversation.home, conversation.prefix_tokens = None, 0

    def _remember(self, conversation: Conversation) -> None:
        """Even a request that none will follow has evicted others, so it counts in their depth."""
        ask = conversation.ask
        key = ask.keys[0] if ask.keys else b"%d" % ask.id
        if twin := self._away.pop(key, None):
            self._leave_home(twin)
        self._away[key] = conversation
        if len(self._away) > _KNOWN_CONVERSATIONS:
            self._leave_home(self._away.pop(next(iter(self._away))))

    def _begin_pause(self, conversation: Conversation, cache: Cache, calls_tools: bool) -> None:
        now, pauses, worth_s = self._clock(), self._pauses[calls_tools], cache.refill_s * _WORTH_REFILLS
        patience_s = pauses.patience(worth_s, now)
        conversation.idle_until = now + (worth_s * calls_tools if patience_s is None else patience_s)
        conversation.pause = pauses.begin(now)
        cache.seat(conversation)

    def _learn(self, conversation: Conversation, cache: Cache, outcome: Outcome) -> None:
        ask, prefix = conversation.ask, outcome.prefix or conversation.ask.prefix
        prompt_tokens = outcome.prompt_tokens or conversation.tokens
        expected = min(conversation.prefix_tokens, prompt_tokens) if prefix == conversation.prefix else 0
        cached = cache.kept_tokens(conversation)
        if outcome.HasField("cached_tokens"):
            cached = outcome.cached_tokens
            cache.room.has_hit |= cached > 0
            most_depth = cache.depth(conversation, with_running=True)
            own, found = expected - conversation.head_tokens, cached - conversation.head_tokens
            evicted = cache.room.learn(own, found, conversation.depth, most_depth) if own > 0 else 0
            self.ledger.note_evicted(self._clock(), evicted)
        cache.costs.learn(prompt_tokens, cached, outcome)
        if outcome.prompt_tokens and ask.keys and not outcome.prefix:
            self._counted = self._counted * _SCALE_MEMORY + outcome.prompt_tokens
            self._guessed = self._guessed * _SCALE_MEMORY + ask.tokens
        conversation.prefix, conversation.prefix_tokens = prefix, prompt_tokens
        conversation.tokens = outcome.final_tokens or prompt_tokens
        conversation.head_tokens = min(conversation.head_tokens, conversation.tokens)


def _is_small(cache: Cache, conversation: Conversation) -> bool:
    return cache.added_tokens(conversation) <= (cache.room.tokens or 0) * _SMALL_SHARE


def _free_tokens(cache: Cache, newcomer: Conversation) -> float:
    """What would be left after it. An empty cache takes anything: the engine says what is too long."""
    if not (room := cache.room.tokens) or not newcomer.tokens:
        return math.inf
    left = (
        room * (1 if _is_small(cache, newcomer) else FILL_SHARE)
        - cache.seated_tokens
        - cache.added_tokens(newcomer)
    )
    return left if cache.seats else max(left, 0)


def _best(caches: Sequence[Cache], conversation: Conversation, free: Mapping[Cache, float]) -> Cache:
    """Where its prefix is, or else where most is free. Of idle engines, the one that has had less."""
    if len(caches) == 1:
        return caches[0]
    home = conversation.home
    if (
        home in caches
        and home
        and (home.kept_tokens(conversation) > conversation.head_tokens or free[home] == math.inf)
    ):
        return home
    return min(
        caches, key=lambda cache: (-free[cache], cache.seated_tokens, sum(each.tokens for each in cache.used))
    )
