"""The monitor's figures, as an operator gets them through the gateway."""

import tempfile
from contextlib import closing

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentmem_bench.publisher import Publisher
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, free_port
from agentmem_kv.settings import Settings
from agentmem_kv.v1 import gateway_pb2, gateway_pb2_grpc
from agentmem_kv_monitor.monitor import Monitor
from tests.freezing import frozen
from tests.monitor.test_figures import PAGE
from tests.samples import lookup, orders_json
from tests.test_command import run
from tests.waiting import until

ADMIN = {"authorization": "Bearer root"}


@pytest.fixture(scope="module")
def watched():
    """Two engines. Only the first has metrics, and neither has the plug-in."""
    with tempfile.TemporaryDirectory() as folder, ScriptedEngine() as engine:
        first, second = ([f"ipc://{folder}/{name}{each}" for each in "12"] for name in "ab")
        engine.pages["/metrics"] = PAGE
        listed = f"{','.join(first)},{engine.url.removesuffix('/v1')}/metrics {','.join(second)}"
        with (
            Publisher(*first) as new,
            Publisher(*second, legacy=True) as old,
            Stack(engine.url, profile="fast", kv_events=listed, api_keys="root:a::admin,plain:a") as stack,
        ):
            new.publish(new.stored([1, 2, 3]))
            old.publish(old.stored([1]))
            yield stack, engine


def report(stack, query=""):
    return stack.client.request("GET", f"/v1/kv{query}", headers=ADMIN).json()


def test_each_engine_has_its_own_figures_and_what_is_unknown_is_absent(watched):
    stack, engine = watched
    since_ms = report(stack)["time_ms"]
    engine.pages["/metrics"] = PAGE.replace("3496.0", "3500.0").replace(
        'usage_perc{engine="0",model_name="small"} 0.0', 'usage_perc{engine="0"} 0.101'
    )
    first, second = report(stack, f"?since_ms={since_ms}&points=5")["engines"]
    assert (first["state"]["active_blocks"], first["state"]["cached_blocks"]) == (10, 3)
    assert (
        first["window"].items()
        >= {"uncached_prefill_tokens": 4, "peak_active_blocks": 10, "peak_source": "sampled"}.items()
    )
    assert "ttft_mean_ms" not in first["window"]
    assert sum(each["uncached_prefill_tokens"] for each in first["series"]) == 4
    assert second["state"] == {"cached_blocks": 1, "cached_is_lower_bound": False, "sources": ["events"]}
    assert second["window"].keys() == {"from_ms", "to_ms"}


@pytest.mark.parametrize(
    "query", ["since_ms=x", "points=1001", "window_s=0", "since_ms=5&until_ms=4", "until_ms=" + "9" * 30]
)
def test_a_bad_query_is_named(watched, query):
    assert query.partition("=")[0] in report(watched[0], f"?{query}")["error"]["message"]


def test_the_figures_need_an_admin_key(watched):
    stack, _ = watched
    statuses = [
        stack.client.request("GET", "/v1/kv", headers=each).status
        for each in ({}, {"authorization": "Bearer plain"})
    ]
    assert statuses == [401, 403]
    assert "admin key" in run("top", "--url", stack.url).stderr


def test_grpc_reports_and_watches(watched):
    with grpc.insecure_channel(f"127.0.0.1:{watched[0].grpc_port}") as channel:
        stub, key = gateway_pb2_grpc.GatewayServiceStub(channel), tuple(ADMIN.items())
        assert stub.GetKv(gateway_pb2.GetKvRequest(), metadata=key).report.engines[0].state.cached_blocks == 3
        watch = stub.WatchKv(gateway_pb2.WatchKvRequest(), metadata=key)
        _, second, third = (next(watch).report.engines[0].window for _ in range(3))
        watch.cancel()
        assert second.from_ms < second.to_ms <= third.from_ms < third.to_ms
        with pytest.raises(grpc.RpcError, match="admin"):
            stub.GetKv(gateway_pb2.GetKvRequest(), metadata=(("authorization", "Bearer plain"),))


def test_top_shows_them(watched):
    shown = run("top", "--once", "--url", watched[0].url, AGENTMEM_KEY="root", COLUMNS="160").stdout
    (cached,) = (line.split()[2:] for line in shown.splitlines() if "Cached blocks" in line)
    assert cached == ["3", "(3.0%)", "1"]
    assert "sampled" in shown
    assert "unknown" in shown


def test_one_page_has_every_service_s_metrics(agent):
    def samples():
        page = agent.stack.client.request("GET", "/metrics").content.decode()
        families = list(text_string_to_metric_families(page))
        assert len({each.name for each in families}) == len(families)
        return {
            (each.name, *each.labels.values()): each.value for family in families for each in family.samples
        }

    before = samples()
    usage = agent.complete(lookup(orders_json(seed=77)))["usage"]["agentmem"]
    key = "agentmem_gateway_tokens_total", "before"
    after = until(lambda: (now := samples()).get(key) == before.get(key, 0) + usage["tokens_before"] and now)
    assert after["agentmem_retriever_stage_duration_seconds_count", "parse"] >= 1
    assert after["agentmem_segment_store_rpc_duration_seconds_count", "PutOriginal", "OK"] >= 1
    for service in ("gateway", "canonicalizer", "segment_store", "retriever", "kv_monitor"):
        assert after[(f"agentmem_{service}_process_resident_memory_bytes",)] > 0
    assert not any(name.endswith("cached_blocks") for name, *_ in after)


def test_requests_do_not_notice_a_frozen_monitor(start):
    agent = start()
    with frozen(agent, "kv_monitor"):
        assert agent.complete(lookup(orders_json()))["usage"]["agentmem"]["degraded"] == []
        assert agent.stack.client.request("GET", "/v1/kv").status == 503
    until(lambda: agent.stack.client.request("GET", "/v1/kv").status == 200)


def test_the_ports_of_rank_0_lead_to_every_data_parallel_rank():
    with ScriptedEngine() as engine:
        config = 'vllm:cache_config_info{{engine="{}",kv_cache_size_tokens="900"}} 1.0\n'
        engine.pages["/metrics"] = "".join(map(config.format, range(3)))
        port = free_port()
        events = f"tcp://127.0.0.1:{port},tcp://127.0.0.1:{port + 50}"
        with closing(Monitor(Settings(upstream=engine.url, kv_events=events))) as monitor:
            until(lambda: len(monitor.engines) == 3)
            found = [
                (each.rank, each.events.publisher[-5:], each.events.replay[-5:]) for each in monitor.engines
            ]
    assert found == [(str(rank), str(port + rank), str(port + 50 + rank)) for rank in range(3)]
