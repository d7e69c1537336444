"""What every wire must do."""

import copy
import json
from dataclasses import replace

import pytest

from agentmem_bench.prompts import extends
from agentmem_gateway.wire.routes import WIRES
from agentmem_kv.errors import InvalidRequest, Overloaded
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import orders_json, reference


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

    reply = dialect.engine_reply("Saving.", "save", "call00002", total=1)
    assert {identity(echo) for echo in dialect.echoes(reply)} == {identity(reply)}
    others = [
        dialect.engine_reply("Saved.", "save", "call00002", total=1),
        dialect.engine_reply("Saving.", "save", "call00003", total=1),
        dialect.engine_reply("Saving.", "save", "call00002", total=2),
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


def test_the_sdk_gets_one_reply_streamed_or_not_and_each_prompt_extends_the_last(dialect, agent):
    text, replies = orders_json(seed=71), []
    agent.engine.split_text = lambda whole: [whole[start : start + 3] for start in range(0, len(whole), 3)]
    for stream in (False, True):
        request = dialect.request(text, user=f"{agent.defaults['user']}-{stream}")
        agent.engine.received.clear()
        agent.engine.replies.clear()
        agent.engine.replies += [
            dialect.engine_reply(
                "Looking. ", "agentmem_recall", "recall001", ref=reference(text), grep="ORD-1003"
            ),
            dialect.engine_reply("Saving.", "save", "call00002", text=reference(text)),
            dialect.engine_reply("Again.", "save", "call00003", total=1),
        ]
        replies.append(dialect.ask(agent.stack.url, request, stream=stream))
        dialect.ask(agent.stack.url, dialect.followed(request, replies[-1], "Saved"), stream=not stream)
        first, second, third = agent.prompts
        assert extends(second, first)
        assert extends(third, second)
    plain, streamed = map(dialect.wire.read_message, replies)
    assert plain == streamed
    assert (plain.text, [(made.name, made.values) for made in plain.calls]) == (
        "Looking. Saving.",
        [("save", {"text": text})],
    )
