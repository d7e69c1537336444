"""The scheduler's decisions, on a clock that the test moves."""

import random
from itertools import count

import pytest

from agentmem_cli.simulation.fleet import Fleet, Session, Step
from agentmem_cli.simulation.gpu import Hardware
from agentmem_kv.internal.v1.kv_monitor_pb2 import Ask, Outcome
from agentmem_kv.settings import Settings
from agentmem_kv_monitor.turns.scheduler import Scheduler

ROOM = 100_000


class Desk:
    """Conversations go by name. Prefill takes 0.1 ms a token, so the cache refills in 10 s."""

    def __init__(self, **settings):
        self.now, self.ids, self.asks, self.grants = 0.0, count(1), {}, {}
        self.scheduler = Scheduler(Settings(**settings), lambda: self.now)
        self.scheduler.describe("gpu", {"": ROOM})

    def ask(self, name, tokens=40_000, **more):
        ask = Ask(id=next(self.ids), keys=[name.encode()], tokens=tokens, engines=["gpu"], **more)
        self.asks[name] = ask
        self._note(self.scheduler.arrive(ask))

    def answer(self, name, calls_tools=True):
        ask = self.asks[name]
        outcome = Outcome(id=ask.id, prompt_tokens=ask.tokens, seconds=ask.tokens / 10_000, is_answered=True)
        outcome.calls_tools = calls_tools
        self._note(self.scheduler.end(outcome))

    def wait(self, seconds):
        self.now += seconds
        self._note(self.scheduler.advance())

    def _note(self, grants):
        self.grants |= {grant.id: grant for grant in grants}

    @property
    def waiting(self):
        return [name for name, ask in self.asks.items() if ask.id not in self.grants]


def full(**settings):
    desk = Desk(**settings)
    desk.ask("a")
    desk.ask("b")
    return desk


def test_a_shared_head_counts_once():
    for head, waiting in ((lambda name: b"same", []), (str.encode, ["c", "d"])):
        desk = Desk()
        for name in "abcd":
            desk.ask(name, head=head(name), head_tokens=30_000)
        assert desk.waiting == waiting


def test_a_seat_is_kept_over_a_tool_s_pause_and_given_up_when_it_lasts():
    desk = full()
    desk.ask("c")
    desk.answer("a")
    desk.wait(2)
    desk.ask("a", 41_000)
    assert desk.waiting == ["c"]
    desk.answer("a")
    desk.wait(30)
    assert desk.waiting == []


def test_a_seat_is_not_kept_for_a_person_until_people_prove_quick():
    desk = full()
    desk.ask("c")
    desk.answer("a", calls_tools=False)
    desk.wait(0.01)
    assert desk.waiting == []


def test_a_busy_holder_makes_way_before_anybody_has_waited_too_long():
    desk = full()
    desk.ask("c")
    while "c" in desk.waiting:
        for name in set("ab") - set(desk.waiting):
            desk.answer(name)
            desk.ask(name)
        desk.wait(1)
    assert 200 < desk.now < 300
    assert desk.scheduler.ledger.between(-1, desk.now).overdue_requests == 0


@pytest.mark.parametrize("max_hold_s", [0, 60])
def test_nobody_is_held_past_the_limit_even_if_no_seat_is_ever_free(max_hold_s):
    desk = full(max_hold_s=max_hold_s)
    desk.ask("c")
    desk.wait(max(max_hold_s - 1, 0))
    assert desk.waiting == ["c"] * bool(max_hold_s)
    desk.wait(1)
    assert desk.waiting == []


@pytest.mark.parametrize("may_fold", [False, True])
def test_only_where_requests_keep_being_overdue_is_one_folded_and_only_if_it_can_recall(may_fold):
    desk = full(max_hold_s=60)
    for name in "cde":
        desk.ask(name, 80_000, may_fold=may_fold)
        desk.wait(60)
    assert [bool(grant.budget_tokens) for grant in desk.grants.values()] == [False] * 4 + [may_fold]


def test_an_owner_with_one_agent_goes_before_an_owner_with_many():
    desk = full()
    desk.ask("c")
    desk.ask("lone", owner="bob")
    desk.answer("a")
    assert desk.waiting == ["c"]


def test_a_subagent_takes_the_seat_of_the_parent_that_waits_for_it():
    desk = Desk()
    desk.ask("parent", family=b"one")
    desk.ask("other", family=b"two")
    desk.ask("earlier")
    desk.answer("parent")
    desk.ask("child", family=b"one", is_subagent=True)
    assert desk.waiting == ["earlier"]


def test_background_work_goes_last():
    desk = full()
    desk.ask("lesson", is_background=True)
    desk.ask("c")
    desk.answer("a", calls_tools=False)
    desk.wait(0.01)
    assert desk.waiting == ["lesson"]


def test_a_prompt_larger_than_the_cache_reaches_an_idle_engine():
    desk = Desk()
    desk.ask("huge", 2 * ROOM)
    assert desk.waiting == []


def test_an_engine_that_caches_nothing_holds_nobody():
    desk = full()
    desk.scheduler.describe("gpu", {"": ROOM}, is_caching=False)
    desk.ask("c")
    assert desk.waiting == []


def sessions(tool_pause_s):
    chance = random.Random(0)

    def steps(size):
        for at in range(60):
            pause_s = chance.expovariate(1 / (60 if at % 20 == 0 else tool_pause_s))
            yield Step(
                pause_s * bool(at), (size + 700 * at) * bool(at), 700 if at else size + 700, 250, at % 20 < 19
            )

    return [Session(15_000, [*steps(chance.randrange(20_000, 60_000))]) for _ in range(40)]


def both(people, tool_pause_s=0.5, gpus=1, **hardware):
    owners = [f"person {at}" for at in range(people)]
    fleets = (Fleet(Hardware(**hardware), gpus, settings) for settings in (None, Settings()))
    return [fleet.run(sessions(tool_pause_s), owners) for fleet in fleets]


@pytest.mark.parametrize(("tool_pause_s", "gpus"), [(0.1, 1), (5, 1), (0.1, 2)])
def test_a_crowd_gets_far_more_done_whatever_its_pauses(tool_pause_s, gpus):
    direct, ours = both(24 * gpus, tool_pause_s, gpus)
    assert ours.steps_a_minute > 2 * direct.steps_a_minute
    assert max(step.hold_s for step in ours.steps) <= 301


def test_with_room_nothing_is_held():
    direct, ours = both(3)
    assert (ours.held_steps, ours.steps_a_minute) == (0, pytest.approx(direct.steps_a_minute, rel=0.01))


def test_a_host_tier_that_the_engine_does_not_announce_is_learnt_from_its_hits():
    direct, ours = both(24, host_tokens=2_000_000)
    assert ours.steps_a_minute > 0.95 * direct.steps_a_minute


def test_a_cache_that_is_smaller_than_it_says_or_says_nothing_is_learnt_from_its_losses():
    direct, _ = both(24)
    for stated in (2 * Hardware().cache_tokens, None):
        fleet = Fleet(Hardware(), 1, Settings())
        fleet.scheduler.describe("gpu0", {"": stated})
        ours = fleet.run(sessions(0.5), [f"person {at}" for at in range(24)])
        assert ours.steps_a_minute > 1.5 * direct.steps_a_minute
