"""Metrics, windows, and the block trace."""

import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

import agentmem_block_trace as plugin
from agentmem_kv_monitor.block_trace import BlockTrace
from agentmem_kv_monitor.endpoints import block_trace_beside
from agentmem_kv_monitor.history import History, Peak
from agentmem_kv_monitor.scrape import Metrics, parse_metrics
from tests.waiting import until

PAGE = (Path(__file__).with_name("captured") / "metrics.txt").read_text()


def test_a_real_page_gives_a_window_s_figures():
    metrics, history = parse_metrics(PAGE), History()
    history.add(0, Metrics(dict.fromkeys(metrics.counters, 0.0), started=metrics.started), None)
    history.add(1000, metrics, None)
    (window,) = history.windows(0, 1000)
    assert (window.prompt_tokens, window.uncached_prefill_tokens, window.prefix_hit_tokens) == (
        6440,
        3496,
        2944,
    )
    assert (round(window.ttft_mean_ms), window.ttft_p50_ms, window.ttft_p95_ms) == (733, 550, 2500)
    assert (metrics.gauges["total_blocks"], metrics.gauges["block_size_tokens"], metrics.prefix_caching) == (
        99,
        32,
        True,
    )
    assert window.HasField("preemptions")
    assert not window.HasField("peak_active_blocks")


def test_ranks_are_summed_or_chosen_and_other_pages_are_unknown():
    """Each of vLLM's ranks gives the blocks of all ranks, but only its own size in tokens."""
    rank = PAGE.replace('num_gpu_blocks="100"', 'num_gpu_blocks="200"')
    busy = rank.replace('usage_perc{engine="0",model_name="small"} 0.0', 'usage_perc{engine="0"} 0.2020202')
    page = busy + rank.replace('engine="0"', 'engine="1"')
    gauges = [parse_metrics(page, rank).gauges for rank in (None, "0", "1")]
    assert [(got["active_blocks"], got["total_blocks"], got["capacity_tokens"]) for got in gauges] == [
        (20, 198, 6400),
        (20, 99, 3200),
        (0, 99, 3200),
    ]
    assert parse_metrics(page).counters["prompt_tokens"] == 2 * 6440
    assert parse_metrics("<html>Not found</html>") is None


def test_counts_go_on_across_an_engine_s_restart():
    history = History()
    for time_ms, (tokens, started) in enumerate([(50, 1), (80, 1), (None, 0), (90, 2), (5, 2)]):
        history.add(time_ms, tokens and Metrics({"prompt_tokens": tokens}, started=started), None)
    assert history.windows(0, 4)[0].prompt_tokens == 30 + 90 + 5
    assert not history.windows(1, 2)[0].HasField("prompt_tokens")
    assert history.windows(-9, -1) == []


def test_a_long_history_is_bounded_and_keeps_its_sums_and_peaks():
    history = History()
    for second in range(40_001):
        history.add(
            1000 * second,
            Metrics({"prompt_tokens": second}),
            Peak(77 if second == 5 else 1, second != 39_999),
        )
    (whole,), parts = history.windows(0, 40_000_000), history.windows(0, 40_000_000, 40_000)
    assert (whole.prompt_tokens, whole.peak_active_blocks, whole.peak_source) == (40_000, 77, "sampled")
    assert len(parts) <= 7200
    assert sum(each.prompt_tokens for each in parts) == 40_000
    assert history.windows(0, 39_998_000)[0].peak_source == "exact"


class Scheduler:
    """The members of vLLM's scheduler that the plug-in reads. The real one is in tests/real."""

    def __init__(self, replay):
        self.kv_events_config = SimpleNamespace(replay_endpoint=replay)
        self.requests, self._tables = {}, {}
        pool = SimpleNamespace(num_gpu_blocks=101, get_num_free_blocks=self._free)
        groups = SimpleNamespace(
            get_blocks=self._blocks, single_type_managers=[SimpleNamespace(block_size=1)]
        )
        self.kv_cache_manager = SimpleNamespace(block_pool=pool, coordinator=groups)

    def _free(self):
        return 100 - sum(not block.is_null for table in self._tables.values() for block in table)

    def _blocks(self, request_id):
        return (self._tables[request_id],)

    def schedule(self, tables):
        finished = self._tables.keys() - tables.keys()
        self._tables = {
            name: [SimpleNamespace(is_null=each == "-") for each in table] for name, table in tables.items()
        }
        self.requests = {
            name: SimpleNamespace(trace_headers=None, num_preemptions=0, num_computed_tokens=len(table))
            for name, table in tables.items()
        }
        return SimpleNamespace(finished_req_ids=finished, num_scheduled_tokens=dict.fromkeys(tables, 1))


@pytest.fixture
def traced():
    with tempfile.TemporaryDirectory() as folder:
        plugin.attach(scheduler := Scheduler(replay := f"ipc://{folder}/replay"))
        with closing(BlockTrace(block_trace_beside(replay))) as trace:
            until(trace.read)
            yield scheduler, trace


def test_the_trace_has_peaks_that_came_and_went_between_readings(traced):
    scheduler, trace = traced
    first, second = "chatcmpl-a.1-0123abcd", "1_chatcmpl-b-89abcdef"
    for tables in ({first: "###"}, {first: "--###", second: "####"}, {second: "#####"}):
        scheduler.schedule(tables)
    reading = trace.read()
    assert (reading.peak_blocks, reading.active_blocks, reading.total_blocks, reading.complete) == (
        7,
        5,
        100,
        True,
    )
    (finished,) = reading.finished
    assert (finished.response_id, finished.peak_blocks, finished.hit_blocks) == ("chatcmpl-a.1", 3, [2])
    scheduler.schedule({})
    reading = trace.read()
    assert (reading.peak_blocks, [each.response_id for each in reading.finished]) == (5, ["chatcmpl-b"])
    assert trace.read().peak_blocks == 0


def test_a_trace_that_nobody_reads_stays_bounded_and_says_what_it_forgot(traced):
    scheduler, trace = traced
    for step in range(60_000):
        scheduler.schedule({str(step): "#" * (1 + step % 2)})
    reading = trace.read()
    assert (reading.complete, len(reading.finished)) == (False, 5000)


def test_the_plug_in_turns_itself_off_and_the_engine_goes_on(traced):
    scheduler, trace = traced
    del scheduler.kv_cache_manager
    assert scheduler.schedule({"a": "#"}).num_scheduled_tokens == {"a": 1}
    assert until(lambda: trace.read() is None)
