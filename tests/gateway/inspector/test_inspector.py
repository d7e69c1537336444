"""What the inspector's page is given. The page itself is tested in tests/real."""

import pytest

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_gateway.inspector.folds import place_opening
from agentmem_gateway.wire.chat.wire import CHAT
from agentmem_kv.tokens import Tokenizers
from tests.conftest import Agent
from tests.crowding import finite
from tests.samples import (
    call,
    calls,
    lookup,
    orders,
    orders_json,
    recall,
    reference,
    result,
    says,
    step,
    steps,
    user,
)

KEYS = "root:acme::admin,plain:acme,other:rival::admin"


def key(name):
    return {"authorization": f"Bearer {name}"}


def inspected(agent, response, headers=None):
    path = f"/ui/api/requests/{response.headers['x-agentmem-request-id']}"
    return agent.stack.client.request("GET", path, headers=headers).json()


def test_a_request_shows_both_sides_its_hidden_rounds_and_its_forks(agent):
    text = orders_json(seed=55)
    messages = lookup(text)
    rounds = (
        says("Looking. ", recall(ref=reference(text), grep="ORD-1001")),
        calls(call("save", text=reference(text))),
    )
    first = agent.post(messages, *rounds)
    assert [each["role"] for each in inspected(agent, first)["hidden"]] == ["assistant", "tool"]
    agent.post([*messages, says("A fork")])
    second = agent.post([*messages, first.json()["choices"][0]["message"], result("Saved \ud83c\x00")])
    detail = inspected(agent, second)
    _, _, view, reply, last = detail["steps"]
    assert [each["text"] for step in detail["steps"] for each in step["seen"]] == [
        each["content"] or "" for each in agent.seen
    ]
    assert view["sent"]["original"] == reference(text)
    assert [each["added"] for each in reply["seen"]] == [True, True, False]
    assert (reply["sent"]["text"], reply["sent"]["calls"][0]["expanded"]) == ("Looking. ", True)
    assert last["sent"]["text"] == "Saved \ud83c\x00"
    assert ["agentmem_recall" in detail["head"][side][0]["text"] for side in ("sent", "seen")] == [
        False,
        True,
    ]
    assert [each["on_path"] for each in detail["nodes"]].count(False) == 2
    assert "trace_url" not in detail


def test_a_failed_request_says_why(agent):
    detail = inspected(
        agent, agent.post([user("Hi")], Raw(429, [b'{"error": {"message": "Busy"}}']), model="\ud83c\x00")
    )
    assert (detail["status"], detail["error"]) == (429, "Busy")


def test_an_admin_sees_its_own_tenant_only_also_after_a_restart(start):
    agent = start(api_keys=KEYS)
    response = agent.post(lookup(orders_json()), headers=key("plain"))
    agent.stack.restart()

    def get(path, name):
        return agent.stack.client.request("GET", path, headers=key(name))

    for path in ("/ui", "/ui/api/overview", f"/ui/api/requests/{response.headers['x-agentmem-request-id']}"):
        assert [get(path, name).status for name in ("wrong", "plain", "root")] == [401, 403, 200]
    assert inspected(agent, response, key("other"))["error"]["code"] == "not_found"
    own, others = (get("/ui/api/overview", name).json() for name in ("root", "other"))
    assert (others["requests"], others["series"]) == ([], [])
    assert [each["tokens_before"] for each in own["series"]] == [
        int(response.headers["x-agentmem-tokens-before"])
    ]


def test_deleting_a_reference_takes_its_text_out_of_the_log(agent):
    text, tracking = orders_json(seed=56), orders(seed=56)[1]["tracking"]
    written = agent.post(lookup(text), calls(recall(ref=reference(text), grep=tracking)))
    assert tracking in str(inspected(agent, written))
    waiting = agent.post(lookup(text), says(tracking))
    agent.stack.client.request("DELETE", f"/v1/refs/{reference(text)[6:]}")
    for response in (written, waiting):
        detail = inspected(agent, response)
        assert detail["status"] == 200
        assert tracking not in str(detail)


@pytest.mark.parametrize("tells_cached", [True, False])
def test_a_fold_costs_what_follows_its_first_change_and_the_page_has_the_engine_s_prompt(tells_cached):
    """Where the engine gives no count, the gateway's own is compared with the simulated cache's."""
    gpu, history, costs = finite(1_000_000, Tokenizers().get("scripted").count), [user("Check all.")], []
    with (
        ScriptedEngine(max_model_len=60_000, gpu=gpu) as engine,
        Stack(engine.url, profile="fast", context_budget=5000) as stack,
    ):
        engine.tells_cached, agent = tells_cached, Agent(stack, engine)
        for number in range(90):
            before, (reply, outcome) = gpu.uncached_tokens, step(number, paragraphs=8)
            if agent.complete(history, reply)["usage"]["agentmem"].get("folded"):
                (listed,) = stack.client.call("/ui/api/requests?limit=1")["requests"]
                shown = stack.client.call(f"/ui/api/requests/{listed['id']}")
                assert [each["text"] for part in shown["steps"] for each in part["seen"]] == [
                    each["content"] or "" for each in agent.seen
                ]
                assert shown["fold"]["is_measured"] == tells_cached
                costs.append((shown["fold"]["cost_tokens"], gpu.uncached_tokens - before))
            history += [reply, outcome]
    assert len(costs) > 5
    stated, computed = map(sum, zip(*costs, strict=True))
    assert stated == pytest.approx(computed, rel=0 if tells_cached else 0.25)


def test_a_round_that_the_engine_refused_is_no_hidden_round(small):
    too_long = Raw(400, [b'{"error": {"message": "maximum context length exceeded"}}'])
    detail = inspected(small, small.post([user("Go"), *steps(10, paragraphs=8)], too_long, says("Done")))
    assert (len(detail["rounds"]), detail["extra_rounds"], "fold" in detail) == (2, 0, True)


def test_a_fold_between_rounds_does_not_change_the_size_of_the_first_prompt(small):
    history = [user("Go"), *steps(9, paragraphs=8)]
    plain = small.complete(history)["usage"]["agentmem"]
    recalled = small.complete(history, calls(recall(ref="mem://0123456789ab")), says("Done"))["usage"][
        "agentmem"
    ]
    assert ("folded" in plain, recalled["folded"], recalled["tokens_after"]) == (
        False,
        True,
        plain["tokens_after"],
    )


def test_the_fold_of_a_request_that_failed_is_reported_with_its_retry(small):
    history = [user("Go"), *steps(30, paragraphs=8)]
    failed, retried, again = (
        inspected(small, small.post(history, *reply)) for reply in ([Raw(502, [b"{}"])], [], [])
    )
    assert ["fold" in each for each in (failed, retried, again)] == [False, True, False]
    assert retried["prefix_break"]["cause"] == "fold"


def test_a_kept_call_is_told_from_others_with_the_same_id():
    folded = [CHAT.read_message(calls(call("read", "call_0", path=path))) for path in "abc"]
    assert place_opening([CHAT.make_text("user", "New"), folded[2]], folded) == [None, 2]
