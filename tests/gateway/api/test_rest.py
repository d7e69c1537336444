"""Errors, and the routes that pass through."""

import socket

import pytest

from agentmem_bench.scripted import Raw
from tests.samples import user


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": [user("Hi"), 7]}, "messages[1]"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ({"messages": [user(7)]}, "messages[0].content"),
        ({"messages": [user([{"type": "text"}])]}, "messages[0].content[0].text"),
        (
            {"messages": [{"role": "assistant", "tool_calls": [{"id": "a"}]}]},
            "messages[0].tool_calls[0].function",
        ),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"stream": "yes"}, "stream"),
        ({"max_tokens": 0}, "max_tokens"),
    ],
)
def test_a_malformed_request_gets_a_400_that_names_the_field(agent, change, field):
    response = agent.stack.client.request("POST", "/v1/chat/completions", agent.body([user("Hi")]) | change)
    error = response.json()["error"]
    assert (response.status, error["type"], error["param"]) == (400, "invalid_request_error", field)
    assert field in error["message"]


@pytest.mark.parametrize("content", [b"{", b"\xff", b"[]", b'{"n": NaN}', b"[" * 100_000])
def test_a_body_that_is_no_json_object_gets_a_400(agent, content):
    response = agent.stack.client.request("POST", "/v1/chat/completions", content)
    assert response.status == 400
    assert "request body" in response.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 429, 500])
def test_the_engine_s_error_keeps_its_status_and_body(agent, status, stream):
    body = b'{"error": {"message": "No.", "code": 1}}'
    response = agent.post([user("Hi")], Raw(status, [body]), stream=stream)
    assert (response.status, response.content) == (status, body)


def test_an_engine_that_is_down_gives_a_502(start):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        response = start(upstream=f"http://127.0.0.1:{unused.getsockname()[1]}/v1").post([user("Hi")])
    assert response.status == 502
    assert "engine" in response.json()["error"]["message"]


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/embeddings?beta=true"])
def test_other_routes_pass_through(agent, path):
    agent.engine.replies.append(Raw(200, [b"data: a\n\n", b"data: b\n\n"], "text/event-stream"))
    response = agent.stack.client.request("POST", path, {"input": "Hi"}, {"authorization": "Bearer mine"})
    received = agent.engine.received[-1]
    assert received.body.pop("cache_salt")
    assert (received.path, received.body, "authorization" in received.headers) == (
        path,
        {"input": "Hi"},
        False,
    )
    assert (response.content, response.headers["content-type"]) == (
        b"data: a\n\ndata: b\n\n",
        "text/event-stream",
    )


def test_models_are_the_engine_s_and_other_routes_are_unknown(agent):
    assert agent.stack.client.call("/v1/models") == agent.engine.listing
    response = agent.stack.client.request("POST", "/reset_prefix_cache", {})
    assert response.status == 404
    assert "/reset_prefix_cache" in response.json()["error"]["message"]
