"""The public gRPC service."""

import json

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from agentmem_bench.scripted import MODEL, Raw
from agentmem_kv.v1 import chat_pb2 as chat
from agentmem_kv.v1 import gateway_pb2 as pb
from agentmem_kv.v1.gateway_pb2_grpc import GatewayServiceStub
from tests.samples import call, calls, orders, orders_json, recall, reference, says

TEXT = orders_json(seed=3) + "\n\ud800"
DATA = TEXT.encode("utf-8", "surrogatepass")
REQUEST = chat.ChatRequest(
    model=MODEL,
    messages=[
        chat.Message(role="user", content=b"Where does ORD-1217 go?"),
        chat.Message(
            role="assistant", tool_calls=[chat.ToolCall(id="call00001", name="list_orders", arguments=b"{}")]
        ),
        chat.Message(role="tool", tool_call_id="call00001", content=DATA),
    ],
    tools=[chat.Tool(name="list_orders", parameters_json='{"type": "object"}')],
    temperature=0,
    extra_json='{"top_k": 5, "big": 123456789012345678901}',
)


@pytest.fixture
def channel(stack):
    with grpc.insecure_channel(f"127.0.0.1:{stack.grpc_port}") as opened:
        yield opened


@pytest.fixture
def stub(channel):
    return GatewayServiceStub(channel)


def test_a_chat_runs_its_hidden_rounds_and_expands_references(agent, stub):
    agent.engine.replies += [calls(recall(grep="Oslo")), calls(call("save", text=reference(TEXT)))]
    response, rpc = stub.ChatCompletion.with_call(pb.ChatCompletionRequest(request=REQUEST))
    (choice,), usage = response.completion.choices, response.completion.usage.agentmem
    assert json.loads(choice.message.tool_calls[0].arguments) == {"text": TEXT}
    assert (choice.finish_reason, usage.rounds) == ("tool_calls", 2)
    assert [(shown.message, shown.shown) for shown in usage.results] == [(len(REQUEST.messages) - 1, "view")]
    assert dict(rpc.initial_metadata())["x-agentmem-tokens-after"] == str(usage.tokens_after)
    assert [agent.prompts[-1][name] for name in ("temperature", "top_k", "big")] == [
        0,
        5,
        123456789012345678901,
    ]


def test_a_stream_has_text_then_the_reason_then_usage(agent, stub):
    agent.engine.split_text = list
    agent.engine.replies += [says("Hé ", recall(grep="Oslo")), says("there")]
    *chunks, last = (
        each.chunk for each in stub.StreamChatCompletion(pb.StreamChatCompletionRequest(request=REQUEST))
    )
    assert b"".join(each.choices[0].message.content for each in chunks).decode() == "Hé there"
    assert (chunks[-1].choices[0].finish_reason, last.usage.agentmem.rounds) == ("stop", 2)


def test_assemble_read_and_delete(stub):
    assembled = stub.Assemble(pb.AssembleRequest(request=REQUEST))
    (name,) = assembled.references
    assert orders(seed=3)[217]["tracking"].encode() in assembled.request.messages[-1].content
    assert b"".join(each.data for each in stub.GetReference(pb.GetReferenceRequest(reference=name))) == DATA
    stub.DeleteReference(pb.DeleteReferenceRequest(reference=name))
    with pytest.raises(grpc.RpcError) as caught:
        list(stub.GetReference(pb.GetReferenceRequest(reference=name)))
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND


def test_errors_name_their_cause(agent, stub):
    with pytest.raises(grpc.RpcError) as caught:
        stub.ChatCompletion(pb.ChatCompletionRequest())
    assert (caught.value.code(), caught.value.details()) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        "'messages' is required",
    )
    agent.engine.replies.append(Raw(429, [b'{"error": {"message": "Busy"}}']))
    with pytest.raises(grpc.RpcError) as caught:
        stub.ChatCompletion(pb.ChatCompletionRequest(request=REQUEST))
    assert (caught.value.code(), caught.value.details()) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "Busy")
    assert dict(caught.value.trailing_metadata())["x-agentmem-engine-status"] == "429"


def test_models_and_other_routes(agent, stub):
    assert [each.id for each in stub.ListModels(pb.ListModelsRequest()).models] == [MODEL]
    agent.engine.replies.append(Raw(200, [b'{"data": []}']))
    pieces = list(stub.Forward(pb.ForwardRequest(path="/v1/embeddings", body_json='{"input": "a"}')))
    assert (pieces[0].status, b"".join(each.data for each in pieces)) == (200, b'{"data": []}')


def test_health_and_reflection(channel):
    name = "agentmem_kv.v1.GatewayService"
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert name in ProtoReflectionDescriptorDatabase(channel).get_services()
