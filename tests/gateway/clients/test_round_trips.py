"""What a request costs in calls and commits. Unlike times, these do not drift with the machine."""

import asyncio
from collections import Counter

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentmem_gateway.clients.backend import Backend
from agentmem_gateway.clients.outbox import Outbox
from agentmem_gateway.clients.replicas import Replicas
from agentmem_kv.errors import Unavailable
from agentmem_kv.internal.v1.segment_store_pb2 import Node
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from agentmem_kv.settings import Settings
from tests.freezing import frozen
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import call, calls, lookup, orders_json, recall, result, says, step, user
from tests.waiting import until

# Each call of the store that writes is one commit.
ON_THE_WAY = {"GetNodes", "PutNodes", "PutOriginal", "GetOriginal", "BuildView", "FollowUp", "Canonicalize"}


def served(stack):
    families = text_string_to_metric_families(stack.client.request("GET", "/metrics").content.decode())
    return sum(
        (
            Counter({sample.labels["method"]: round(sample.value)})
            for family in families
            for sample in family.samples
            if sample.name.endswith("rpc_duration_seconds_count") and sample.labels["method"] in ON_THE_WAY
        ),
        Counter(),
    )


def settled(stack):
    """The inspector waits for the nodes that are still on their way."""
    latest = stack.client.call("/ui/api/overview")["requests"][0]["id"]
    stack.client.call(f"/ui/api/requests/{latest}")
    return served(stack)


def cost(agent, work):
    before = settled(agent.stack)
    work()
    return settled(agent.stack) - before


@pytest.mark.parametrize("path", DIALECTS)
def test_each_kind_of_turn_makes_only_these_calls(agent, path):
    def send(messages, reply):
        agent.engine.replies.append(reply)
        agent.stack.client.call(path, DIALECTS[path].request(agent.body(messages)))
        messages.append(reply)

    def turn(added, reply):
        messages.extend(added)
        return cost(agent, lambda: send(messages, reply))

    agent.engine.replies.clear()
    send([user("The head is known from now on.")], says("Fine."))
    messages, (again, short) = [], step(2)
    costs = [
        turn(lookup(orders_json(seed=f"trips {path}")), says("Found.")),
        turn([user("Where does ORD-1017 go?")], again),
        turn([short], says("Done.")),
    ]
    # What is written behind a request takes one commit, or two if the engine is slow.
    assert [turn_cost.pop("PutNodes") <= 2 for turn_cost in costs] == [True] * 3
    assert costs == [
        {"GetNodes": 1, "PutOriginal": 1, "BuildView": 1},
        {"GetNodes": 1, "FollowUp": 1},
        {"GetNodes": 1},
    ]


def test_a_short_turn_needs_only_the_store(start):
    agent, (reply, short) = start(), step(1)
    messages = [*lookup(orders_json())]
    messages += [agent.chat(messages, reply), short]
    with frozen(agent, "retriever"), frozen(agent, "canonicalizer"):
        assert agent.complete(messages)["usage"]["agentmem"]["degraded"] == []
    latest = agent.stack.client.call("/ui/api/overview")["requests"][0]["id"]
    assert short["content"][:50] in str(agent.stack.client.call(f"/ui/api/requests/{latest}"))


def test_writes_that_wait_together_share_a_commit():
    commits = []

    async def put(tenant, nodes):
        commits.append(len(nodes))
        await asyncio.sleep(0)
        return nodes

    async def write():
        outbox = Outbox(put)
        await asyncio.gather(*(outbox.add("t", [Node(id=bytes([at]))], awaited=True) for at in range(8)))

    asyncio.run(write())
    assert (sum(commits), len(commits) <= 2) == (8, True)


def test_a_kill_right_after_a_reply_changes_no_prompt(start):
    agent, messages = start(), lookup(orders_json())
    messages += [
        agent.chat(messages, calls(recall(grep="Oslo")), says("Sixty.")),
        user("Where does ORD-1017 go?"),
    ]
    messages += [agent.chat(messages, calls(call("list_orders", "call00002"))), result("None", "call00002")]
    messages += [agent.chat(messages, says("No more.")), user("Thanks")]
    before = agent.seen
    agent.stack.kill()
    agent.stack.start()
    agent.chat(messages)
    assert agent.seen == [*before, *messages[-2:]]


def test_the_mode_off_calls_no_service_and_still_counts(agent):
    messages, headers = lookup(orders_json(seed=64)), {"x-agentmem-mode": "off"}
    counted = agent.post(messages).headers["x-agentmem-tokens-before"]
    responses = []
    assert not cost(agent, lambda: responses.extend(agent.post(messages, headers=headers) for _ in range(2)))
    assert [response.headers["x-agentmem-tokens-before"] for response in responses] == [counted] * 2


@pytest.mark.real
def test_a_gateway_that_shares_its_store_looks_up_once_and_has_stored_its_reply(start, postgres):
    agent, (reply, short) = start(database_url=postgres.create("trips")), step(1)
    messages = [user("Go")]
    messages += [agent.chat(messages, reply), short]
    before = settled(agent.stack)
    agent.chat(messages)
    made = until(lambda: (now := served(agent.stack) - before)["PutNodes"] and now)
    assert (made["GetNodes"], made["PutNodes"] <= 2, len(made)) == (1, True, 2)


@pytest.mark.real
def test_nodes_that_failed_behind_the_request_are_stored_with_its_reply(start, postgres):
    agent = start(database_url=(url := postgres.create("behind")))

    def reply(_):
        """Meanwhile the store fails the first write, and recovers."""
        until(
            lambda: (
                'PutNodes",status="UNAVAILABLE'
                in agent.stack.client.request("GET", "/metrics").content.decode()
            )
        )
        connection.execute("ALTER TABLE conversations_away RENAME TO conversations")
        return says("Done.")

    with psycopg.connect(url, autocommit=True) as connection:
        agent.chat([user("Go")])
        connection.execute("ALTER TABLE conversations RENAME TO conversations_away")
        messages = [user("Go"), says("Done."), user("Again")]
        assert agent.complete(messages, reply)["usage"]["agentmem"]["degraded"] == []
        assert connection.execute("SELECT count(*) FROM nodes").fetchone() == (4,)


def test_an_upload_that_grpc_cancels_counts_as_a_dead_replica(stack):
    async def upload():
        replicas = Replicas("segment_store", Settings(segment_store_address=f"127.0.0.1:{stack.grpc_port}"))
        await replicas.start()

        def cancelled(stub):
            def call(pieces, **options):
                (made := stub.PutOriginal(pieces, **options)).cancel()
                return made

            return call

        try:
            await Backend(replicas, SegmentStoreServiceStub).upload(cancelled, [], 5)
        finally:
            await replicas.close()

    with pytest.raises(Unavailable):
        asyncio.run(upload())
