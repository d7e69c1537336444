"""People who each take one session after another, on modelled GPUs, in simulated time."""

import heapq
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from statistics import fmean
from typing import TypeVar

from agentmem_cli.simulation.gpu import Gpu, Hardware, Job, Part
from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask, Grant, Outcome
from agentmem_kv.settings import Settings
from agentmem_kv_monitor.turns.scheduler import Scheduler

T = TypeVar("T")
# The figures are for the time until this share of all steps is done.
DONE_SHARE = 0.6
# A session ends where a prompt passes this share of the window, since its client would compact it.
FULL_SHARE = 0.75
# No GPU runs further ahead of the others, and the scheduler is asked as often.
_TICK_S = 0.25


@dataclass(frozen=True)
class Step:
    # The time since the last reply, which a tool or a person took.
    pause_s: float
    # The tokens of the last prompt that this one starts with, without the head, and those that follow.
    kept_tokens: int
    new_tokens: int
    output_tokens: int
    calls_tools: bool


@dataclass(frozen=True)
class Session:
    head_tokens: int
    steps: Sequence[Step]


@dataclass(frozen=True)
class Done:
    owner: str
    # From the step's request to the end of its reply, and the part of that for which it was held.
    wait_s: float
    hold_s: float


@dataclass
class Figures:
    seconds: float = 0.0
    steps: list[Done] = field(default_factory=list)
    uncached_tokens: int = 0
    # The simulation only counts the steps that a gateway would fold.
    folds: int = 0

    @property
    def steps_a_minute(self) -> float:
        return 60 * len(self.steps) / self.seconds

    @property
    def held_steps(self) -> int:
        return sum(step.hold_s > 0 for step in self.steps)

    def wait_s(self, share: float) -> float:
        """With 1, the worst."""
        return sorted(step.wait_s for step in self.steps)[round(share * (len(self.steps) - 1))]

    def mean_wait_s(self, owner: str | None = None) -> float:
        return fmean([step.wait_s for step in self.steps if owner in (None, step.owner)] or [math.nan])

    def mean_hold_s(self, owner: str) -> float:
        return fmean([step.hold_s for step in self.steps if step.owner == owner] or [math.nan])


def in_order(sessions: Sequence[T], seed: int) -> Iterator[tuple[int, T]]:
    """Shuffled and numbered. They start again at their end, so that nobody runs out of work."""
    shuffled = random.Random(seed).sample(sessions, len(sessions))
    return ((number, shuffled[number % len(shuffled)]) for number in count())


class Fleet:
    """Without settings there is no gateway, and each session sticks to one GPU."""

    def __init__(self, hardware: Hardware, gpus: int, settings: Settings | None) -> None:
        self._gpus = {f"gpu{number}": Gpu(hardware) for number in range(gpus)}
        self._now, self._ids, self._figures = 0.0, count(1), Figures()
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._on_grant: dict[int, Callable[[Grant], None]] = {}
        self._on_reply: dict[Job, Callable[[], None]] = {}
        self.scheduler = Scheduler(settings, lambda: self._now) if settings else None
        if self.scheduler:
            for name in self._gpus:
                self.scheduler.describe(name, {"": hardware.cache_tokens})

    def run(
        self, sessions: Sequence[Session], owners: Sequence[str], seed: int = 0, steps: int = 0
    ) -> Figures:
        """There is one person, or agent, for each entry of `owners`. It ends after `steps`, if given."""
        self._sessions = in_order(sessions, seed)
        for owner in owners:
            self._start_session(owner)
        wanted = steps or DONE_SHARE * sum(len(session.steps) for session in sessions)
        while len(self._figures.steps) < wanted:
            self._advance()
        self._figures.seconds = self._now
        return self._figures

    def _at(self, time_s: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time_s, next(self._ids), action))

    def _advance(self) -> None:
        busy = [gpu for gpu in self._gpus.values() if gpu.is_busy]
        until = self._events[0][0] if self._events else float("inf")
        if busy or (self.scheduler and self.scheduler.waiting):
            until = min(until, self._now + _TICK_S)
        for gpu in busy:
            while gpu.is_busy and gpu.clock < until:
                for job in gpu.run(until):
                    if job.written_tokens >= job.output_tokens:
                        self._at(gpu.clock, self._on_reply.pop(job))
                        until = min(until, gpu.clock)
        self._now = max(self._now, until)
        if self._events and self._events[0][0] <= self._now:
            heapq.heappop(self._events)[2]()
        elif self.scheduler and self.scheduler.waiting:
            self._follow(self.scheduler.advance())

    def _follow(self, grants: Sequence[Grant]) -> None:
        for grant in grants:
            self._on_grant.pop(grant.id)(grant)

    def _start_session(self, owner: str) -> None:
        number, session = next(self._sessions)
        self._at(self._now, partial(self._ask, owner, number, session, 0, []))

    def _ask(self, owner: str, number: int, session: Session, at: int, before: Sequence[Part]) -> None:
        step, asked_at, id_ = session.steps[at], self._now, next(self._ids)
        parts = [*_start_of(before, step.kept_tokens), ((number, at), step.new_tokens)]
        job = Job([(("head", session.head_tokens), session.head_tokens), *parts], step.output_tokens)

        def send(grant: Grant) -> None:
            if grant.retry_after_s:
                return self._at(self._now + grant.retry_after_s, ask)
            self._figures.folds += bool(grant.budget_tokens)
            self._on_reply[job] = partial(reply, self._now)
            return self._gpus[grant.engine].submit(job, self._now)

        def reply(sent_at: float) -> None:
            self._figures.steps.append(Done(owner, self._now - asked_at, sent_at - asked_at))
            self._figures.uncached_tokens += job.prompt_tokens - job.cached_tokens
            if self.scheduler:
                self._follow(self.scheduler.end(_outcome(id_, job, step, self._now - sent_at)))
            if at + 1 == len(session.steps):
                return self._start_session(owner)
            later = partial(self._ask, owner, number, session, at + 1, parts)
            return self._at(self._now + session.steps[at + 1].pause_s, later)

        def ask() -> None:
            if not self.scheduler:
                return send(Grant(engine=[*self._gpus][number % len(self._gpus)]))
            self._on_grant[id_] = send
            extends = step.kept_tokens * 2 >= sum(tokens for _, tokens in before)
            wish = Ask(
                id=id_,
                owner=owner,
                keys=[b"%d.%d" % (number, at - back) for back in range(1 + extends)],
                head=b"%d" % session.head_tokens,
                head_tokens=session.head_tokens,
                tokens=job.prompt_tokens,
                engines=self._gpus,
                may_fold=True,
            )
            return self._follow(self.scheduler.arrive(wish))

        ask()


def _start_of(parts: Sequence[Part], tokens: int) -> Iterator[Part]:
    for part in parts:
        if (tokens := tokens - part[1]) < 0:
            return
        yield part


def _outcome(id_: int, job: Job, step: Step, seconds: float) -> Outcome:
    return Outcome(
        id=id_,
        prompt_tokens=job.prompt_tokens,
        cached_tokens=job.cached_tokens,
        written_tokens=job.output_tokens,
        seconds=seconds,
        final_tokens=job.prompt_tokens + job.output_tokens,
        is_answered=True,
        calls_tools=step.calls_tools,
    )
