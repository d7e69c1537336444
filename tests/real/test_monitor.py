"""The monitor and the trace, on real vLLM with the block-trace plug-in."""

import math
import os
import signal
import uuid

import pytest

from agentmem_bench.stack import Stack
from tests.real.engines import BLOCK_TOKENS, MODEL, forced_call
from tests.samples import TOOLS, lookup, orders_json, prose, tool, user
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def gateway(vllm, collector):
    """It is told nothing of KV events: the engine says where they are."""
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "200"}
    with Stack(vllm[0], variables, profile="fast", max_recall_rounds=1) as stack:
        until(lambda: state(stack).get("sources") == ["block_trace", "events", "metrics"])
        yield stack
        assert "Traceback" not in stack.log


def state(stack):
    response = stack.client.request("GET", "/v1/kv")
    return response.json()["engines"][0]["state"] if response.status == 200 else {}


def chat(stack, messages, **options):
    return stack.client.call(
        "/v1/chat/completions", {"model": MODEL, "messages": messages, "temperature": 0} | options
    )


def during(stack, work):
    since_ms = stack.client.call("/v1/kv")["time_ms"]
    outcome = work()
    return outcome, stack.client.call(f"/v1/kv?since_ms={since_ms}")["engines"][0]["window"]


def recalling(stack, engine, text, headers=None, tools=TOOLS):
    body = {"model": MODEL, "messages": lookup(text), "tools": tools, "temperature": 0}
    response = stack.client.request(
        "POST", "/v1/chat/completions", body | forced_call(engine, "agentmem_recall"), headers
    )
    assert response.status == 200, response.content
    return response


def test_uncached_prefill_is_the_sum_over_all_rounds(gateway, vllm):
    def work():
        messages = lookup(orders_json(seed=41))
        first = chat(gateway, messages, tools=TOOLS, max_tokens=3)
        messages += [first["choices"][0]["message"], user("And where does ORD-1003 go?")]
        second = chat(gateway, messages, tools=TOOLS, max_tokens=3)
        third = recalling(gateway, vllm[1], orders_json(8, seed=42)).json()
        return [each["usage"]["agentmem"] for each in (first, second, third)]

    usages, window = during(gateway, work)
    assert usages[2]["rounds"] > 1
    assert usages[1]["cached_tokens"] > 1000
    assert window["uncached_prefill_tokens"] == sum(
        each["prompt_tokens"] - each["cached_tokens"] for each in usages
    )
    assert window["prompt_tokens"] == sum(each["prompt_tokens"] for each in usages)
    assert window["prefix_hit_tokens"] == sum(each["cached_tokens"] for each in usages)
    assert (window["preemptions"], window["ttft_mean_ms"] > 0) == (0, True)


@pytest.mark.parametrize("paragraphs", [9, 1])
def test_the_peak_of_a_one_token_request_is_its_block_count(gateway, paragraphs):
    for _ in range(2):  # The second finds its blocks cached, and is over between any two samples of a gauge.
        reply, window = during(
            gateway, lambda: chat(gateway, [user(prose(paragraphs, seed=7))], max_tokens=1)
        )
        blocks = math.ceil(reply["usage"]["prompt_tokens"] / BLOCK_TOKENS)
        assert (window["peak_active_blocks"], window["peak_source"]) == (blocks, "exact")
        until(lambda: state(gateway)["active_blocks"] == 0)
    request_id = gateway.client.call("/ui/api/overview")["requests"][0]["id"]
    assert gateway.client.call(f"/ui/api/requests/{request_id}")["rounds"][0]["peak_blocks"] == blocks


def test_the_cached_count_is_right_again_after_the_monitor_restarts(gateway, vllm):
    def fill(paragraphs):
        reply = chat(gateway, [user(prose(paragraphs))], max_tokens=1, cache_salt=uuid.uuid4().hex)
        return reply["usage"]["prompt_tokens"] // BLOCK_TOKENS

    until(lambda: state(gateway)["active_blocks"] == 0)
    assert vllm[1].request("POST", "/reset_prefix_cache").status == 200
    blocks = fill(5)
    until(lambda: state(gateway)["cached_blocks"] == blocks)
    monitor = gateway.service_pid("kv_monitor")
    os.kill(monitor, signal.SIGSTOP)
    blocks += fill(3)
    os.kill(monitor, signal.SIGKILL)
    now = until(lambda: "cached_blocks" in (now := state(gateway)) and now)
    assert (now["cached_blocks"], now["cached_is_lower_bound"]) == (blocks, False)
    while blocks < 1.2 * now["total_blocks"]:
        blocks += fill(20)
    # Old blocks have been evicted. Only a prompt's unfinished last block is free without being cached.
    assert now["total_blocks"] - 2 <= state(gateway)["cached_blocks"] <= now["total_blocks"]


def test_one_trace_joins_all_five_services_and_vllm(gateway, vllm, collector):
    trace_id, client_span = uuid.uuid4().hex, "00f067aa0ba902b7"
    headers = {"traceparent": f"00-{trace_id}-{client_span}-01", "x-agentmem-mode": "always"}
    # A head that the gateway has met before would not reach the canonicalizer.
    response = recalling(gateway, vllm[1], orders_json(seed=43), headers, tools=[tool("list_orders")])
    usage = response.json()["usage"]["agentmem"]
    services = {"gateway", "canonicalizer", "segment_store", "retriever", "vllm", "kv_monitor"}

    def whole():
        spans = collector.spans(trace_id)
        ends = [each for each in spans if each.name in ("llm_request", "kv blocks")]
        connected = {each.parent for each in spans} <= {client_span, *(each.id for each in spans)}
        return (
            connected
            and len(ends) == 2 * usage["rounds"]
            and {each.service for each in spans} == services
            and spans
        )

    spans = until(whole)
    assert response.headers["x-agentmem-trace-id"] == trace_id
    assert [each.name for each in spans if each.parent == client_span] == ["POST /v1/chat/completions"]
    assert "execute_tool agentmem_recall" in {each.name for each in spans}
    for round_ in (each for each in spans if each.name == f"chat {MODEL}"):
        below = {each.service: each.attributes for each in spans if each.parent == round_.id}
        tokens = (
            round_.attributes["gen_ai.usage.input_tokens"] + round_.attributes["gen_ai.usage.output_tokens"]
        )
        assert below.keys() == {"vllm", "kv_monitor"}
        assert below["kv_monitor"]["agentmem.kv.peak_blocks"] == math.ceil((tokens - 1) / BLOCK_TOKENS)
        assert below["kv_monitor"]["gen_ai.response.id"] == round_.attributes["gen_ai.response.id"]
