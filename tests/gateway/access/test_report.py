"""What the gateway says that it has saved, and the signs of harm."""

import uuid

import pytest

from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.replaying.prompts import Meter
from tests.conftest import Agent
from tests.crowding import finite
from tests.gateway.access.first_day import ROOT_KEY
from tests.gateway.access.first_day import call as rest
from tests.samples import (
    call,
    calls,
    lookup,
    orders_json,
    prose,
    recall,
    reference,
    result,
    says,
    step,
    tool,
    user,
)
from tests.test_command import run

TOOLS = [
    tool("read_file", path="string"),
    tool("edit_file", path="string"),
    tool("list_orders"),
    tool("peek", path="string"),
]


@pytest.fixture(scope="module")
def shop():
    settings = {"api_keys": ROOT_KEY, "context_budget": 12_000, "tool_policies": {"peek": {}}}
    with (
        ScriptedEngine(max_model_len=60_000, gpu=finite(10**6, Meter("").count, speed=50)) as engine,
        Stack(engine.url, profile="fast", **settings) as stack,
    ):
        yield Agent(stack, engine)
        assert "Traceback" not in stack.log


class Worker:
    """An owner of its own, so that its report has only its own requests."""

    def __init__(self, shop):
        self.shop, self.history, self.ids = shop, [user("Find out why the parcels are late.")], []
        self.key = rest(shop.stack.url, "root", "POST", "/v1/keys", {"owner": uuid.uuid4().hex}).json()["key"]

    def ask(self, *replies):
        headers = {"authorization": f"Bearer {self.key}", "user-agent": "codex_exec/1.0"}
        response = self.shop.post(self.history, *replies, headers=headers, tools=TOOLS)
        self.ids.append(response.headers["x-agentmem-request-id"])
        return response.json()

    def use(self, name, text, /, **arguments):
        made = calls(call(name, f"call{len(self.history):05}", **arguments))
        usage = self.ask(made)["usage"]
        self.history += [made, result(text, made["tool_calls"][0]["id"])]
        return usage["agentmem"]

    def until_folded(self):
        for number in range(100):
            if self.use("fetch", step(number, paragraphs=8)[1]["content"], page=number).get("folded"):
                return

    @property
    def report(self):
        return rest(self.shop.stack.url, self.key, "GET", "/v1/usage").json()

    def signs(self):
        self.ask(says("Done."))
        return sorted(
            (sign["kind"], sign["tool"], sign["cause"], sign["count"])
            for sign in self.report["total"]["signs"]
        )


def test_a_policy_that_hides_what_an_agent_needs_is_named_with_its_tool(shop):
    agent, text = Worker(shop), prose(60, seed=1)
    agent.use("peek", text, path="notes.md")
    agent.use("edit_file", "Error: String to replace not found in file.", path="notes.md")
    agent.ask(calls(recall(ref=reference(text), lines="1-5")), says("Ah."))
    agent.use("peek", text, path="notes.md")
    assert agent.signs() == [(kind, "peek", "view", 1) for kind in ("failed_edit", "recall", "repeat")]
    shown = run("report", "--url", shop.stack.url, "--key", agent.key, COLUMNS="200").stdout
    for words in (
        'tool_policies."peek".offload = false',
        "peek: an edit failed",
        agent.ids[-1],
        "codex",
        "estimated",
    ):
        assert words in shown
    metrics = rest(shop.stack.url, "root", "GET", "/metrics").content
    assert b'agentmem_gateway_harm_signs_total{cause="view",kind="failed_edit"} 1.0' in metrics


def test_a_harmless_run_names_nothing(shop):
    agent, text = Worker(shop), prose(20, seed=2)
    agent.use("read_file", text, path="notes.md")
    agent.use("edit_file", "Error: String to replace not found in file.", path="notes.md")
    agent.use("read_file", text, path="notes.md")
    agent.use("list_orders", orders_json(seed=1))
    agent.use("list_orders", orders_json(seed=2))
    agent.use("edit_file", "Done.", path="shop.py")
    agent.use("list_orders", orders_json(seed=2))
    agent.ask(calls(recall(ref="memory", query="parcels")), says("Nothing."))
    agent.until_folded()
    assert agent.signs() == []
    assert "Signs of harm: none" in run("report", "--url", shop.stack.url, "--key", agent.key).stdout


def test_fetching_again_what_a_fold_has_just_dropped_is_a_sign(shop):
    agent, text = Worker(shop), prose(8, seed=3)
    agent.use("get_page", text, name="rates")
    agent.until_folded()
    agent.use("get_page", text, name="rates")
    assert agent.signs() == [("read_after_fold", "get_page", "fold", 1)]


def test_the_estimated_saving_is_near_what_the_same_requests_cost_without_the_gateway(shop):
    agent, direct, gpu = Worker(shop), finite(10**6, Meter("").count), shop.engine.gpu
    before = gpu.uncached_tokens
    agent.history = lookup(orders_json(seed=5))
    for seed in range(6, 10):
        direct.serve({"messages": agent.history, "tools": TOOLS}, 1)
        agent.use("list_orders", orders_json(seed=seed), page=seed)
    direct.serve({"messages": agent.history, "tools": TOOLS}, 1)
    agent.ask(calls(recall(grep="ORD-1001")), says("Done."))
    total, spent = agent.report["total"], gpu.uncached_tokens - before
    assert (total["prefill_tokens"], total["hidden_rounds"]) == (spent, 1)
    assert total["saved_prefill_tokens"] == pytest.approx(direct.uncached_tokens - spent, rel=0.02)
    assert total["saved_gpu_ms"] > 0
