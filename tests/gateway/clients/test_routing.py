"""What a router between the gateway and the engines is told."""

import grpc
import pytest

from agentmem_kv.v1 import gateway_pb2, gateway_pb2_grpc
from tests.gateway.api.test_grpc import REQUEST
from tests.gateway.wire.dialects import DIALECTS, looked_up
from tests.samples import calls, lookup, orders_json, recall, reference, says, user


def sent(agent, name):
    return [request.headers.get(name) for request in agent.engine.received]


def session_of(agent, messages, **options):
    agent.post(messages, **options)
    return sent(agent, "x-session-id")[0]


@pytest.fixture
def routed(agent):
    agent.engine.headers["x-session-token"] = "pod-1"
    yield agent
    agent.engine.headers.clear()


def test_every_round_and_turn_of_a_conversation_has_one_session_id(agent):
    text = orders_json(seed=61)
    agent.post(lookup(text), calls(recall(ref=reference(text), grep="Oslo")), says("Found."))
    first, second = sent(agent, "x-session-id")
    later = [{"role": "system", "content": "It is 10:02."}, *lookup(text), says("Found."), user("Thanks.")]
    assert first == second == session_of(agent, later) == session_of(agent, later[:2])
    assert first == session_of(agent, later, headers={"x-agentmem-mode": "off"})
    assert first != session_of(agent, lookup(text, "Another task"))


@pytest.mark.parametrize("path", DIALECTS)
def test_a_client_s_session_gives_the_id_on_every_route(agent, path):
    agent.engine.received.clear()
    for session, question in (("a", "One"), ("a", "Two"), ("b", "One")):
        body = looked_up(DIALECTS[path], "Fine", question)
        assert agent.stack.client.request("POST", path, body, {"x-agentmem-session": session}).status == 200
    one, same, other = sent(agent, "x-session-id")
    assert one == same != other


def test_the_id_is_keyed_and_differs_by_tenant_but_not_by_replica(start):
    first, replica, foreign = (
        start(internal_token=token, api_keys="a:acme,b:rival") for token in ("one", "one", "two")
    )
    ids = [
        session_of(agent, [user("Hello")], headers={"authorization": f"Bearer {key}"}, user=None)
        for agent, key in ((first, "a"), (replica, "a"), (first, "b"), (foreign, "a"))
    ]
    assert (ids[0] == ids[1], len(set(ids))) == (True, 3)


def test_a_client_s_own_routing_headers_pass(agent):
    own = {"x-session-id": "mine", "session-id": "codex", "x-session-token": "pod-7"}
    agent.post([user("Hello")], headers=own)
    assert agent.engine.received[0].headers.items() >= own.items()


@pytest.mark.parametrize("stream", [False, True])
def test_the_router_s_token_reaches_the_client_and_comes_back_without_its_help(routed, stream):
    text = orders_json(seed=62)
    response = routed.post(
        lookup(text), calls(recall(ref=reference(text), grep="Oslo")), says("Found."), stream=stream
    )
    assert (response.headers["x-session-token"], sent(routed, "x-session-token")) == (
        "pod-1",
        [None, "pod-1"],
    )
    routed.post([*lookup(text), says("Found."), user("Thanks.")])
    assert sent(routed, "x-session-token") == ["pod-1"]
    routed.post([user("Another task")])
    assert sent(routed, "x-session-token") == [None]


def test_the_token_also_passes_routes_that_the_gateway_does_not_read(routed):
    routed.engine.received.clear()
    response = routed.stack.client.request(
        "POST", "/v1/completions", {"prompt": "Once"}, {"x-session-token": "pod-7"}
    )
    assert (response.headers["x-session-token"], sent(routed, "x-session-token")) == ("pod-1", ["pod-7"])


def test_a_grpc_client_gets_the_token_too(routed):
    with grpc.insecure_channel(f"127.0.0.1:{routed.stack.grpc_port}") as channel:
        chat = gateway_pb2_grpc.GatewayServiceStub(channel).ChatCompletion
        _, rpc = chat.with_call(gateway_pb2.ChatCompletionRequest(request=REQUEST))
    assert dict(rpc.initial_metadata())["x-session-token"] == "pod-1"
