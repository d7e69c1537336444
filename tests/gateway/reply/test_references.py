"""References in the arguments of the client's tools, and on /v1/refs."""

import hashlib
import json

import pytest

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
    tool,
    user,
)

ORDERS = orders_json()
REF = reference(ORDERS)


def delivered(agent, text=ORDERS, /, tools=None, **arguments):
    reply = agent.chat(
        lookup(text), calls(call("save", "call00002", **arguments)), **({"tools": tools} if tools else {})
    )
    return reply["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"text": REF}, {"text": ORDERS}),
        ({"row": REF}, {"row": json.loads(ORDERS)}),
        ({"rows": f"{REF}#/orders"}, {"rows": orders()}),
        ({"total": f"{REF}#/orders/3/total"}, {"total": 31}),
        ({"text": f"{REF}#/orders/3/total"}, {"text": "31"}),
        ({"text": f"{REF}#L2-L3"}, {"text": ' "page": 1,\n "orders": [\n'}),
        ({"rows": [{"deep": [f"{REF}#/orders/3/id"]}]}, {"rows": [{"deep": ["ORD-1003"]}]}),
        ({"text": "mem://notes/today"}, {"text": "mem://notes/today"}),
        ({"text": "see mem://0123456789ab"}, {"text": "see mem://0123456789ab"}),
    ],
)
def test_expansion(agent, arguments, expected):
    assert json.loads(delivered(agent, **arguments)) == expected


def test_a_schema_is_followed_through_refs_and_alternatives(agent):
    definition = tool("save", row={"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "null"}]})
    definition["function"]["parameters"]["$defs"] = {"Row": {"type": "object"}}
    assert json.loads(delivered(agent, tools=[definition], row=REF)) == {"row": json.loads(ORDERS)}


def test_numbers_keep_their_spelling(agent):
    numbers = '{"id": 123456789012345678901234567890, "rate": 0.10000000000000000001, "price": 1.50}'
    text = f'{{"exact": {numbers}, "rest": {ORDERS}}}'
    assert delivered(agent, text, row=f"{reference(text)}#/exact") == f'{{"row": {numbers}}}'


def test_the_echoed_call_is_folded_back(agent):
    made = calls(call("save", "call00002", text=REF))
    reply = agent.chat(lookup(ORDERS), made)
    agent.chat([*lookup(ORDERS), reply, result("Saved", "call00002")])
    assert agent.seen[-2] == made


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("mem://0123456789ab", "not a reference of this conversation"),
        (f"cat {REF}", "inside longer text"),
        (f"{REF}#/orders/999", "indexes 0 to 299"),
        (f"{REF}#/orders/-1", "indexes 0 to 299"),
        (f"{REF}#L5-L2", "as in L10-L20"),
        ("first line\n[⋯ 95% omitted; recall has the rest]", "would lose that text"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_with_its_whole_round(agent, text, complaint):
    bad = calls(call("save", "call00002", text="fine"), call("save", "call00003", text=text))
    assert agent.chat(lookup(ORDERS), bad, says("Sorry.")) == says("Sorry.")
    assert "Not run" in agent.seen[-2]["content"]
    assert complaint in agent.seen[-1]["content"]


def test_a_model_cannot_use_a_reference_from_another_conversation(agent):
    agent.chat(lookup(ORDERS))
    replies = calls(call("save", text=REF)), calls(recall(ref=REF, lines="all")), says("I cannot.")
    assert agent.chat([user(f"Save {REF}")], *replies) == says("I cannot.")
    assert "ORD-1" not in json.dumps(agent.prompts)


def test_an_original_reads_back_by_any_prefix_as_inert_text(agent):
    text = "<script>alert(1)</script>\r\n\ud800\0" + orders_json(20_000) * 2
    agent.chat(lookup(text))
    data = text.encode("utf-8", "surrogatepass")
    assert len(data) > 5 << 20
    for digits in (hashlib.sha256(data).hexdigest(), reference(text)[6:].upper()):
        response = agent.stack.client.request("GET", f"/v1/refs/{digits}")
        assert response.content == data
        assert response.headers["content-type"].startswith("text/plain")


def test_a_deleted_original_is_gone_until_it_is_sent_again(agent):
    text = orders_json(seed=77)
    path, client = f"/v1/refs/{reference(text)[6:]}", agent.stack.client
    agent.chat(lookup(text))
    assert [client.request(method, path).status for method in ("DELETE", "GET", "DELETE")] == [204, 404, 404]
    agent.chat(lookup(text))
    assert client.request("GET", path).content == text.encode()
    assert client.request("GET", "/v1/refs/xyz").status == 400


def test_tenants_do_not_share_originals_and_only_admins_delete(start):
    agent = start(
        api_keys="root:acme:ops:admin,worker:acme,stranger:other:ops:admin", upstream_api_key="engine-key"
    )

    def status(method, key):
        return agent.stack.client.request(
            method, f"/v1/refs/{REF[6:]}", headers={"authorization": f"Bearer {key}"}
        ).status

    assert agent.post(lookup(ORDERS)).status == 401
    agent.chat(lookup(ORDERS), headers={"authorization": "Bearer worker"})
    assert agent.engine.received[0].headers["authorization"] == "Bearer engine-key"
    assert [status("GET", key) for key in ("worker", "root", "stranger", "wrong")] == [200, 200, 404, 401]
    assert [status("DELETE", key) for key in ("worker", "stranger", "root")] == [403, 404, 204]
    assert agent.stack.client.request("GET", "/health").status == 200


def test_a_marker_is_ordinary_text_only_if_a_user_or_a_tool_wrote_it(agent):
    write = calls(call("save", "call00002", text="a\n[⋯]\nb"))
    assert agent.chat(
        [*lookup(ORDERS), says("I see [⋯] there."), user("Save it")], write, says("No.")
    ) == says("No.")
    assert agent.chat([*lookup(ORDERS), says("Yes?"), user("Save a [⋯] b")], write) == write
    page = [calls(call("list_orders", "p")), result("The minutes go on [⋯] until noon.", "p")]
    assert agent.chat([*lookup(ORDERS), *page], write, says("No.")) == says("No.")
    copy = calls(call("save", "call00002", text="Quote: minutes go on [⋯] until noon."))
    assert agent.chat([*lookup(ORDERS), *page], copy) == copy


def test_an_expanded_call_is_folded_back_under_another_id_but_not_in_another_conversation(agent):
    reply = agent.chat(lookup(ORDERS), made := calls(call("save", "s1", text=REF)))
    reply["tool_calls"][0]["id"] = "toolu_s1"
    agent.chat([*lookup(ORDERS), reply, result("Saved", "toolu_s1")])
    assert agent.seen[-2]["tool_calls"][0]["function"] == made["tool_calls"][0]["function"]
    agent.chat([lookup(ORDERS)[0], says("Hm."), user("Another task"), reply, result("Saved", "toolu_s1")])
    assert REF not in json.dumps(agent.seen)
