"""KV events, over real ZMQ sockets."""

import base64
import json
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from agentmem_bench.publisher import Publisher
from agentmem_bench.stack import free_port
from agentmem_kv_monitor import events
from agentmem_kv_monitor.cached import CachedBlocks, Count
from agentmem_kv_monitor.tail import Tail
from tests.waiting import until

CAPTURED = Path(__file__).with_name("captured")
both_encodings = pytest.mark.parametrize("legacy", [False, True], ids=["0.32", "0.19.1"])


@pytest.fixture
def endpoints():
    with tempfile.TemporaryDirectory() as folder:
        yield f"ipc://{folder}/events", f"ipc://{folder}/replay"


def counted(tail):
    until(lambda: tail.catch_up() or tail.count)
    return tail.count


def test_a_real_capture_is_read_without_its_tokens_or_salt():
    lines = [json.loads(line) for line in (CAPTURED / "kv_events.jsonl").read_text().splitlines()]
    batches = [events.decode(base64.b64decode(line["payload_b64"])) for line in lines]
    for batch, line in zip(batches, lines, strict=True):
        assert {each.kind.value for each in batch.events} == set(line["types"])
    assert set(events.Event.__slots__) == {"kind", "hashes", "group", "tier", "layers"}
    blocks, counts = CachedBlocks(), []
    for batch in batches:
        for each in batch.events:
            blocks.apply(each)
        counts.append(blocks.count().blocks)
    assert counts[:4] == [8, 9, 9, 9]  # The third and fourth store blocks that are cached already.
    assert max(counts) <= 99  # That engine's capacity.


@both_encodings
def test_blocks_are_counted_by_content_in_the_engine_s_own_memory(endpoints, legacy):
    with Publisher(*endpoints, legacy=legacy) as engine, closing(Tail(*endpoints)) as tail:
        assert counted(tail) == Count(0, False)
        engine.publish(engine.stored([1, 2**64 - 1, b"\x01" * 32], salt="secret"), engine.stored([1]))
        engine.publish(engine.stored([7], "CPU"), engine.event("FromTheFuture"), engine.removed([1]))
        engine.publish(engine.removed([2**64 - 1], "CPU"))
        assert counted(tail) == Count(3, False)
        engine.publish(engine.removed([1, 99]))
        assert counted(tail) == Count(2, False)
        engine.publish(engine.event("AllBlocksCleared"), engine.stored([5]))
        assert counted(tail) == Count(1, False)


@both_encodings
def test_lower_tiers_are_counted_apart_and_outlive_a_cleared_cache(endpoints, legacy):
    """LMCache calls its tier "cpu", and vLLM's own offloading "CPU"."""
    with Publisher(*endpoints, legacy=legacy) as engine, closing(Tail(*endpoints)) as tail:
        engine.publish(engine.stored([1, 2, 3]), engine.stored([1, 2], "CPU"), engine.stored([9], "cpu"))
        engine.publish(engine.stored([1], "STORAGE"), engine.removed([2], "CPU"), engine.removed([1]))
        assert counted(tail) == Count(2, False)
        assert tail.breakdown.tiers == {"device": 2, "host": 2, "disk": 1}
        assert tail.breakdown.evicted == {"device": 1, "host": 1, "disk": 0}
        engine.publish(engine.event("AllBlocksCleared"))
        assert counted(tail) == Count(0, False)
        assert tail.breakdown.tiers == {"device": 0, "host": 2, "disk": 1}


def test_each_group_of_layers_has_its_own_blocks_under_the_same_hashes(endpoints):
    window = {"group_idx": 1, "kv_cache_spec_kind": "sliding_window", "kv_cache_spec_sliding_window": 128}
    with Publisher(*endpoints) as engine, closing(Tail(*endpoints)) as tail:
        engine.publish(engine.stored([1, 2, 3]), engine.stored([1, 2, 3]) | window)
        engine.publish(engine.removed([1, 2]) | {"group_idx": 1})
        assert counted(tail) == Count(4, False)
        assert tail.breakdown.groups == {0: 3, 1: 1}
        assert tail.breakdown.layers == {1: events.Layers("sliding_window", 128)}


@both_encodings
def test_what_was_missed_is_replayed_once(endpoints, legacy):
    with Publisher(*endpoints, legacy=legacy) as engine:
        for block in range(5000):
            engine.publish(engine.stored([block]))
        with closing(Tail(*endpoints)) as tail:
            until(lambda: tail.count == Count(5000, False))
            engine.publish(engine.removed([0]), lost=True)
            engine.publish(engine.removed([1]))
            until(lambda: tail.count == Count(4998, False))
            assert (tail.tally.block_events, tail.tally.gaps, tail.tally.restarts) == (5002, 0, 0)


def test_past_the_replay_buffer_the_count_is_a_lower_bound_until_the_cache_is_cleared(endpoints):
    with Publisher(*endpoints, buffered=2) as engine, closing(Tail(*endpoints)) as tail:
        engine.publish(engine.stored([1, 2, 3]))
        assert counted(tail) == Count(3, False)
        for event in (engine.removed([1, 2, 3]), engine.stored([4]), engine.stored([5]), engine.stored([6])):
            engine.publish(event, lost=True)
        assert counted(tail) == Count(2, True)
        engine.publish(engine.event("AllBlocksCleared"))
        assert counted(tail) == Count(0, False)
        engine.publish_payload(b"\xc1")
        assert counted(tail) == Count(0, True)


@pytest.mark.parametrize("batches_after", [0, 1, 2, 3, 6])
def test_a_restarted_engine_is_counted_afresh_whatever_its_sequence(endpoints, batches_after):
    with closing(Tail(*endpoints)) as tail:
        with Publisher(*endpoints) as engine:
            engine.publish(engine.stored([1, 2, 3]))
            engine.publish(engine.stored([4, 5, 6, 7]))
            assert counted(tail) == Count(7, False)
        until(lambda: tail.count is None)
        with Publisher(*endpoints) as engine:
            for block in range(batches_after):
                engine.publish(engine.stored([100 + block]))
            assert (counted(tail), tail.tally.restarts) == (Count(batches_after, False), 1)


def test_an_engine_that_connects_is_heard_without_replay():
    endpoints = f"tcp://127.0.0.1:{free_port()}", f"tcp://127.0.0.1:{free_port()}"
    with closing(Tail(*endpoints)) as tail, Publisher(*endpoints, buffered=1) as engine:
        # With a buffer of one, only live delivery can bring both batches of a pair.
        def heard_live():
            engine.publish(engine.event("AllBlocksCleared"))
            engine.publish(engine.stored([1]))
            return counted(tail) == Count(1, False)

        assert until(heard_live)


def test_memory_is_bounded_by_the_engine_s_cache(endpoints):
    with Publisher(*endpoints) as engine, closing(Tail(*endpoints)) as tail:
        tail.blocks.capacity = 10
        engine.publish(engine.stored(range(1000)))
        assert counted(tail).blocks == 10
