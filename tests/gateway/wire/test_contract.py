"""What every wire must do."""

import copy
import json
import time
from dataclasses import replace

import anthropic
import openai
import pytest

from agentmem_bench.scripted import Raw
from agentmem_cli.replaying.prompts import extends
from agentmem_gateway.wire.routes import WIRES
from agentmem_kv.errors import InvalidRequest, Overloaded
from tests.gateway.wire.dialects import DIALECTS, looked_up
from tests.samples import TOOLS, call, calls, lookup, orders_json, prose, recall, reference, says, steps, user
from tests.waiting import until


@pytest.fixture(params=[wire.path for wire in WIRES])
def dialect(request):
    return DIALECTS[request.param]


def test_writing_what_was_read_gives_the_same_json(dialect):
    sent = dialect.unusual_request()
    request = dialect.wire.read_request(copy.deepcopy(sent))
    assert json.dumps(dialect.wire.write_request(request)) == json.dumps(sent)
    for message in request.messages:
        assert dialect.wire.read_message(json.loads(json.dumps(message.raw))) == message


def test_an_edit_changes_only_what_it_names(dialect):
    wire, sent = dialect.wire, dialect.unusual_request()
    request = wire.read_request(copy.deepcopy(sent))

    def edited(message):
        if message.role == "tool":
            return wire.with_text(message, "Edited")
        if message.calls:
            return wire.with_calls(
                message, [wire.with_arguments(message.calls[0], '{"shop": "other"}'), *message.calls[1:]]
            )
        return message

    written = json.dumps(wire.write_request(replace(request, messages=[*map(edited, request.messages)])))
    assert written == json.dumps(sent).replace("Fine", "Edited").replace("main", "other")
    assert json.dumps(wire.write_request(request)) == json.dumps(sent)


def test_made_messages_read_back(dialect):
    wire = dialect.wire
    (made,) = wire.make_call("call00009", "save", '{"total": 1}').calls
    result = wire.make_result(made.id, "Saved")
    assert (made.name, made.values) == ("save", {"total": 1})
    assert (result.role, result.call_id, result.text) == ("tool", "call00009", "Saved")
    assert wire.with_more_text(wire.make_text("system", "A"), "B").text.split() == ["A", "B"]
    tool = wire.make_tool("save", "Saves", {"type": "object"})
    assert (tool.name, tool.description, tool.parameters) == ("save", "Saves", {"type": "object"})


def test_an_echoed_reply_has_the_reply_s_identity(dialect):
    def identity(raw):
        return dialect.wire.identity(dialect.wire.read_message(raw))

    def replied(text, call_id, total):
        return dialect.raw(says(text, call("save", call_id, total=total)))

    reply = replied("Saving.", "call00002", 1)
    assert {identity(echo) for echo in dialect.echoes(reply)} == {identity(reply)}
    others = [
        replied("Saved.", "call00002", 1),
        replied("Saving.", "call00003", 1),
        replied("Saving.", "call00002", 2),
    ]
    assert len({*map(identity, [reply, *others])}) == 4


@pytest.mark.parametrize("body", [None, [], {}, {"model": 7}])
def test_a_malformed_request_is_refused(dialect, body):
    with pytest.raises(InvalidRequest):
        dialect.wire.read_request(body)


def test_an_error_keeps_its_message(dialect):
    event = dialect.wire.write_event(dialect.wire.write_error(Overloaded("Too many")))
    assert b"Too many" in event
    assert event.endswith(b"\n\n")


def script(agent, *replies):
    agent.engine.received.clear()
    agent.engine.replies.clear()
    agent.engine.replies += replies
    agent.engine.split_text = lambda whole: [whole[start : start + 3] for start in range(0, len(whole), 3)]


def prompts(agent):
    return [received.as_chat for received in agent.engine.received]


def said(dialect, reply):
    message = dialect.wire.read_message(reply)
    return message.text, message.reasoning, [(made.name, made.values) for made in message.calls]


STREAMED_OR_NOT = pytest.mark.parametrize("stream", [False, True])


@STREAMED_OR_NOT
@pytest.mark.parametrize("mixed", [False, True])
def test_the_sdk_gets_one_reply_and_each_prompt_extends_the_last(dialect, agent, stream, mixed):
    text = orders_json(seed=71)
    request = looked_up(dialect, text, agent.defaults["user"])
    also = [recall("recall002", ref=reference(text), lines="2")] if mixed else []
    script(
        agent,
        says("Looking. ", recall(ref=reference(text), grep="ORD-1003")) | {"reasoning": "Hm. "},
        says("Saving.", *also, call("save", "call00002", text=reference(text))) | {"reasoning": "So."},
        says("Again.", call("save", "call00003", total=1)),
    )
    reply = dialect.ask(agent.stack.url, request, stream=stream)
    dialect.ask(agent.stack.url, dialect.followed(request, reply, "Saved"), stream=not stream)
    assert said(dialect, reply) == ("Looking. Saving.", "Hm. So.", [("save", {"text": text})])
    first, second, third = prompts(agent)
    assert (extends(second, first), extends(third, second)) == (True, True)
    assert first["messages"][-1]["content"].startswith("[Excerpt of")
    assert "ORD-1003" in second["messages"][-1]["content"]
    assert len(json.dumps(agent.prompts[-1])) < len(text) / 2
    assert ("agentmem_join" in json.dumps(agent.prompts), "Hm. " in json.dumps(agent.prompts[-1])) == (
        False,
        True,
    )


@STREAMED_OR_NOT
@pytest.mark.parametrize("before", ["", "Let me see <b> it. "])
@pytest.mark.parametrize(
    "form", ['<tool_call>\n{"name": "agentmem_recall", "arguments": %s}</tool_call>', None]
)
def test_a_garbled_recall_call_is_served_and_never_seen(dialect, agent, stream, before, form):
    arguments = {"ref": reference(text := orders_json(seed=72)), "grep": "ORD-1003"}
    named = says(before, call("agentmem_recall<|channel|>commentary", "recall001", **arguments))
    script(agent, says(before + form % json.dumps(arguments)) if form else named, says("1 <tool_ 2 <"))
    reply = dialect.ask(agent.stack.url, looked_up(dialect, text, agent.defaults["user"]), stream=stream)
    assert said(dialect, reply) == (f"{before}1 <tool_ 2 <", "", [])
    *_, made, answer = prompts(agent)[-1]["messages"]
    (function,) = [one["function"] for one in made["tool_calls"]]
    assert (function["name"], json.loads(function["arguments"])) == ("agentmem_recall", arguments)
    assert "1 matching line" in answer["content"]


def test_a_refusal_in_a_hidden_round_keeps_its_status(dialect, agent):
    script(agent, calls(recall(grep="x")), Raw(429, [b'{"error": {"message": "Slow down"}}']))
    response = agent.stack.client.request(
        "POST", dialect.wire.path, looked_up(dialect, orders_json(), stream=True)
    )
    assert (response.status, response.json()["error"]["message"]) == (429, "Slow down")
    assert (response.json().get("type") == "error") == (dialect.wire.name == "messages")


def test_a_client_hears_from_a_stream_whose_round_is_held_back(dialect, start):
    agent = start(keep_alive_s=0.1)
    request, heard = looked_up(dialect, orders_json(), stream=True), []

    def once_heard(_):
        until(lambda: len(heard) >= 4)
        return says("Done.")

    script(agent, calls(recall(grep="x")), once_heard)
    with agent.stack.client.stream("POST", dialect.wire.path, request) as response:
        heard += (line for line in response.iter_lines() if line.startswith("data:"))
    sign = {"": '"delta":{}', "messages": '"ping"', "responses": "response.in_progress"}[dialect.wire.name]
    assert (sign in heard[3], "Don" in "".join(heard[4:])) == (True, True)
    script(agent, calls(recall(grep="x")), lambda _: time.sleep(0.3) or says("Done."))
    del request["stream"]
    assert said(dialect, dialect.ask(agent.stack.url, request, stream=True))[0] == "Done."


def test_a_long_run_is_folded_and_shown_on_the_page(dialect, small):
    history = [{"role": "system", "content": "Keep a shop."}, user(small.defaults["user"]), *steps(90)]
    script(small)
    for end in (len(history) - 2, len(history)):
        body = dialect.request({"model": "scripted", "messages": history[:end], "tools": TOOLS})
        response = small.stack.client.request("POST", dialect.wire.path, body)
        small.stack.restart()
    first, second = prompts(small)
    assert (extends(second, first), second["messages"][:2]) == (True, history[:2])
    assert "are folded into" in second["messages"][3]["content"]
    assert response.json()["usage"]["agentmem"]["tokens_after"] < 5000
    page = small.stack.client.call(f"/ui/api/requests/{response.headers['x-agentmem-request-id']}")
    assert (page["steps"][-1]["seen"][0]["text"], page["reply"]["text"]) == (history[-1]["content"], "Done.")


def test_bands_move_and_per_request_text_goes_last(dialect, agent):
    script(agent)
    for clock in ("10:01", "10:02"):
        system = f"<agentmem:per-request>{clock}</agentmem:per-request>\nKeep a shop. {prose(1)}"
        chat = {"messages": [{"role": "system", "content": system}, *lookup("Fine")], "tools": TOOLS}
        agent.stack.client.call(dialect.wire.path, dialect.request(chat))
    first, second = (prompt["messages"] for prompt in prompts(agent))
    assert (first[:-1], second[-1]["content"]) == (second[:-1], "Fine\n\n10:02")


def test_a_stream_that_breaks_off_ends_in_an_error_that_the_sdk_raises(dialect, agent):
    script(agent, says("A long answer that never ends."))
    agent.engine.split_bytes = lambda whole: [b"\n\n".join(whole.split(b"\n\n")[:7]) + b"\n\n"]
    with pytest.raises((anthropic.APIError, openai.APIError), match="ended before its reply did"):
        dialect.ask(agent.stack.url, looked_up(dialect, "Fine"), stream=True)
