"""Leases, signals, the feed, and the same through gRPC and MCP."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from agentmem_kv.v1 import teamwork_pb2, teamwork_pb2_grpc
from tests.waiting import until


def test_a_lease_has_one_holder_and_a_rising_token(ada):
    bob, name = ada.using("bob"), "src/a b.py\0"
    first = ada.call("POST", "leases", name=name, agent="a", ttl_seconds=60)
    # The same name under another owner's key is another agent.
    refused = bob.request("POST", "leases", name=name, agent="a")
    assert (refused.status, refused.json()["error"]["holder"], refused.json()["error"]["holder_owner"]) == (
        409,
        "a",
        "ada",
    )
    assert ["token" in lease for lease in bob.call("GET", "leases")["leases"]] == [False]
    assert (
        ada.call("POST", "leases/renew", name=name, token=first["token"], ttl_seconds=0.05)["token"]
        == first["token"]
    )
    until(lambda: not bob.call("GET", "leases")["leases"])
    assert ada.refusal("POST", "leases/renew", name=name, token=first["token"])[0] == 409
    second = bob.call("POST", "leases", name=name, agent="b")
    assert ada.refusal("POST", "leases/release", name=name, token=first["token"])[0] == 409
    bob.call("POST", "leases/release", name=name, token=second["token"])
    assert first["token"] < second["token"] < ada.call("POST", "leases", name=name)["token"]
    assert ada.refusal("POST", "leases", name=name)[0] == 409


def texts(answer):
    return [signal["text"] for signal in answer["signals"]]


def test_signals_reach_one_or_all_with_threads_and_receipts(ada):
    bob = ada.using("bob")
    everyone = ada.call("POST", "signals", agent="lead", text="Freeze", key="once")
    assert ada.call("POST", "signals", agent="lead", text="Freeze", key="once") == everyone
    question = ada.call("POST", "signals", agent="lead", to="tester", text="Ready?")
    ada.call("POST", "signals", agent="lead", to="tester", to_owner="ada", text="Between us")
    read = bob.call("GET", "signals", agent="tester")
    assert texts(read) == texts(bob.call("GET", "signals")) == ["Freeze", "Ready?"]
    assert (
        texts(bob.call("GET", "signals", agent="other")),
        texts(ada.call("GET", "signals", agent="lead")),
    ) == (["Freeze"], [])
    assert texts(ada.using("eve").call("GET", "signals")) == []
    assert ada.call("GET", f"signals/{question['id']}")["receipts"] == []
    assert texts(bob.call("GET", "signals", agent="tester", cursor=read["cursor"])) == []
    assert ada.call("GET", f"signals/{question['id']}")["receipts"] == [{"agent": "tester", "owner": "bob"}]
    reply = bob.call("POST", "signals", agent="tester", to="lead", text="Yes", thread=question["id"])
    ada.call("POST", "signals", agent="lead", to="tester", text="Go", thread=reply["id"])
    assert texts(ada.call("GET", "signals", agent="lead", thread=question["id"])) == ["Ready?", "Yes", "Go"]
    page = ada.call("GET", "signals", limit=2)
    assert texts(ada.call("GET", "signals", cursor=page["cursor"])) == ["Between us", "Yes", "Go"]
    assert bob.refusal("DELETE", f"signals/{everyone['id']}")[0] == 403
    ada.call("DELETE", f"signals/{everyone['id']}")
    assert texts(bob.call("GET", "signals", agent="other")) == []


def store_calls(mate):
    page = mate.stack.client.request(
        "GET", "/metrics", None, {"authorization": "Bearer root"}
    ).content.decode()
    return float(
        re.search(r'segment_store_rpc_duration_seconds_count\{method="Perform",status="OK"\} (\S+)', page)[1]
    )


def test_a_wait_ends_with_a_signal_and_does_not_poll(ada):
    before = store_calls(ada)
    with ThreadPoolExecutor(10) as threads:
        assert not any(
            map(texts, threads.map(lambda at: ada.call("GET", "signals", agent=f"a{at}", wait=4), range(10)))
        )
        # Each reads at its start and its end, and up to twice as the gateway begins to listen.
        assert store_calls(ada) - before <= 10 * 4 + 10
        waiting = threads.submit(ada.call, "GET", "signals", agent="b", wait=60)
        ada.call("POST", "signals", agent="a", to="c", text="Not for b")
        ada.call("POST", "signals", agent="a", text="Now")
        assert texts(waiting.result(30)) == ["Now"]


def test_the_feed_has_what_was_said_done_and_learned(ada):
    ada.call("POST", "signals", agent="a", text="Starting")
    ada.add("Migrate")
    ada.finish(result="Took an hour")
    ada.call("POST", "memories", text="Migrations lock orders", kind="fact")
    ada.call("POST", "memories", text="Mine alone", kind="fact", visibility="private")
    ada.call("POST", "signals", agent="a", to_owner="ada", text="Mine too")
    items = ada.using("bob").call("GET", "feed")["items"]
    assert [(item["kind"], item["text"]) for item in items] == [
        ("learned", "Migrations lock orders"),
        ("done", "Migrate: Took an hour"),
        ("signal", "Starting"),
    ]


def test_grpc_has_the_same_operations(ada):
    with grpc.insecure_channel(f"127.0.0.1:{ada.stack.grpc_port}") as channel:
        stub, key = teamwork_pb2_grpc.TeamworkServiceStub(channel), (("authorization", "Bearer bob"),)
        action_id = ada.add("Shared")
        assert (
            stub.ClaimAction(teamwork_pb2.ClaimActionRequest(scope=ada.scope), metadata=key).action.id
            == action_id
        )
        with pytest.raises(grpc.RpcError) as refusal:
            stub.CompleteAction(teamwork_pb2.CompleteActionRequest(id=action_id, token=999), metadata=key)
    assert refusal.value.code() == grpc.StatusCode.ABORTED


def test_mcp_lists_the_teamwork_tools_only_on_request(ada):
    async def use(query, *calls):
        async with (
            httpx2.AsyncClient(
                headers={"authorization": "Bearer ada", "x-agentmem-scope": ada.scope},
                trust_env=False,
                timeout=60,
            ) as http,
            Client(
                streamable_http_client(ada.stack.url.replace("/v1", f"/mcp{query}"), http_client=http)
            ) as client,
        ):
            answers = [(await client.call_tool(*call)).content[0].text for call in calls]
            return [tool.name for tool in (await client.list_tools()).tools], answers

    assert asyncio.run(use(""))[0] == ["save", "search", "timeline", "forget", "offload", "recall"]
    ada.call("POST", "signals", agent="lead", text="Hello")
    claim, read = ("claim_action", {"agent": "me"}), ("read_signals", {"agent": "me"})
    names, answers = asyncio.run(
        use("?tools=all", ("add_action", {"title": "Tidy"}), claim, claim, read, read)
    )
    assert {"save", "claim_action", "take_lease", "send_signal"} < set(names)
    assert (answers[2], "Hello" in answers[3], "Hello" in answers[4]) == ("No action is ready.", True, False)
    claimed = json.loads(answers[1])["action"]
    asyncio.run(use("?tools=all", ("complete_action", {"id": claimed["id"], "token": claimed["token"]})))
    assert ada.status(claimed["id"]) == "done"
