"""Spans, through a real OTLP receiver, and logs."""

import json
import uuid

import grpc
import pytest

from agentmem_bench.collector import Collector
from agentmem_bench.scripted import MODEL, Raw
from agentmem_bench.stack import Stack
from agentmem_kv.v1 import chat_pb2, gateway_pb2, gateway_pb2_grpc
from tests.conftest import Agent
from tests.samples import calls, lookup, orders, orders_json, recall, reference, says, user
from tests.waiting import until

CLIENT_SPAN = "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def traced(engine):
    with Collector() as collector:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        with Stack(engine.url, variables, profile="fast") as stack:
            yield Agent(stack, engine), collector


def parent_of(trace_id, flags="01"):
    return {"traceparent": f"00-{trace_id}-{CLIENT_SPAN}-{flags}"}


def spans_named(collector, trace_id, *names):
    return until(
        lambda: {each.name for each in collector.spans(trace_id)} >= set(names) and collector.spans(trace_id)
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_is_one_trace_with_its_stages_and_no_text(traced, stream):
    agent, collector = traced
    trace_id, text = uuid.uuid4().hex, orders_json(seed=90 + stream)
    messages = [{"role": "system", "content": f"Confidential {stream}"}, *lookup(text)]
    replies = calls(recall(ref=reference(text), grep="Confidential")), says("Confidential")
    response = agent.post(messages, *replies, headers=parent_of(trace_id), stream=stream)
    stages = (
        "parse",
        "lexical",
        "pack",
        "select",
        "CanonicalizerService/Canonicalize",
        "SegmentStoreService/PutNodes",
    )
    spans = spans_named(collector, trace_id, "POST /v1/chat/completions", "RetrieverService/Recall", *stages)
    (root,) = (each for each in spans if each.parent not in {span.id for span in spans})
    assert (root.parent, response.headers["x-agentmem-trace-id"]) == (CLIENT_SPAN, trace_id)
    for side in ("before", "after"):
        assert root.attributes[f"agentmem.tokens.{side}"] == int(
            response.headers[f"x-agentmem-tokens-{side}"]
        )
    assert "agentmem.tokens.cached" not in root.attributes  # This engine does not say.
    rounds = [each for each in spans if each.name == f"chat {MODEL}"]
    assert [each.attributes["gen_ai.response.finish_reasons"] for each in rounds] == [
        ["tool_calls"],
        ["stop"],
    ]
    assert [each.headers["traceparent"].split("-")[2] for each in agent.engine.received] == [
        each.id for each in rounds
    ]
    request_id = response.headers["x-agentmem-request-id"]
    assert [each.headers["x-request-id"] for each in agent.engine.received] == [
        f"{request_id}.1",
        f"{request_id}.2",
    ]
    (line,) = until(lambda: [json.loads(each) for each in agent.stack.log.splitlines() if request_id in each])
    assert (line["trace_id"], line["rounds"], line["status"]) == (trace_id, 2, 200)
    for secret in ("Confidential", "ORD-1217", orders(seed=90 + stream)[217]["tracking"]):
        assert secret not in str(collector.batches) + agent.stack.log


def test_an_engine_s_error_marks_the_trace_without_quoting_it(traced):
    agent, collector = traced
    response = agent.post([user("Hi")], Raw(500, [b'{"error": {"message": "Classified"}}']))
    spans = spans_named(collector, response.headers["x-agentmem-trace-id"], "POST /v1/chat/completions")
    assert {each.attributes["error.type"] for each in spans if each.failed} == {"500"}
    assert "Classified" not in str(collector.batches) + agent.stack.log


def test_grpc_joins_the_client_s_trace_and_an_unsampled_one_is_not_recorded(traced):
    agent, collector = traced
    unsampled, trace_id = uuid.uuid4().hex, uuid.uuid4().hex
    agent.post([user("Hi")], headers=parent_of(unsampled, "00"))
    request = chat_pb2.ChatRequest(messages=[chat_pb2.Message(role="user", content=b"Hi")])
    with grpc.insecure_channel(f"127.0.0.1:{agent.stack.grpc_port}") as channel:
        _, call = gateway_pb2_grpc.GatewayServiceStub(channel).ChatCompletion.with_call(
            gateway_pb2.ChatCompletionRequest(request=request), metadata=tuple(parent_of(trace_id).items())
        )
    assert dict(call.initial_metadata())["x-agentmem-trace-id"] == trace_id
    assert spans_named(collector, trace_id, "GatewayService/ChatCompletion", "chat")
    assert collector.spans(unsampled) == []


def test_without_an_exporter_the_client_s_own_ids_reach_the_engine(agent):
    headers = parent_of(trace_id := uuid.uuid4().hex) | {"x-request-id": "mine"}
    assert agent.post([user("Hi")], headers=headers).headers["x-agentmem-trace-id"] == trace_id
    assert agent.engine.received[0].headers.items() >= headers.items()
    assert (
        len(agent.post([user("Hi")], headers={"traceparent": "nonsense"}).headers["x-agentmem-trace-id"])
        == 32
    )


def test_a_receiver_that_is_down_costs_a_request_nothing(start):
    with Collector() as collector:
        pass
    agent = start({"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "1"})
    assert agent.complete(lookup(orders_json()))["usage"]["agentmem"]["degraded"] == []
