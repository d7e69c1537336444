"""Settings that no feature's tests happen to change."""

import json
from contextlib import closing

import pytest

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_bench.stack import free_port
from agentmem_kv.errors import Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.metrics import exposing
from agentmem_kv.settings import Settings
from agentmem_kv.tokens import ESTIMATE
from tests.gateway.assets.conftest import CODE
from tests.gateway.assets.conftest import Member as Uploader
from tests.gateway.memory.conftest import Member
from tests.samples import calls, lookup, orders_json, prose, recall, reference, says, user

ORDERS = orders_json()


@pytest.mark.parametrize("sends", [True, False])
def test_send_cache_salt(in_process, sends):
    in_process.chat([user("Hi")], send_cache_salt=sends)
    assert ("cache_salt" in in_process.prompt) == sends


@pytest.mark.parametrize("budget", [300, 1000])
def test_recall_budget(in_process, budget):
    in_process.chat(lookup(ORDERS), calls(recall(ref=reference(ORDERS), grep="Oslo")), recall_budget=budget)
    assert budget / 2 < ESTIMATE.count(in_process.prompt["messages"][-1]["content"]) <= budget


@pytest.mark.parametrize(("budget", "role"), [(0, "user"), (400, "tool")])
def test_follow_up_budget(in_process, budget, role):
    messages = lookup(ORDERS)
    messages += [in_process.chat(messages, follow_up_budget=budget), user("Where does ORD-1017 go?")]
    in_process.chat(messages, follow_up_budget=budget)
    last = in_process.prompt["messages"][-1]
    assert (last["role"], ESTIMATE.count(last["content"]) <= 400) == (role, True)


@pytest.mark.parametrize(
    ("name", "is_view"), [("canonicalizer_address", True), ("segment_store_address", False)]
)
def test_a_back_end_is_sought_at_its_address(in_process, name, is_view):
    in_process.chat(lookup(ORDERS), **{name: f"127.0.0.1:{free_port()}"})
    assert ("300 records" in in_process.prompt["messages"][-1]["content"]) == is_view


def test_retriever_address(in_process):
    in_process.chat(lookup(ORDERS), retriever_address=f"127.0.0.1:{free_port()}")
    assert "the start and end of" in in_process.prompt["messages"][-1]["content"]


def test_metrics_port():
    settings = Settings(metrics_port=free_port())
    with closing(Client(f"http://127.0.0.1:{settings.metrics_port}")) as client:
        with exposing("retriever", settings.host, settings.metrics_port):
            assert client.request("GET", "/metrics").status == 200
        with pytest.raises(Unavailable):
            client.request("GET", "/metrics")


def test_settings_of_memory_assets_and_the_log(start):
    with ScriptedEngine() as other:
        agent = start(
            log_format="text",
            asset_index_mb=1,
            memory_budget=400,
            memory_streams=["lexical"],
            memory_recency=True,
            consolidation_model=MODEL,
            consolidation_upstream=other.url,
            consolidation_api_key="its-own",
        )
        member = Member(agent, "unused", "team")
        member.chat([user("I live in Oslo, and the billing service runs on port 8443.")], says("Noted."))
        member.request("POST", "/consolidate", {"scope": "team"})
        assert other.received[0].headers["authorization"] == "Bearer its-own"
    member.save("The harbour is in Lima", kind="fact")
    member.save("The harbour is in Lima, in the harbour", kind="fact", time="2020-01-01")
    for at in range(5):
        member.save(f"{prose(4, at)} A harbour.")
    member.ask("Which harbour?")
    shown = agent.seen[-1]["content"]
    assert (ESTIMATE.count(shown) <= 400, "2020" in shown.split("\n")[1]) == (True, False)
    uploader = Uploader(agent, "unused", "team")
    for name in ("one", "two"):
        uploader.add("code", name, CODE | {"notes.txt": prose(1500)})
    assert "app.cart.total" in json.dumps(uploader.get("assets/one/callers", symbol="vat"))
    assert not agent.stack.log.startswith("{")


def test_a_model_that_cannot_be_loaded_leaves_the_gateway_working(start, tmp_path):
    agent = start(profile="auto", embedding_model=str(tmp_path), rerank_model="none", rerank_candidates=4)
    agent.chat(lookup(ORDERS))
    assert "ORD-1217" in agent.seen[-1]["content"]


def test_the_inspector_keeps_the_text_of_only_so_many_requests(start):
    agent = start(inspector_requests=1)
    ids = [agent.post([user(f"Question {at}")]).headers["x-agentmem-request-id"] for at in range(3)]
    shown = [agent.stack.client.call(f"/ui/api/requests/{each}") for each in ids]
    assert ["steps" in each for each in shown] == [False, False, True]
