"""What takes minutes or an engine's cooperation to see through HTTP: idleness, events and preemptions."""

from agentmem_gateway.pressure.crowd import IDLE_S, Crowd, Footprint
from agentmem_gateway.pressure.engines import Engines, EngineWatch
from agentmem_gateway.pressure.room import Return, Room
from agentmem_gateway.pressure.share import Share
from agentmem_kv.v1.kv_pb2 import EngineReport, EngineState, KvReport, KvTier

ENGINE = Engines(capacity_tokens=100_000, smallest_tokens=100_000, own_share=1.0)
LOST = Return(expected=20_000, cached=0, distance_at_start=120_000, distance_at_end=120_000)


def footprint(tokens, head="head"):
    return Footprint(("tenant", head), 1000, tokens, tokens, may_fold=True)


def crowd_of(*sizes):
    crowd = Crowd()
    for number, tokens in enumerate(sizes):
        crowd.finish(crowd.start(None, bytes([number]), footprint(tokens), 0), bytes([number]), 0)
    return crowd


def test_a_conversation_that_was_idle_is_new_again_so_its_lost_prefix_is_no_sign():
    crowd = crowd_of(5000, 5000)
    crowd.drop_idle(IDLE_S - 1)
    assert crowd.distance(crowd.find([b"\0"]), with_running=False) == 9000  # One head for both.
    crowd.drop_idle(IDLE_S + 1)
    assert crowd.find([b"\0"]) is None


def test_what_small_conversations_leave_goes_to_large_ones_and_only_the_largest_must_fold():
    active, share = crowd_of(2000, 2000, 50_000, 60_000).active(1), Share(10_000)
    share.update(active, 100_000, turn=4)
    assert share.budget_tokens == 44_500
    assert [member.footprint.tokens for member in share.due] == [60_000]


def watched(*engines):
    watch = EngineWatch()
    watch.read(KvReport(time_ms=1, engines=engines))
    return watch.engines


def test_the_capacities_of_several_engines_add_up():
    engines = watched(*(EngineReport(state=EngineState(capacity_tokens=size)) for size in (300, 100)))
    assert (engines.capacity_tokens, engines.smallest_tokens) == (400, 100)


def test_a_miss_is_no_eviction_while_the_events_tell_of_none():
    state = EngineState(capacity_tokens=100_000, sources=["events"])
    learned = []
    for evicted in (0, 5):
        room, tier = Room(), KvTier(name="device", evicted_blocks=evicted)
        room.learn(LOST, watched(EngineReport(state=state, tiers=[tier])), cycle=6)
        learned.append(room.tokens)
    assert learned == [None, 100_000]


def test_misses_that_the_capacity_does_not_explain_count_only_when_repeated():
    room, back, learned = Room(), Return(20_000, 5000, 75_000, 75_000), []
    for _ in range(3):
        room.learn(back, ENGINE, cycle=6)
        learned.append(room.tokens)
    assert learned == [None, None, 60_000]


def test_a_preemption_is_pressure_unless_the_conversations_are_too_small_to_cause_it():
    room = Room()
    room.note_preemption(10_000, ENGINE)
    assert room.tokens is None
    room.note_preemption(80_000, ENGINE)
    assert room.tokens == 80_000


def test_room_that_others_gave_back_is_found_again():
    room = Room()
    room.note_preemption(60_000, ENGINE)
    for _ in range(200):
        room.learn(Return(10_000, 10_000, 50_000, 50_000), ENGINE, cycle=6)
    assert room.tokens == ENGINE.capacity_tokens
