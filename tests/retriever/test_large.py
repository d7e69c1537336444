"""Large originals, which another process parses, and how tenants share the retriever."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentmem_bench import scale
from agentmem_bench.stack import children_of
from agentmem_kv.http_client import Client
from agentmem_kv.lru import FairLru
from agentmem_retriever.originals import library
from agentmem_retriever.originals.library import Library
from agentmem_retriever.originals.original import Key
from agentmem_retriever.originals.turns import SmallestFirst
from agentmem_retriever.semantic.stages import Stages
from tests.retriever.reading import FAST, servicer, view_from
from tests.samples import call, calls, lookup, orders, orders_json, recall, reference, says, user
from tests.waiting import until

LARGE = orders_json(3000)


def test_a_packed_original_gives_the_same_view_in_every_format(monkeypatch):
    texts = [scale.made(name, 30_000, 0) for name in scale._FORMATS] + ["Retrying\n" * 5000 + "Failed"]
    with closing(Stages(FAST)) as stages:
        whole = [view_from(servicer(text, stages), "korisen tal", 500) for text in texts]
        monkeypatch.setattr(library, "LARGE_CHARS", 0)
        current = []
        retriever = servicer("", stages)
        retriever._library._store = SimpleNamespace(original=lambda *_: current[-1])
        for text, expected in zip(texts, whole, strict=True):
            current.append(text)
            assert view_from(retriever, "korisen tal", 500) == expected
            retriever._library.forget("t", "d")


def test_an_original_that_left_the_cache_is_not_parsed_again_until_it_is_deleted(monkeypatch, tmp_path):
    monkeypatch.setattr(library, "_CACHE_BYTES", 1)
    reads = []
    held = Library(SimpleNamespace(original=lambda _, digest: reads.append(digest) or LARGE), tmp_path)
    assert {held.get(Key("t", digest)).text for digest in "abab"} == {LARGE}
    held.forget("t", "a")
    held.get(Key("t", "a"))
    held.forget("t", "")
    assert (reads, list(tmp_path.iterdir())) == (["a", "b", "a"], [])


def test_evidence_recall_and_references_work_on_a_large_result_also_after_its_helper_dies(start):
    agent, ref = start(), reference(LARGE)
    messages = lookup(LARGE)
    messages += [agent.chat(messages), user("What is the tracking code of ORD-3456?")]
    assert orders(3000)[217]["tracking"] in agent.seen[-1]["content"]
    (helper,) = children_of(agent.stack.service_pid("retriever"))
    os.kill(helper, signal.SIGKILL)
    until(lambda: "defunct" in children_of(agent.stack.service_pid("retriever"))[helper])
    reply = agent.chat(
        messages,
        calls(
            recall(ref=ref, sql="SELECT count(*) FROM data"), recall("recall002", ref=ref, path="/nothing")
        ),
        calls(call("save", text=f"{ref}#/orders/2999/id")),
    )
    evidence, _, counted, missed = (message["content"] for message in agent.seen[-4:])
    assert (orders(3000)[2456]["tracking"] in evidence, counted[-4:], missed[:5]) == (True, "3000", "Error")
    assert reply["tool_calls"][0]["function"]["arguments"].count("ORD-3999") == 1


def test_other_work_goes_on_while_a_tenant_s_large_results_wait(start, engine):
    agent = start(api_keys="large:a,small:b", max_open_requests=24)
    large, small = ({"authorization": f"Bearer {key}"} for key in ("large", "small"))
    agent.post(lookup(LARGE), says("Done."), headers=large)
    (helper,) = children_of(agent.stack.service_pid("retriever"))
    os.kill(helper, signal.SIGSTOP)

    def send(number):
        with closing(Client(agent.stack.url, large)) as client:
            return client.request("POST", "/v1/chat/completions", agent.body(lookup(LARGE + " " * number)))

    with ThreadPoolExecutor(20) as pool:
        try:
            assert not agent.complete(lookup(orders_json()), headers=large)["usage"]["agentmem"]["degraded"]
            flood = [pool.submit(send, number) for number in range(1, 21)]
            until(lambda: sum(sent.done() for sent in flood) == 2)
            assert not agent.complete(lookup(orders_json()), headers=small)["usage"]["agentmem"]["degraded"]
        finally:
            os.kill(helper, signal.SIGCONT)
    responses = [sent.result() for sent in flood]
    assert sorted(response.status for response in responses) == [200] * 18 + [429] * 2
    assert not any("x-agentmem-degraded" in response.headers for response in responses)
    assert all(b"its share" in response.content for response in responses if response.status == 429)


def test_the_smallest_waiting_work_goes_first():
    turns, order = SmallestFirst(), []

    def work(chars):
        with turns.turn(chars):
            order.append(chars)

    threads = [threading.Thread(target=work, args=(chars,)) for chars in (10**9, 10, 10**8)]
    with turns.turn(0):
        for thread in threads:
            thread.start()
        until(lambda: len(turns._waiting) == 3)
    for thread in threads:
        thread.join()
    assert order == [10, 10**8, 10**9]


@pytest.mark.parametrize("first", ["small", "large"])
def test_a_tenant_that_fills_a_cache_evicts_only_its_own(first):
    cache = FairLru(100)
    for tenant in (first, "small", "large"):
        for key in range(3 if tenant == "small" else 50):
            cache.put(tenant, key, "value", 10)
    assert (list(cache.held("small")), list(cache.held("large"))) == ([0, 1, 2], list(range(43, 50)))
    cache.put("large", "huge", "value", 500)
    assert (list(cache.held("small")), list(cache.held("large"))) == ([0, 1, 2], ["huge"])


def test_an_original_that_is_deleted_while_it_is_parsed_is_not_kept(tmp_path):
    reads = []

    def read(tenant, digest):
        reads.append(digest)
        if len(reads) == 1:
            held.forget(tenant, digest)
        return "Some text"

    held = Library(SimpleNamespace(original=read), tmp_path)
    assert [held.get(Key("t", "d")).forgotten for _ in range(3)] == [True, False, False]
    assert len(reads) == 2
