"""Parts that freeze or die, a full disk, overload and shutdown."""

import json
import os
import re
import resource
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

import pytest

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from tests.conftest import Agent
from tests.freezing import frozen
from tests.samples import call, calls, lookup, orders, orders_json, recall, reference, says, steps, user
from tests.test_command import run
from tests.waiting import until

SEEDS = count(1000)
CHUNK = b'data: {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}\n\n'
ENDING = CHUNK.replace(b"Hel", b"lo") + b"data: [DONE]\n\n"


def degraded(agent):
    seed = next(SEEDS)
    messages = [{"role": "system", "content": str(seed)}, *lookup(orders_json(60, seed))]
    return agent.complete(messages)["usage"]["agentmem"]["degraded"]


@pytest.mark.parametrize("service", ["canonicalizer", "segment_store", "retriever"])
def test_a_frozen_part_is_done_without_and_comes_back_by_itself(start, service):
    agent = start()
    assert degraded(agent) == []
    with frozen(agent, service):
        assert [degraded(agent) for _ in range(5)] == [[service]] * 5
    until(lambda: degraded(agent) == [])
    # Only the first request waited for it: after that the breaker was open.
    assert agent.stack.log.count(f"The {service} at") == 2


def test_without_the_store_only_a_reference_or_an_overflow_fails(start):
    agent, messages = start(context_budget=5000), lookup(text := orders_json())
    agent.chat(messages)
    view = agent.seen
    with frozen(agent, "segment_store"):
        assert agent.stack.client.request("DELETE", f"/v1/refs/{'0' * 12}").status == 503
        agent.chat([*messages, says("Found."), user("Thanks")])
        assert agent.seen[:3] == view
        for response in (
            agent.post(messages, calls(call("save", text=reference(text)))),
            agent.post([user("Go"), *steps(400)]),
        ):
            assert (response.status, response.headers["retry-after"]) == (503, "1")


def test_without_the_store_a_prompt_past_the_budget_is_tried_on_an_engine_of_unknown_window(start):
    with ScriptedEngine() as engine:
        agent = Agent(start(upstream=engine.url, context_budget=5000).stack, engine)
        with frozen(agent, "segment_store"):
            agent.chat(messages := [user("Go"), *steps(40)])
        assert agent.seen == messages


def test_an_engine_that_does_not_even_read_the_request_is_given_up(start):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        agent = start(upstream=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1", upstream_timeout_s=1)
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 20_000_000}}
        assert agent.post([user([image])]).status == 504


def test_damaged_originals_are_repaired_from_the_request_that_needs_them(start):
    agent, text = start(context_budget=5000), orders_json()
    agent.chat(messages := [user("Go"), *steps(60), *lookup(text)])
    segment = re.search(r"mem://\w+", agent.seen[2]["content"])[0]
    for made, expected in (
        (recall(ref=reference(text), grep="ORD-1250"), "ORD-1250"),
        (recall(ref=segment, grep="shop-7"), "shop-7"),
        (call("save", text=reference(text)), "ORD-1299"),
    ):
        agent.stack.stop()
        with closing(sqlite3.connect(agent.stack.data_dir / "store.sqlite")) as connection, connection:
            connection.execute("UPDATE original_chunks SET data = x'00010203'")
        agent.stack.start()
        reply = agent.complete(messages, calls(made), says(expected[::-1]))
        assert expected in agent.seen[-1]["content"] + json.dumps(reply["choices"])
        assert reply["usage"]["agentmem"]["degraded"] == []
        assert_all_resolve(agent, [text])


def test_without_a_retriever_a_whole_reference_still_resolves_and_a_part_goes_back(start):
    agent, text = start(), json.dumps(orders(100))
    agent.chat(lookup(text))
    with frozen(agent, "retriever"):
        reply = agent.chat(
            lookup(text),
            calls(call("save", row=f"{reference(text)}#/3")),
            calls(call("save", rows=reference(text))),
        )
    assert "cannot be read right now" in agent.seen[-1]["content"]
    assert json.loads(reply["tool_calls"][0]["function"]["arguments"]) == {"rows": orders(100)}


def assert_all_resolve(agent, texts):
    assert texts
    for text in texts:
        assert agent.stack.client.request("GET", f"/v1/refs/{reference(text)[6:]}").content == text.encode()
    assert run("verify", "--data-dir", str(agent.stack.data_dir)).returncode == 0


@pytest.mark.parametrize("served", [3, 11, 20])
def test_after_kill_9_every_reference_that_reached_the_engine_resolves(start, engine, served):
    agent, texts = start(), []
    engine.received.clear()

    def load():
        with closing(Client(agent.stack.url)) as client, pytest.raises(Unavailable):  # noqa: PT012
            while True:
                texts.append(text := orders_json(60, next(SEEDS)))
                client.request("POST", "/v1/chat/completions", agent.body(lookup(text)))

    pids = agent.stack.pids().values()
    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(load) for _ in range(4)]
        until(lambda: len(engine.received) >= served)
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for each in workers:
            each.result()
    agent.stack.restart()
    assert_all_resolve(agent, [text for text in texts if reference(text) in str(engine.received)])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_on_a_full_disk_results_pass_whole_and_no_reference_is_lost(start):
    agent, outcomes = start(), {}
    store, limit = (
        agent.stack.service_pid("segment_store"),
        (agent.stack.data_dir / "store.sqlite-wal").stat().st_size + 300_000,
    )
    resource.prlimit(store, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for _ in range(12):
        agent.chat(lookup(text := orders_json(200, next(SEEDS))))
        outcomes[text] = agent.seen[-1]["content"]
    assert agent.seen[-1]["content"] == text
    viewed = [text for text, shown in outcomes.items() if shown != text]
    assert agent.stack.client.request("GET", f"/v1/refs/{reference(viewed[0])[6:]}").status == 200
    assert "disk is full" in until(lambda: agent.stack.client.call("/health").get("reason"))
    assert agent.stack.client.request("DELETE", f"/v1/refs/{reference(viewed.pop())[6:]}").status == 204
    resource.prlimit(store, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert degraded(agent) == []
    agent.stack.restart()
    assert_all_resolve(agent, viewed)


@contextmanager
def held_stream(agent, path="/v1/chat/completions"):
    """A stream that has had its first chunk. Yields what lets the engine go on, and the result."""
    begun, go = threading.Event(), threading.Event()

    def pieces():
        yield CHUNK
        begun.set()
        go.wait(60)
        yield ENDING

    agent.engine.replies.append(Raw(200, pieces(), "text/event-stream"))
    with ThreadPoolExecutor(1) as pool, closing(Client(agent.stack.url)) as client:
        response = pool.submit(client.request, "POST", path, agent.body([user("Hi")], stream=True))
        assert begun.wait(60)
        try:
            yield go, response
        finally:
            go.set()


def test_past_its_limit_the_gateway_refuses_at_once_and_can_still_be_watched(start):
    agent = start(max_open_requests=1)
    with held_stream(agent):
        refused = agent.post([user("Me too")])
        assert (refused.status, refused.headers["retry-after"]) == (429, "1")
        assert "max_open_requests" in refused.json()["error"]["message"]
        assert [agent.stack.client.request("GET", each).status for each in ("/health", "/metrics")] == [
            200,
            200,
        ]
    until(lambda: agent.post([user("Now")]).status == 200)


def test_sigterm_lets_an_open_stream_finish(start):
    agent = start()
    with held_stream(agent) as (go, response):
        agent.stack.process.terminate()
        until(lambda: "Stopping once" in agent.stack.log)
        go.set()
        assert b'"lo"' in response.result().content
    assert agent.stack.process.wait() == 0


@pytest.mark.parametrize(
    ("path", "drain_s", "signals"), [("/v1/chat/completions", 0.5, 1), ("/v1/completions", 600, 2)]
)
def test_a_stream_that_outlasts_the_drain_ends_with_an_error_event(start, path, drain_s, signals):
    agent = start(drain_s=drain_s)
    with held_stream(agent, path) as (_, response):
        for _ in range(signals):
            agent.stack.process.terminate()
            until(lambda: "Stopping once" in agent.stack.log)
        assert b'"Hel"' in response.result().content
        assert b"shutting down" in response.result().content
        assert agent.stack.process.wait() == 0
    assert "Traceback" not in agent.stack.log


def test_an_engine_that_dies_in_a_passed_stream_ends_it_with_an_error_event(agent):
    def pieces():
        yield CHUNK + b'data: {"half'
        raise ConnectionResetError

    agent.engine.replies.append(Raw(200, pieces(), "text/event-stream"))
    first, last, _ = agent.stack.client.request("POST", "/v1/completions", {"stream": True}).content.split(
        b"\n\n"
    )
    assert (first + b"\n\n", json.loads(last.partition(b"data: ")[2])["type"]) == (CHUNK, "error")
