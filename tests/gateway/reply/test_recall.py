"""The recall tool and its hidden rounds."""

import json
import re

import pytest

from agentmem_cli.replaying.prompts import texts
from agentmem_kv.tokens import ESTIMATE
from tests.conftest import CONTEXT_TOKENS
from tests.samples import call, calls, lookup, orders, orders_json, recall, reference, result, says

ORDERS = orders_json()
REF = reference(ORDERS)


def answer(agent, text=ORDERS, **arguments):
    agent.chat(lookup(text), calls(recall(**arguments)), says("Done."))
    return agent.seen[-1]["content"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"ref": REF, "sql": "SELECT count(*) FROM data WHERE status = 'refunded'"}, "\n12"),
        ({"ref": REF, "path": "/orders/7/id"}, "\nORD-1007"),
        ({"ref": REF, "lines": "2-2"}, '\n2\t "page": 1,'),
        ({"ref": REF, "grep": "refunded"}, "12 matching lines"),
        ({"ref": REF, "query": "ORD-1099"}, orders()[99]["tracking"]),
        # What small models really write.
        ({"ref": REF.removeprefix("mem://"), "path": "orders[7].id"}, "\nORD-1007"),
        ({"ref": REF, "sql": "select count(*) from purchases;", "query": "how many"}, "\n300"),
        ({"ref": REF, "query": "SELECT count(*) FROM orders"}, "\n300"),
        ({"ref": f"{REF}#/orders/7/id"}, "\nORD-1007"),
        ({"ref": "list_orders", "lines": 2}, '"page": 1'),
        ({"lines": [2, 3], "sql": "", "path": None}, '3\t "orders": ['),
        ({"ref": REF}, f"More of {REF}"),
        # Mistakes that have no one meaning are explained.
        ({"ref": "mem://0123456789ab", "grep": "x"}, f"Use one of: {REF}"),
        ({"ref": REF, "sql": "SELECT price FROM data"}, "id, customer, city, status, total, tracking"),
        ({"ref": REF, "path": "/order/7"}, "Its keys: page, orders"),
        ({"ref": REF, "lines": "9000-9001"}, "the lines go from 1 to 2405"),
    ],
)
def test_answers(agent, arguments, expected):
    assert expected in answer(agent, **arguments)


def test_pages_are_bounded_and_add_up_to_the_value(agent):
    offset, value = 0, ""
    while True:
        page = answer(agent, ref=REF, path="/orders/0-59", offset=offset)
        assert ESTIMATE.count(page) <= 1000
        value += page.split("\n")[1]
        if not (more := re.search(r"offset=(\d+)\]$", page)):
            break
        offset = int(more[1])
    assert offset
    assert json.loads(value) == orders()[:60]


def test_all_gives_the_whole_original_only_if_it_fits(agent):
    assert answer(agent, ref=REF, lines="all").endswith(f"\n{ORDERS}")
    huge = orders_json(3000)
    assert "would not fit" in answer(agent, huge, ref=reference(huge), lines="all")


def test_asking_again_gives_other_evidence(agent):
    agent.chat(
        lookup(ORDERS), *(calls(recall(f"recall00{n}", query="Nairobi")) for n in (1, 2)), says("Done.")
    )
    view, first, second = (
        set(re.findall(r"TRK\d+", each["content"])) for each in agent.seen if each["role"] == "tool"
    )
    assert first
    assert second
    assert not first & second
    assert not view & (first | second)


def test_the_client_gets_the_text_and_usage_of_all_rounds(agent):
    def round_(message, prompt, cached, written):
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": written,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        return {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage}

    rounds = round_(says("Let me see. ", recall(grep="Oslo")), 100, 0, 30), round_(says("Sixty."), 180, 96, 5)
    completion = agent.complete(lookup(ORDERS), *rounds, max_tokens=50)
    usage = completion["usage"]
    assert completion["choices"][0]["message"] == says("Let me see. Sixty.")
    assert [each["max_tokens"] for each in agent.prompts] == [50, 20]
    assert (usage["prompt_tokens"], usage["completion_tokens"], usage["total_tokens"]) == (180, 35, 215)
    assert usage["prompt_tokens_details"]["cached_tokens"] == 96
    assert (usage["agentmem"]["rounds"], usage["agentmem"]["prompt_tokens"]) == (2, 280)


def test_recall_that_uses_up_max_tokens_ends_with_length(agent):
    (choice,) = agent.complete(lookup(ORDERS), calls(recall(grep="Oslo")), max_tokens=5)["choices"]
    assert (choice["message"], choice["finish_reason"], len(agent.prompts)) == (says(""), "length", 1)


def test_in_a_mixed_round_the_recall_result_is_spliced_in_later(agent):
    own = call("save", "call00002", text="note")
    reply = agent.chat(lookup(ORDERS), calls(own, recall(path="/orders/7/id")))
    assert reply["tool_calls"] == [own]
    agent.chat([*lookup(ORDERS), reply, result("Saved", "call00002")])
    made, recalled, saved = agent.seen[-3:]
    assert [each["id"] for each in made["tool_calls"]] == [recalled["tool_call_id"], saved["tool_call_id"]]
    assert recalled["content"].endswith("ORD-1007")


def test_a_model_that_never_stops_recalling_loses_the_tool_and_leaks_no_call(agent):
    completion = agent.complete(lookup(ORDERS), *[calls(recall(grep="Oslo"))] * 20, tool_choice="auto")
    *_, told, last = agent.prompts
    assert "limit reached" in told["messages"][-1]["content"]
    assert "agentmem_recall" in json.dumps(told["tools"])
    assert "agentmem_recall" not in json.dumps([last["tools"], completion])
    assert {each["tool_choice"] for each in agent.prompts} == {"auto"}
    assert completion["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize(
    "ref", [f"{REF}/orders/3", f"{REF}.", f"{REF[:14]}...", f"{REF}:1-3", "list_orders", "call00001"]
)
def test_a_loosely_named_result_is_not_taken_for_the_latest(agent, ref):
    messages = [*lookup(ORDERS), calls(call("save", "call00002")), result(orders_json(seed=1), "call00002")]
    agent.chat(messages, calls(recall(ref=ref)), says("Done."))
    assert REF in agent.seen[-1]["content"]


def test_hidden_rounds_stay_inside_the_context(agent):
    agent.chat(lookup(ORDERS), calls(recall(lines="1-900")), says("Done."), max_tokens=58_000)
    assert (
        ESTIMATE.count("\n".join(texts(agent.prompts[1]))) + agent.prompts[1]["max_tokens"] < CONTEXT_TOKENS
    )
    filler = "word " * (CONTEXT_TOKENS - 1900)
    agent.chat(
        [{"role": "system", "content": filler}, *lookup(ORDERS)], calls(recall(lines="1-900")), says("Done.")
    )
    assert ESTIMATE.count("\n".join(texts(agent.prompts[1]))) < CONTEXT_TOKENS
    agent.chat(
        [{"role": "system", "content": filler + "word " * 1100}, *lookup(ORDERS)],
        calls(recall(lines="1-900")),
    )
    assert "context is full" in agent.seen[-1]["content"]


def test_a_recall_call_stays_hidden_where_the_tool_is_not_offered_or_the_call_is_cut_short(agent):
    always = {"x-agentmem-mode": "always"}
    assert agent.chat(
        lookup(ORDERS), calls(recall(ref=REF)), says("Done."), tools=None, headers=always
    ) == says("Done.")
    cut = says('Let me see.<tool_call>{"name": "agentmem_recall", "argu')
    reply = {"choices": [{"index": 0, "message": cut, "finish_reason": "length"}]}
    assert agent.chat(lookup(ORDERS), reply) == says("Let me see.")


def test_a_call_that_the_engine_could_not_parse_is_still_served(agent):
    arguments = f'{{"type": "object", "properties": {{"ref": "{REF}", "sql": "SELECT count(*) FROM orders"}}'
    broken = says(f'<tool_call>{{"name": "agentmem_recall", "arguments": {arguments}}}</tool_call>')
    assert agent.chat(lookup(ORDERS), broken, says("Done.")) == says("Done.")
    assert agent.seen[-1]["content"].endswith("\n300")
    untagged = says(f'{{"name": "agentmem_recall", "arguments": {arguments}}}}}')
    assert agent.chat(lookup(ORDERS), untagged, says("Done.")) == says("Done.")
    for written in (arguments, arguments + "}"):
        made = recall() | {"function": {"name": "agentmem_recall", "arguments": written}}
        agent.chat(lookup(ORDERS), calls(made), says("Done."))
        assert agent.seen[-1]["content"].endswith("\n300")
