"""Which results become views, and what stays as it was."""

import pytest

from agentmem_bench.scripted import MODEL
from agentmem_kv.tokens import ESTIMATE
from tests.samples import (
    TOOLS,
    call,
    calls,
    lookup,
    orders,
    orders_json,
    prose,
    reference,
    result,
    says,
    user,
)

ORDERS = orders_json()
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def test_the_official_client_gets_its_answer_and_the_engine_a_view_that_holds_it(agent, sdk):
    agent.engine.replies.append(says("It is on its way."))
    raw = sdk.chat.completions.with_raw_response.create(model=MODEL, messages=lookup(ORDERS), tools=TOOLS)
    view = agent.seen[-1]["content"]
    assert raw.parse().choices[0].message.content == "It is on its way."
    assert orders()[217]["tracking"] in view
    assert view.startswith(f"[Excerpt of {reference(ORDERS)}: JSON, 300 records]")
    assert "omitted" in view.splitlines()[-1]
    assert ESTIMATE.count(view) <= 1100
    assert int(raw.headers["x-agentmem-tokens-after"]) < int(raw.headers["x-agentmem-tokens-before"]) / 10


def test_a_short_result_passes_untouched(agent):
    messages = lookup(orders_json(3))
    agent.chat(messages)
    assert agent.seen == messages


def test_a_view_is_at_most_half_of_its_result(start):
    agent, text = start(whole_tokens=0), prose(22)
    agent.chat(lookup(text, "Where did the kettle stand?"))
    assert 1000 < ESTIMATE.count(text) < 2200
    assert 0 < ESTIMATE.count(agent.seen[-1]["content"]) <= ESTIMATE.count(text) / 2


@pytest.mark.parametrize(
    "options",
    [
        {"tools": None},
        {"n": 2},
        {"tool_choice": "none"},
        {"tool_choice": {"type": "function", "function": {"name": "save"}}},
    ],
)
def test_without_recall_a_result_is_offloaded_only_on_demand_or_to_fit(agent, options):
    agent.chat(lookup(ORDERS), **options)
    assert agent.seen[-1]["content"] == ORDERS
    assert agent.prompts[0].get("tool_choice") == options.get("tool_choice")
    agent.chat(lookup(ORDERS), headers={"x-agentmem-mode": "always"}, **options)
    assert reference(ORDERS) in agent.seen[-1]["content"]
    too_long = orders_json(3000)
    agent.chat(lookup(too_long), **options)
    assert reference(too_long) in agent.seen[-1]["content"]


def test_a_required_call_may_be_recall(agent):
    agent.chat(lookup(ORDERS), tool_choice="required")
    assert reference(ORDERS) in agent.seen[-1]["content"]


def test_mode_off_leaves_the_request_alone(agent):
    agent.chat(lookup(ORDERS), headers={"x-agentmem-mode": "off"})
    (prompt,) = agent.prompts
    assert prompt.pop("cache_salt")
    assert prompt == agent.body(lookup(ORDERS))


def test_text_parts_are_joined_and_images_pass(agent):
    first, _, rest = ORDERS.partition("\n")
    parts = [{"type": "text", "text": first}, IMAGE, {"type": "text", "text": rest}]
    question = user([{"type": "text", "text": "Where does ORD-1033 go?"}, IMAGE])
    agent.chat([question, *lookup(parts)[1:]])
    view, image = agent.seen[-1]["content"]
    assert (agent.seen[0], image) == (question, IMAGE)
    assert reference(ORDERS) in view["text"]
    assert orders()[33]["tracking"] in view["text"]


def test_each_parallel_result_is_viewed_for_its_own_call(agent):
    made = [
        call("list_orders", "callAAAAA", shop="ORD-1111"),
        call("list_orders", "callBBBBB", shop="ORD-1222"),
    ]
    agent.chat(
        [user("Look them up."), calls(*made), result(ORDERS, "callBBBBB"), result(ORDERS, "callAAAAA")]
    )
    assert orders()[222]["tracking"] in agent.seen[2]["content"]
    assert orders()[111]["tracking"] in agent.seen[3]["content"]


def test_unknown_fields_pass_in_both_directions(agent):
    messages = lookup(ORDERS)
    messages[-1]["cache_control"] = {"type": "ephemeral"}
    reply = {
        "novel": 1,
        "choices": [
            {"index": 0, "message": says("Hi") | {"mood": "calm"}, "finish_reason": "stop", "stop_reason": 7}
        ],
    }
    completion = agent.complete(messages, reply, seed=2**70, vllm_xargs={"a": [1]})
    assert (agent.prompts[0]["seed"], agent.prompts[0]["vllm_xargs"]) == (2**70, {"a": [1]})
    assert agent.seen[-1]["cache_control"] == {"type": "ephemeral"}
    assert (completion["novel"], completion["choices"]) == (1, reply["choices"])


def test_assemble_shows_what_the_engine_then_gets(agent):
    agent.engine.received.clear()
    assembled = agent.stack.client.call("/v1/assemble", agent.body(lookup(ORDERS)))
    assert not agent.engine.received
    assert assembled["references"] == [reference(ORDERS)]
    assert assembled["tokens_after"] < 1600 < assembled["tokens_before"]
    agent.chat(lookup(ORDERS))
    assert agent.prompts == [assembled["request"]]


def test_each_tool_can_have_a_policy_of_its_own(start):
    agent = start(
        tool_policies={"read": {"offload": False}, "peek": {"threshold_tokens": 300, "view_budget": 200}}
    )
    short = prose(10)
    made = [call("read", "callAAAAA"), call("peek", "callBBBBB"), call("other", "callCCCCC")]
    agent.chat(
        [
            user("Go"),
            calls(*made),
            result(ORDERS, "callAAAAA"),
            result(short, "callBBBBB"),
            result(short, "callCCCCC"),
        ]
    )
    kept, viewed, passed = (each["content"] for each in agent.seen[2:])
    assert (kept, passed) == (ORDERS, short)
    assert reference(short) in viewed
    assert ESTIMATE.count(viewed) <= 200
