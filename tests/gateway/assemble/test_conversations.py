"""Finding a conversation again from its messages alone."""

import itertools
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import jinja2
import pytest

from agentmem_bench.scripted import Raw
from agentmem_cli.replaying.prompts import extends
from agentmem_kv.http_client import Client
from tests.samples import (
    call,
    calls,
    dialogue,
    lookup,
    orders,
    orders_json,
    recall,
    reference,
    result,
    says,
    user,
)

ORDERS = orders_json()
REF = reference(ORDERS)
FACTS = {
    3: "Ada: I adopted a greyhound and named him Biscuit.",
    17: "Bo: My sister opened a bakery in Tallinn.",
}


def test_hidden_rounds_are_replayed_also_after_a_restart(start):
    agent = start()
    messages = lookup(ORDERS)
    messages += [agent.chat(messages, calls(recall(ref=REF, grep="Oslo")), says("Sixty.")), user("Thanks")]
    before = agent.prompts[-1]
    agent.stack.restart()
    agent.chat(messages)
    assert agent.prompts == [before | {"messages": [*before["messages"], says("Sixty."), user("Thanks")]}]


@pytest.mark.parametrize(
    "echo",
    [
        lambda reply: reply | {"content": ""},
        lambda reply: reply | {"content": [], "refusal": None},
        lambda reply: {key: value for key, value in reply.items() if key != "reasoning"},
        lambda reply: calls(
            reply["tool_calls"][0] | {"function": {"name": "save", "arguments": '{"total":2,"text":"é"}'}}
        ),
    ],
)
def test_a_reply_is_known_however_the_client_echoes_it(agent, echo):
    made = calls(call("save", "call00002", text="é", total=2.0)) | {"reasoning": "I should save it."}
    reply = agent.chat(lookup(ORDERS), calls(recall(ref=REF, lines="1-3")), made)
    before = agent.seen
    agent.chat([*lookup(ORDERS), echo(reply), result("Saved", "call00002")])
    assert agent.seen == [*before, made, result("Saved", "call00002")]


def test_the_latest_delivered_reply_wins(agent):
    for pattern in ("Oslo", "Quito"):
        reply = agent.chat(lookup(ORDERS), calls(recall(ref=REF, grep=pattern)), says("Sixty."))
    before = agent.prompts[-1]
    agent.chat([*lookup(ORDERS), reply, user("Thanks")])
    assert extends(agent.prompts[-1], before)


def test_two_users_with_identical_messages_do_not_share_hidden_rounds(agent):
    agent.chat(lookup(ORDERS), calls(recall(ref=REF, grep="private-thought")), says("Done."), user="ada")
    next_turn = [*lookup(ORDERS), says("Done."), user("Thanks")]
    agent.chat(next_turn, user="bo")
    assert "private-thought" not in json.dumps(agent.seen)
    agent.chat(next_turn, user="ada")
    assert "private-thought" in json.dumps(agent.seen)


def test_a_client_that_trims_its_history_keeps_its_views_and_references(agent):
    messages = [user("Hello"), says("Hi"), *lookup(ORDERS)]
    messages += [
        agent.chat(messages, calls(call("save", "call00002", text=REF))),
        result("Saved", "call00002"),
    ]
    agent.chat(messages)
    whole = agent.seen
    for cut in (2, 3):
        agent.chat(messages[cut:], calls(recall(ref=REF, path="/orders/5/id")), says("Yes"))
        assert agent.prompts[0]["messages"] == whole[cut:]
        assert agent.seen[-1]["content"].endswith("ORD-1005")
    agent.chat(messages[5:])
    assert agent.seen == whole[5:]


def test_racing_requests_get_the_same_bytes(agent):
    def assemble(_):
        with closing(Client(agent.stack.url)) as client:
            return json.dumps(client.call("/v1/assemble", agent.body(lookup(orders_json(seed=5))))["request"])

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(assemble, range(6)))) == 1


def test_a_new_question_gets_evidence_after_it_and_the_view_stays(agent):
    messages = lookup(dialogue(FACTS), "What is the name of Ada's greyhound?")
    messages += [agent.chat(messages), user("Where did Bo's sister open a bakery?")]
    before = agent.prompts[-1]
    assert "Biscuit" in agent.seen[-1]["content"]
    assert "Tallinn" not in agent.seen[-1]["content"]
    agent.chat(messages)
    assert extends(agent.prompts[-1], before | {"messages": [*before["messages"], *messages[-2:]]})
    made, evidence = agent.seen[-2:]
    assert made["tool_calls"][0]["function"]["name"] == "agentmem_recall"
    assert "17 March 2024" in evidence["content"]
    assert FACTS[17] in evidence["content"]
    assert "step 1" in evidence["content"]


@pytest.mark.parametrize("question", ["Thanks, that is all.", "And what was the greyhound called again?"])
def test_a_question_that_needs_nothing_new_gets_nothing(agent, question):
    messages = [
        *lookup(dialogue(FACTS), "What is the name of Ada's greyhound?"),
        says("Biscuit"),
        user(question),
    ]
    agent.chat(messages)
    assert agent.seen[-1] == user(question)


def test_a_superseded_result_gives_no_evidence(agent):
    again = [
        calls(call("list_orders", "call00002", shop="main")),
        result("[]", "call00002"),
        says("None left."),
    ]
    question = user("What is the tracking code of order ORD-1042?")
    agent.chat([*lookup(ORDERS), says("Here."), question])
    assert orders()[42]["tracking"] in agent.seen[-1]["content"]
    agent.chat([*lookup(ORDERS), *again, question])
    assert agent.seen[-1] == question


def test_a_template_that_is_strict_about_roles_and_ids_takes_every_prompt(agent):
    def refuse(reason):
        raise jinja2.TemplateError(reason)

    source = (Path(__file__).parents[3] / "scripts/tools-chat-template.jinja").read_text()
    template = jinja2.Template(source)
    messages, prompts = [{"role": "system", "content": "Be brief."}, *lookup(ORDERS)], []
    mixed = calls(
        call("save", "call00002", text="a"),
        recall("recall002", grep="Quito"),
        call("save", "call00003", text="b"),
    )
    steps = [
        (
            [calls(recall(ref=REF, lines="1-2")), mixed],
            [result("ok", "call00002"), result("ok", "call00003")],
        ),
        (
            [calls(call("save", "call00004", text=f"cat {REF}")), says("Saved.")],
            [user("And the code of ORD-1042?")],
        ),
        ([says("Here it is.")], []),
    ]
    for replies, answers in steps:
        messages += [agent.chat(messages, *replies), *answers]
        prompts += agent.prompts
    assert orders()[42]["tracking"] in agent.seen[-1]["content"]
    texts = [template.render(**each, strict=True, raise_exception=refuse) for each in prompts]
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(texts))
    with pytest.raises(jinja2.TemplateError, match="order of their calls"):
        template.render(messages=[user("Hi"), result("stray")], strict=True, raise_exception=refuse)


def test_a_reply_that_is_sent_back_to_be_continued_keeps_its_hidden_rounds_and_its_exact_text(agent):
    agent.chat(lookup(ORDERS), calls(recall(grep="Oslo")), says("<think>hm</think> The list:\n"))
    before, prefill = agent.seen, says("The list: ")
    options = {"continue_final_message": True, "add_generation_prompt": False}
    agent.chat([*lookup(ORDERS), prefill], calls(recall(grep="Quito")), says("a, b"), **options)
    assert agent.prompts[0]["messages"] == [*before, prefill]
    assert [options.keys() <= each.keys() for each in agent.prompts] == [True, False]


def test_messages_that_differ_in_their_parts_or_names_reach_the_engine_as_sent(agent):
    def parts(*texts, **options):
        return user([{"type": "text", "text": text, **options} for text in texts])

    for first in (parts("1", "23"), parts("12", "3"), parts("12", "3", cache_control="a"), user("123")):
        for name in ("ada", "bo"):
            messages = [first, says("Hi") | {"name": name}, user("Go on")]
            agent.chat(messages)
            assert agent.seen == messages


@pytest.mark.parametrize(
    "after", [user("Be brief."), {"role": "system", "content": "Be brief."}, says("It is")]
)
def test_a_question_gets_its_evidence_whatever_follows_it(agent, after):
    agent.chat([*lookup(ORDERS), says("Here."), user("What is the tracking code of order ORD-1042?"), after])
    assert orders()[42]["tracking"] in json.dumps(agent.seen)
    assert after in agent.seen


def test_evidence_stays_in_the_prompt_after_the_engine_refused_it(agent):
    messages = [*lookup(ORDERS), says("Here.")]
    agent.chat(messages)
    messages.append(user("What is the tracking code of order ORD-1042?"))
    assert agent.post(messages, Raw(500, [b"{}"])).status == 500
    before = agent.prompts[-1]
    agent.chat([*messages, says("Sorry, I failed."), user("Thanks")])
    assert orders()[42]["tracking"] in before["messages"][-1]["content"]
    assert extends(agent.prompts[-1], before)


def test_the_store_overrules_the_gateway_s_cache(start):
    agent = start()
    reply = agent.chat(lookup(ORDERS), calls(recall(grep="withdrawn")), says("Done."))
    with closing(sqlite3.connect(agent.stack.data_dir / "store.sqlite")) as store, store:
        store.execute("DELETE FROM nodes WHERE rowid = (SELECT max(rowid) FROM nodes)")
    agent.chat([*lookup(ORDERS), reply, user("Thanks")])
    assert agent.seen[3:] == [reply, user("Thanks")]
