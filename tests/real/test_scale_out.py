"""Several replicas of each service, found through the system's resolver, on PostgreSQL."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import pairwise

import grpc
import pytest

from agentmem_bench.cluster import Cluster
from agentmem_bench.scripted import ScriptedEngine
from agentmem_cli.replaying.prompts import extends
from agentmem_kv import rpc
from agentmem_kv.http_client import Client
from agentmem_kv.internal.v1 import retriever_pb2 as pb
from agentmem_kv.internal.v1.retriever_pb2_grpc import RetrieverServiceStub
from agentmem_kv.internal.v1.segment_store_pb2 import PutOriginalRequest
from agentmem_kv.internal.v1.segment_store_pb2_grpc import SegmentStoreServiceStub
from tests.samples import TOOLS, call, calls, orders_json, recall, result, says, user
from tests.waiting import until

pytestmark = pytest.mark.real


def metrics_of(replica):
    with closing(Client(replica.metrics_url)) as client:
        return client.request("GET", "/metrics").content.decode()


def parsed(replica):
    page = metrics_of(replica)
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
    prompts = [each.body for each in list(engine.received) if each.body["user"] == name]
    assert len(prompts) == 12
    assert all(extends(later, earlier) for earlier, later in pairwise(prompts))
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


def test_a_retriever_reads_from_another_store_when_one_dies_or_freezes_during_the_call():
    options = {"metadata": [(rpc.TOKEN_HEADER, "token")], "timeout": 60}
    with (
        ScriptedEngine() as engine,
        Cluster(engine.url, {"segment_store": 3}) as cluster,
        ExitStack() as stack,
    ):
        killed, frozen, last = cluster.of("segment_store")
        store = SegmentStoreServiceStub(stack.enter_context(grpc.insecure_channel(last.target)))
        retriever = RetrieverServiceStub(
            stack.enter_context(grpc.insecure_channel(cluster.of("retriever")[0].target))
        )
        with closing(Client(cluster.of("gateway")[0].url)) as client:
            for scope in range(4):
                memory = {"scope": str(scope), "text": f"The depot has {scope} vans."}
                client.call("/v1/memories", memory)

        def resolve(number):
            piece = PutOriginalRequest(tenant="default", data=b'{"number": %d}' % number)
            subject = {"tenant": "default", "digest": store.PutOriginal(iter([piece]), **options).digest}
            return pb.ResolveRequest(subject=subject, fragment=b"/number")

        def search(scope):
            asked = {"scope": str(scope), "query": b"depot vans", "limit": 5, "recency": True}
            return pb.FindMemoriesRequest(actor={"tenant": "default"}, search=asked)

        def takes_calls(replica):
            retriever.Resolve(resolve(time.time_ns()), **options)
            return "GetOriginal" in metrics_of(replica)

        until(lambda: all(map(takes_calls, (killed, frozen, last))))
        for victim, numbers in ((killed, range(8)), (frozen, range(8, 16))):
            requests = list(map(resolve, numbers))
            # The stores take turns, so some of these calls wait on the stopped one.
            victim.process.send_signal(signal.SIGSTOP)
            values = [retriever.Resolve.future(each, **options) for each in requests]
            found = [retriever.FindMemories.future(search(scope), **options) for scope in range(4)]
            if victim is killed:
                until(lambda values=values: sum(each.done() for each in values) >= 4)
                victim.process.kill()
            assert [int(each.result().value_json) for each in values] == list(numbers)
            assert [each.result().hits[0].memory.text for each in found] == [
                b"The depot has %d vans." % scope for scope in range(4)
            ]

        last.process.kill()
        with pytest.raises(grpc.RpcError, match="The segment_store service is unavailable"):
            retriever.FindMemories(search(0), **options)
