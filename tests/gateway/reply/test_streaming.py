"""Streamed replies."""

import json
import threading

import pytest

from agentmem_bench.scripted import MODEL, Raw
from tests.samples import TOOLS, call, calls, lookup, orders_json, recall, reference, says, user

ORDERS = orders_json()


def event(delta, reason=None):
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": reason}]
    return f"data: {json.dumps(chunk)}\n\n".encode()


def test_the_official_client_assembles_a_stream_with_hidden_rounds(agent, sdk):
    agent.engine.split_text = list
    agent.engine.replies += [
        says("One. ", recall(grep="Oslo")),
        says("Two.", call("save", text=f"{reference(ORDERS)}#/page")),
    ]
    with sdk.chat.completions.stream(
        model=MODEL, messages=lookup(ORDERS), extra_body={"tools": TOOLS}
    ) as stream:
        (choice,) = stream.get_final_completion().choices
    assert (choice.message.content, choice.finish_reason) == ("One. Two.", "tool_calls")
    assert [(each.function.name, each.function.arguments) for each in choice.message.tool_calls] == [
        ("save", '{"text": "1"}')
    ]


def test_text_reaches_the_client_before_the_engine_has_finished(agent, sdk):
    arrived, waited = threading.Event(), []

    def pieces():
        yield event({"content": "early"})
        waited.append(arrived.wait(20))
        yield event({"content": "late"}, "stop") + b"data: [DONE]\n\n"

    agent.engine.replies.append(Raw(200, pieces(), "text/event-stream"))
    text = ""
    for chunk in sdk.chat.completions.create(model=MODEL, messages=[user("Hi")], tools=TOOLS, stream=True):
        text += chunk.choices[0].delta.content or ""
        arrived.set()
    assert (text, waited) == ("earlylate", [True])


def test_a_client_that_leaves_ends_the_engine_s_request(agent, sdk):
    ended = threading.Event()

    def pieces():
        try:
            while not ended.wait(0.01):
                yield event({"content": "more"})
        finally:
            ended.set()

    agent.engine.replies.append(lambda _: Raw(200, pieces(), "text/event-stream"))
    with sdk.chat.completions.create(model=MODEL, messages=[user("Hi")], stream=True) as stream:
        next(stream)
    assert ended.wait(20)


@pytest.mark.parametrize("asked", [False, True])
def test_usage_is_sent_only_when_asked_for(agent, asked):
    chunks = agent.stream(
        lookup(ORDERS), calls(recall(grep="Oslo")), says("Hi"), stream_options={"include_usage": asked}
    )
    assert [each["usage"]["agentmem"]["rounds"] for each in chunks if not each["choices"]] == [2] * asked


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([Raw(200, [event({"content": "Hal"})], "text/event-stream")], "ended before its reply did"),
        ([says("Hm. ", recall(grep="Oslo")), Raw(400, [b'{"error": {"message": "too long"}}'])], "too long"),
    ],
)
def test_a_failure_after_the_first_chunk_is_an_error_event(agent, replies, message):
    assert message in agent.stream(lookup(ORDERS), *replies)[-1]["error"]["message"]


def sse(*events):
    return Raw(200, [*events, b"data: [DONE]\n\n"], "text/event-stream")


def test_log_probabilities_do_not_spell_out_a_hidden_call(agent):
    def token(text, delta):
        return event(delta).replace(
            b'"finish_reason"', f'"logprobs": {{"content": ["{text}"]}}, "finish_reason"'.encode()
        )

    hidden = sse(
        token("Hm", {"content": "Hm"}),
        token("agentmem_recall", {}),
        event({"tool_calls": [recall() | {"index": 0}]}, "tool_calls"),
    )
    chunks = agent.stream(
        lookup(ORDERS), hidden, sse(token("Do", {}), token("ne", {"content": "Done"}), event({}, "stop"))
    )
    assert [
        each for chunk in chunks for each in (chunk["choices"][0].get("logprobs") or {}).get("content", ())
    ] == ["Hm", "Do", "ne"]


def test_calls_that_share_a_number_or_have_parsed_arguments_arrive_whole(agent):
    made = [
        {"index": 0, "id": name, "function": {"name": "save", "arguments": {"text": name}}} for name in "ab"
    ]
    chunks = agent.stream(
        [user("Hi")],
        sse(b"data:\n\n", *(event({"tool_calls": [each]}) for each in made), event({}, "tool_calls")),
    )
    arguments = [
        each["function"]["arguments"]
        for chunk in chunks
        for each in chunk["choices"][0]["delta"].get("tool_calls", ())
    ]
    assert arguments == ['{"text":"a"}', '{"text":"b"}']


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (b'data: {"object": "error", "message": "Out of memory"}\n\n', "Out of memory"),
        (
            event(
                {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "save", "arguments": '{"te'}}]}
            ),
            "ended before",
        ),
    ],
)
def test_a_stream_that_breaks_off_is_not_passed_as_whole(agent, last, message):
    assert message in agent.stream([user("Hi")], sse(event({"content": "Hm"}), last))[-1]["error"]["message"]


def test_a_stream_says_when_it_was_degraded_after_its_headers(agent):
    assert agent.stream(lookup(ORDERS), *[calls(recall(grep="Oslo"))] * 20)[-1]["agentmem"] == {
        "degraded": ["round_limit"]
    }
