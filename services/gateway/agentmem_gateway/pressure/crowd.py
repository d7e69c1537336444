"""The conversations that share the cache, in the order in which a cache would evict them."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

# A conversation that stays away for longer is idle. That its prefix is then gone says nothing of pressure.
IDLE_S = 300.0
_MAX_MEMBERS = 4096
_REMEMBERED_WAITS = 8
# A conversation has probably ended once it has been away for this many times its usual wait.
_OVERDUE_TURNS = 2
_OVERDUE_TIME = 10
_SHORTEST_ABSENCE_S = 5.0


@dataclass(frozen=True)
class Footprint:
    """The cache that one conversation takes, in tokens. Conversations with one head share its blocks."""

    head: tuple[str, str]
    head_tokens: int
    # Both include the head. The second is the size that the prompt would have without pressure.
    tokens: int
    wanted_tokens: int
    may_fold: bool


@dataclass(frozen=True)
class Cached:
    """What a conversation's last request left in the cache."""

    tip_id: bytes
    length: int
    folds: int
    # By the engine's count.
    prompt_tokens: int
    # The part of that which follows the last reply. Some clients do not send it again.
    newest_tokens: int


class _Waits:
    """The latest waits between two requests: in other requests served meanwhile, and in seconds."""

    def __init__(self) -> None:
        self._latest: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_WAITS)
        self.usual: tuple[int, float] | None = None

    def add(self, turns: int, seconds: float) -> None:
        """The usual wait is the second longest, so that one long pause does not count."""
        self._latest.append((turns, seconds))
        all_turns, all_seconds = zip(*self._latest, strict=True)
        self.usual = sorted(all_turns)[-2:][0], sorted(all_seconds)[-2:][0]


@dataclass(eq=False)
class Member:
    key: bytes
    footprint: Footprint
    # When its last request ended.
    turn: int
    seen_at: float
    cached: Cached | None = None
    waits: _Waits = field(default_factory=_Waits)


class Crowd:
    def __init__(self) -> None:
        # How many requests have ended.
        self.turn = 0
        self._members: OrderedDict[bytes, Member] = OrderedDict()
        self._running: list[Member] = []
        self._waits = _Waits()

    def __len__(self) -> int:
        return len(self._members)

    def find(self, keys: Iterable[bytes]) -> Member | None:
        return next(filter(None, map(self._members.get, keys)), None)

    def start(self, member: Member | None, key: bytes, footprint: Footprint, now: float) -> Member:
        """A request goes to the engine. `member` is its conversation, if that is known."""
        member = member or Member(key, footprint, self.turn, now)
        member.footprint = footprint
        self._running.append(member)
        return member

    def finish(self, member: Member, key: bytes, now: float) -> None:
        """From now on, the conversation is found by this key."""
        self._running.remove(member)
        self.turn += 1
        if self._members.get(member.key) is member:
            del self._members[member.key]
            for waits in (member.waits, self._waits):
                waits.add(self.turn - member.turn, now - member.seen_at)
        member.key, member.turn, member.seen_at = key, self.turn, now
        self._members[key] = member
        self._members.move_to_end(key)

    def drop_idle(self, now: float) -> None:
        for member in list(takewhile(lambda old: now - old.seen_at > IDLE_S, self._members.values())):
            if member not in self._running:
                del self._members[member.key]
        while len(self._members) > _MAX_MEMBERS:
            self._members.popitem(last=False)

    def distance(self, member: Member, *, with_running: bool) -> int:
        """The cache that it takes to keep this conversation's prefix: its own, and all that came after it."""
        later = {member, *self._since(member), *(self._running if with_running else ())}
        return held_tokens([other.footprint for other in later])

    def _since(self, member: Member) -> Iterator[Member]:
        return takewhile(lambda other: other.turn > member.turn, reversed(self._members.values()))

    def active(self, now: float) -> list[Member]:
        """The conversations that are at the engine now, or are expected back."""
        waiting = [member for member in self._members.values() if not self._is_overdue(member, now)]
        return list(dict.fromkeys([*waiting, *self._running]))

    def _is_overdue(self, member: Member, now: float) -> bool:
        turns, seconds = member.waits.usual or self._waits.usual or (_MAX_MEMBERS, IDLE_S)
        allowed_s = min(max(_OVERDUE_TIME * seconds, _SHORTEST_ABSENCE_S), IDLE_S)
        return self.turn - member.turn > _OVERDUE_TURNS * turns or now - member.seen_at > allowed_s


def shared_tokens(footprints: Sequence[Footprint]) -> int:
    """What must be taken off a sum of these prompts, because each head is cached only once."""
    once = {footprint.head: footprint.head_tokens for footprint in footprints}
    return sum(footprint.head_tokens for footprint in footprints) - sum(once.values())


def held_tokens(footprints: Sequence[Footprint]) -> int:
    return sum(footprint.tokens for footprint in footprints) - shared_tokens(footprints)


def wanted_tokens(footprints: Sequence[Footprint]) -> int:
    return sum(footprint.wanted_tokens for footprint in footprints) - shared_tokens(footprints)
