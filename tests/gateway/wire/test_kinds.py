"""Every kind of item and block that the two SDKs know, and what today's vLLM does with some."""

import gzip
import json
import typing
import uuid

import anthropic.types
import openai.types.responses
import pytest
import zstandard

from agentmem_bench.scripted import Raw
from agentmem_gateway.wire.json_body import MAX_REQUEST_BYTES
from agentmem_gateway.wire.responses import items
from tests.gateway.wire.dialects import DIALECTS
from tests.gateway.wire.test_clients import post
from tests.samples import TOOLS, lookup, orders_json, says, steps, user

RESPONSES = "/v1/responses"
FUNCTIONS = [{"type": "function"} | each["function"] for each in TOOLS]
# These stay as they come, each as a message of its own.
OTHER_ITEMS = {
    *(
        f"{name}_call_output"
        for name in (
            "apply_patch",
            "clock",
            "computer",
            "local_shell",
            "shell",
            "video_metadata",
            "video_read",
        )
    ),
    *("compaction", "compaction_trigger", "configuration_update", "current_time_reminder"),
    *("mcp_approval_response", "program_output", "reasoning_deadline"),
}
READ_BLOCKS = {"text", "thinking", "redacted_thinking", "tool_use", "tool_result"}
# These stay as they come, inside their message.
OTHER_BLOCKS = {
    *("container_upload", "document", "image", "search_result", "server_tool_use"),
    *(
        f"{name}_tool_result"
        for name in ("bash_code_execution", "code_execution", "text_editor_code_execution")
    ),
    *(f"{name}_tool_result" for name in ("tool_search", "web_fetch", "web_search")),
}


def kinds_in(*unions):
    def literals(hint):
        return (
            {hint}
            if isinstance(hint, str)
            else {name for each in typing.get_args(hint) for name in literals(each)}
        )

    def kinds(hint):
        if typing.get_origin(hint) is typing.Annotated:
            return kinds(typing.get_args(hint)[0])
        if typing.get_args(hint):
            return kinds_in(*typing.get_args(hint))
        fields = getattr(hint, "model_fields", None)
        return literals(fields["type"].annotation if fields else typing.get_type_hints(hint)["type"])

    return {name for union in unions for name in kinds(union)}


def test_every_kind_that_the_sdks_know_is_classed():
    read = {"message", "reasoning", "item_reference", items.LOADED_TOOLS, items.ADDED_TOOLS, *items.RESULTS}
    known = openai.types.responses
    assert kinds_in(known.ResponseInputItem, known.ResponseOutputItem) == {
        *read,
        *items.CALLS,
        *items.ENGINE_WORK,
        *OTHER_ITEMS,
    }
    assert (
        kinds_in(anthropic.types.ContentBlockParam, anthropic.types.ContentBlock)
        == READ_BLOCKS | OTHER_BLOCKS
    )


def streamed(*events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw(200, [text.encode()], "text/event-stream")


def replying(output, stream, closing="completed"):
    whole = {"id": "resp_1", "status": closing, "output": output}
    done = (
        {"type": "response.output_item.done", "output_index": at, "item": item}
        for at, item in enumerate(output)
    )
    opening, end = (
        {"type": "response.created", "response": whole | {"output": []}},
        {"type": f"response.{closing}", "response": whole},
    )
    return streamed(opening, *done, end) if stream else Raw(200, [json.dumps(whole).encode()])


def events_of(response):
    return [
        json.loads(line[6:]) for line in response.content.decode().split("\n") if line.startswith("data: ")
    ]


def output_of(response, stream):
    if not stream:
        return response.json()["output"]
    *events, closing = events_of(response)
    assert [each["item"] for each in events if each["type"].endswith("item.done")] == closing["response"][
        "output"
    ]
    return closing["response"]["output"]


def said(text):
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }


@pytest.mark.parametrize("stream", [False, True])
def test_any_item_of_a_reply_reaches_the_client_and_stands_once_in_the_next_prompt(agent, stream):
    for kind in sorted(
        {*items.CALLS, *items.ENGINE_WORK, *OTHER_ITEMS, "not_yet_invented"} - {*items.STREAMED_CALLS}
    ):
        item = {"type": kind, "id": "it_1", "call_id": "c1", "arguments": {"query": "boxes"}}
        for output in ([item], [said("Looking."), item]):
            body = {"input": [user(uuid.uuid4().hex)], "tools": FUNCTIONS, "stream": stream}
            assert output_of(post(agent, RESPONSES, body, replying(output, stream)), stream) == output
            body["input"] += [*output, user("Go on.")]
            post(agent, RESPONSES, body)
            assert agent.prompts[0]["input"] == body["input"]


def test_any_block_of_a_reply_reaches_the_client_and_stands_once_in_the_next_prompt(agent):
    for kind in sorted(OTHER_BLOCKS):
        content = [{"type": kind, "id": "block_1"}, {"type": "text", "text": "Found."}]
        body = DIALECTS["/v1/messages"].request({"messages": [user(uuid.uuid4().hex)], "tools": TOOLS})
        reply = {"role": "assistant", "content": content}
        assert (
            post(agent, "/v1/messages", body, Raw(200, [json.dumps(reply).encode()])).json()["content"]
            == content
        )
        body["messages"] += [reply, user("Go on.")]
        post(agent, "/v1/messages", body)
        assert agent.prompts[0]["messages"] == body["messages"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_search_for_tools_beside_a_recall_call_reaches_the_client(agent, stream):
    search = {
        "type": "tool_search_call",
        "id": "ts_1",
        "call_id": "c1",
        "execution": "client",
        "arguments": {"query": "mail"},
    }
    recall = {
        "type": "function_call",
        "call_id": "c0",
        "name": "agentmem_recall",
        "arguments": '{"grep": "ORD-1007"}',
    }
    body = DIALECTS[RESPONSES].request(
        {"messages": lookup(orders_json(seed=31 + stream)), "tools": TOOLS}
    ) | {"stream": stream}
    assert output_of(post(agent, RESPONSES, body, replying([search, recall], stream)), stream) == [search]
    loaded = {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": FUNCTIONS[:1]}
    post(agent, RESPONSES, body | {"input": [*body["input"], search, loaded]})
    *_, first, second, answer, last = agent.prompts[0]["input"]
    assert ([first, second, last], answer["call_id"]) == ([recall, search, loaded], "c0")


def test_tools_that_come_as_an_item_get_views_and_recall(agent):
    body = DIALECTS[RESPONSES].request({"messages": lookup(orders_json(seed=33))})
    newer = FUNCTIONS[0] | {"description": "Newer"}
    added = [
        {"type": "additional_tools", "role": "developer", "tools": tools} for tools in (FUNCTIONS, [newer])
    ]
    body["input"] = [*added, *body["input"]]
    post(agent, RESPONSES, body)
    (prompt,) = agent.prompts
    assert sorted(tool["name"] for tool in prompt["tools"]) == sorted(
        ["agentmem_recall", *(each["name"] for each in FUNCTIONS)]
    )
    assert (
        newer in prompt["tools"],
        "[Excerpt of" in json.dumps(prompt),
        "additional_tools" in json.dumps(prompt),
    ) == (True, True, False)
    post(agent, RESPONSES, body, headers={"x-agentmem-mode": "off"})
    assert agent.prompts[0]["input"] == body["input"]


@pytest.mark.parametrize("closing", ["completed", "incomplete"])
def test_a_stream_ends_with_the_engine_s_own_event(agent, closing):
    response = post(
        agent, RESPONSES, {"input": "Hi", "stream": True}, replying([said("Half a")], True, closing)
    )
    assert events_of(response)[-1]["type"] == f"response.{closing}"


def failing(kind, message):
    start = {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": []}}
    return streamed(start, {"type": "error", "error": {"type": kind, "message": message}})


@pytest.mark.parametrize(
    ("kind", "status"), [("invalid_request_error", 400), ("not_found_error", 404), ("api_error", 502)]
)
def test_an_error_inside_a_messages_stream_keeps_its_meaning(agent, kind, status):
    response = post(agent, "/v1/messages", {"messages": [user("Hi")], "stream": True}, failing(kind, "No"))
    assert (response.status, response.json()["error"]) == (status, {"type": kind, "message": "No"})


def test_an_overflow_inside_a_messages_stream_is_folded(start):
    agent, overflow = (
        start(),
        failing("invalid_request_error", "This model's maximum context length is 8000 tokens."),
    )
    body = DIALECTS["/v1/messages"].request({"messages": [user("Go."), *steps(60)], "tools": TOOLS})
    response = post(agent, "/v1/messages", body | {"stream": True}, overflow, says("Done."))
    first, second = (len(json.dumps(prompt)) for prompt in agent.prompts)
    assert (events_of(response)[-1]["type"], second < first / 2) == ("message_stop", True)


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("ZSTD", zstandard.compress)])
def test_a_packed_body_is_read_within_the_size_limit(agent, encoding, pack):
    def send(content, encoding=encoding):
        return agent.stack.client.request("POST", RESPONSES, content, {"content-encoding": encoding})

    assert send(pack(b'{"input": ') + pack(b'"Packed"}')).status == 200
    assert agent.engine.received[-1].as_chat["messages"] == [user("Packed")]
    assert send(pack(b" " * (MAX_REQUEST_BYTES + 1))).status == 413
    assert f"not valid {encoding.lower()}".encode() in send(b'{"input": "Plain"}').content
    assert b"must be gzip or zstd" in send(b"{}", "br").content
