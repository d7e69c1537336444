"""Several replicas of each service, found through the system's resolver, on PostgreSQL."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest

from agentmem_bench.client import Client
from agentmem_bench.cluster import Cluster
from agentmem_bench.scripted import ScriptedEngine
from tests.samples import TOOLS, call, calls, orders_json, recall, result, says, user
from tests.waiting import until

pytestmark = pytest.mark.real


def parsed(replica):
    with closing(Client(replica.metrics_url)) as client:
        page = client.request("GET", "/metrics").content.decode()
    return int(float(re.search(r'stage_duration_seconds_count\{stage="parse"\} (\S+)', page)[1]))


def recalls_once(request):
    last = request["messages"][-1]
    return says("Done.") if last.get("tool_call_id") == "recall001" else calls(recall(grep="refunded"))


def converse(cluster, engine, name):
    """Each request goes to the other gateway. Returns how many originals there were."""
    messages = []
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(Client(each.url))) for each in cluster.of("gateway")]
        for step in range(3):
            messages += [user(f"Who placed ORD-10{step}7?"), calls(call("list_orders", shop=str(step)))]
            messages.append(result(orders_json(60, f"{name} {step}")))
            for client in clients if step % 2 else clients[::-1]:
                reply = client.call(
                    "/v1/chat/completions", {"messages": messages, "tools": TOOLS, "user": name}
                )
                assert reply["usage"]["agentmem"]["degraded"] == []
                messages += [reply["choices"][0]["message"], user(f"Where does ORD-10{step}9 go?")]
    prompts = [each.body["messages"] for each in list(engine.received) if each.body["user"] == name]
    assert len(prompts) == 12
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))
    return 3


def test_retrievers_come_and_go_under_load_and_conversations_alternate_between_gateways():
    counts = {"gateway": 2, "retriever": 3, "segment_store": 2}
    with ScriptedEngine() as engine, Cluster(engine.url, counts) as cluster, ThreadPoolExecutor(4) as pool:
        engine.default = recalls_once
        first = cluster.of("retriever")
        originals = sum(pool.map(lambda at: converse(cluster, engine, f"calm {at}"), range(12)))
        # All take work, and both gateways send each original to the one that has it indexed.
        assert all(map(parsed, first))
        assert sum(map(parsed, first)) == originals

        stop, done = threading.Event(), []

        def load(worker):
            while not stop.is_set():
                done.append(converse(cluster, engine, f"{worker} {len(done)}"))

        workers = [pool.submit(load, at) for at in range(4)]
        try:
            added = cluster.add("retriever")
            until(lambda: parsed(added) or any(each.done() for each in workers))
            for victim in (first[0], cluster.of("segment_store")[0]):
                victim.process.kill()
                goal = len(done) + 8
                until(lambda goal=goal: len(done) > goal or any(each.done() for each in workers))
                cluster.network.withdraw(victim.address)
        finally:
            stop.set()
        for each in workers:
            each.result()
        assert parsed(added)
        assert not any("Traceback" in cluster.log(each) for each in cluster.replicas)
