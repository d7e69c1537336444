"""The habits of real agents, and of engines other than vLLM."""

import json
import uuid

import pytest

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_cli.replaying.prompts import extends
from tests.conftest import SMALL_BUDGET, Agent
from tests.gateway.assemble.test_folding import size
from tests.gateway.wire.dialects import DIALECTS, looked_up
from tests.samples import TOOLS, call, calls, orders_json, prose, recall, reference, says, user

MESSAGES, RESPONSES = DIALECTS["/v1/messages"], DIALECTS["/v1/responses"]
MARK = {"cache_control": {"type": "ephemeral"}}


def post(agent, path, body, *replies, headers=None):
    agent.engine.received.clear()
    agent.engine.replies.clear()
    agent.engine.replies.extend(replies)
    return agent.stack.client.request("POST", path, body, headers)


def test_a_billing_line_a_moving_mark_and_an_altered_echo_keep_the_prefix(agent):
    def request(version, listed):
        billing = {"type": "text", "text": f"x-anthropic-billing-header: cc_version={version};"}
        system = [billing, {"type": "text", "text": "Keep a shop."} | MARK]
        return looked_up(MESSAGES, "", system=system, messages=listed)

    task, call_id = agent.defaults["user"], f"toolu_{uuid.uuid4().hex}"
    first = request("1.a", [user([{"type": "text", "text": task} | MARK])])
    reply = post(
        agent,
        "/v1/messages?beta=true",
        first,
        calls(recall(query="x")),
        calls(call("save", call_id, text="a ")),
    )
    before = agent.engine.received[-1].as_chat
    (made,) = reply.json()["content"]
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": "Saved"} | MARK
    echo = {"role": "assistant", "content": [made | {"input": {"all": False, "text": "a"}}]}
    post(agent, "/v1/messages", request("1.b", [user(task), echo, user([answer])]))
    (after,) = agent.engine.received
    assert extends(after.as_chat, before)
    assert after.body["system"] == [{"type": "text", "text": "Keep a shop."} | MARK]
    assert (json.dumps(after.body["messages"]).count("cache_control"), after.body["messages"][-1]) == (
        1,
        user([answer]),
    )


def test_the_reply_s_limit_stays_above_the_budget_for_thinking(agent):
    body = looked_up(
        MESSAGES, "Fine", max_tokens=90_000, thinking={"type": "enabled", "budget_tokens": 80_000}
    )
    post(agent, "/v1/messages", body)
    assert agent.prompts[0]["thinking"]["budget_tokens"] + 1 == agent.prompts[0]["max_tokens"] < 60_000


def test_counting_gives_the_assembled_prompt_and_leaves_nothing(agent):
    body, scope = looked_up(MESSAGES, orders_json(seed=91), agent.defaults["user"]), uuid.uuid4().hex
    del body["max_tokens"]
    logged = agent.stack.client.call("/ui/api/overview")["requests"][:1]
    counted = post(
        agent,
        "/v1/messages/count_tokens",
        body,
        Raw(200, [b'{"input_tokens": 7}']),
        headers={"x-agentmem-scope": scope},
    )
    assert (counted.json(), "[Excerpt of" in json.dumps(agent.prompts[0])) == ({"input_tokens": 7}, True)
    assert agent.stack.client.call(f"/v1/memories?scope={scope}")["memories"] == []
    assert agent.stack.client.call("/ui/api/overview")["requests"][:1] == logged


def test_a_request_that_leans_on_the_engine_s_state_passes_through_and_says_so(agent):
    body = {
        "conversation": "conv_1",
        "input": [{"type": "function_call_output", "output": orders_json()}],
    }
    response = post(agent, "/v1/responses", body, Raw(200, [b'{"id": "resp_2"}']))
    assert agent.prompts[0].pop("cache_salt")
    assert (agent.prompts, response.json()) == ([body], {"id": "resp_2"})
    assert response.headers["x-agentmem-passed-through"] == "conversation"


def test_a_tool_in_a_namespace_gets_its_reference_by_its_schema(agent):
    text, inner = orders_json(seed=92), {"type": "function"} | TOOLS[1]["function"]
    body = looked_up(RESPONSES, text, tools=[{"type": "namespace", "name": "mcp__shop", "tools": [inner]}])
    made = {"type": "function_call", "call_id": "c", "namespace": "mcp__shop", "name": "save"}
    output = [made | {"arguments": json.dumps({"row": reference(text)})}]
    (got,) = post(agent, "/v1/responses", body, Raw(200, [json.dumps({"output": output}).encode()])).json()[
        "output"
    ]
    assert got | {"arguments": json.loads(got["arguments"])} == made | {
        "arguments": {"row": json.loads(text)}
    }


def test_errors_take_the_protocol_s_shape(agent):
    response = post(agent, "/v1/messages", {"messages": [{"role": "user", "content": [{"type": "text"}]}]})
    error = {"type": "invalid_request_error", "message": "'messages[0].content[0].text' is required"}
    assert (response.status, response.json()["type"]) == (400, "error")
    assert error.items() <= response.json()["error"].items()
    refusal = Raw(400, [b'{"type": "error", "error": {"type": "BadRequestError", "message": "No"}}'])
    told = post(agent, "/v1/messages", looked_up(MESSAGES, "Fine"), refusal).json()["error"]
    assert told == {"type": "invalid_request_error", "message": "No"}


def test_recall_arguments_that_are_not_json_go_back_as_json(agent):
    made = recall() | {"function": {"name": "agentmem_recall", "arguments": '{"grep": "ORD-1003", '}}
    post(agent, "/v1/responses", looked_up(RESPONSES, orders_json()), calls(made))
    assert json.loads(agent.prompts[-1]["input"][-2]["arguments"]) == {"grep": "ORD-1003"}


def test_a_key_gives_the_scope_and_a_side_request_gets_no_memories_and_leaves_none(start):
    keys = [
        {"key": "a", "tenant": "t", "scope": "p", "inject": True},
        {"key": "b", "tenant": "t", "mode": "off"},
    ]
    agent, headers = start(api_keys=keys), {"authorization": "Bearer a", "session-id": "s-1"}
    agent.stack.client.request(
        "POST", "/v1/memories", {"scope": "p", "text": "Parcels leave at nine"}, headers
    )
    question = user("When do parcels leave?")
    agent.chat(
        [{"role": "system", "content": "You are a title generator."}, question],
        says("Parcel times"),
        tools=None,
        headers=headers,
    )
    assert "nine" not in json.dumps(agent.seen)
    agent.chat(
        [question], says("Parcel times"), tools=None, headers=headers | {"x-claude-code-session-id": "s-1"}
    )
    assert "nine" not in json.dumps(agent.seen)
    agent.chat([question], says("In the morning"), headers=headers)
    assert "nine" in json.dumps(agent.seen)
    listed = agent.stack.client.request("GET", "/v1/memories?scope=p&session=s-1", headers=headers).content
    assert (b"In the morning" in listed, b"Parcel times" in listed) == (True, False)
    agent.chat([question], headers={"authorization": "Bearer b"})
    assert agent.prompts[0]["tools"] == TOOLS


def test_marked_output_in_user_messages_folds_and_the_user_s_words_stay(start):
    agent, asked = (
        start(context_budget=SMALL_BUDGET, output_markers=["Observation:"]),
        user(f"Also: {prose(6, 'b')}"),
    )
    history = [user(f"Observation: {prose(6, 'a')}")]
    for at in range(12):
        history += [says(f"Step {at}"), asked if at == 3 else user(f"Observation: {prose(10, at)}")]
    agent.chat(history, tools=None)
    assert size(agent.prompts[0]) < SMALL_BUDGET
    assert [agent.seen[at] == history[at] for at in (0, 2, 8, -1)] == [True, False, True, True]
    note = agent.seen[2]["content"]
    assert (note.startswith("Observation:\n[⋯"), "run the step again" in note) == (True, True)
    digits = reference(history[2]["content"])[6:]
    assert agent.stack.client.request("GET", f"/v1/refs/{digits}").content.decode() == history[2]["content"]


@pytest.mark.parametrize(
    ("entry", "pages", "window"),
    [
        ({"meta": {"n_ctx": 8192, "n_ctx_train": 65536}}, {}, 8192),
        (
            {"owned_by": "library"},
            {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}},
            4096,
        ),
        (
            {"owned_by": "sglang", "max_model_len": 32768},
            {"/get_server_info": {"max_req_input_len": 20474}},
            20474,
        ),
        ({}, {}, None),
    ],
)
def test_the_window_is_learned_from_each_engine(start, entry, pages, window):
    with ScriptedEngine() as engine:
        engine.listing["data"], engine.pages = (
            [{"id": "m:latest"} | entry],
            {path: json.dumps(page) for path, page in pages.items()},
        )
        stack = start(upstream=engine.url).stack
        assert stack.client.call("/v1/window") == {"model": "m:latest", "window_tokens": window}
        assert stack.client.call("/v1/window?model=m")["window_tokens"] == window
        assert ("Set context_budget" in stack.log) == (window is None)


def test_the_engine_s_count_of_images_brings_the_fold_in_time(start):
    def reply(request):
        counts.append(json.dumps(request).count('"url"') * 3000 + size(request))
        choice = {"index": 0, "message": says(f"Seen {len(counts)}"), "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": counts[-1], "completion_tokens": 2}}

    image, counts = {"type": "image_url", "image_url": {"url": "data:,"}}, []
    with ScriptedEngine(max_model_len=32_000) as engine:
        agent, history = Agent(start(upstream=engine.url).stack, engine), [user("Watch the screen.")]
        for at in range(24):
            history += [
                calls(call("list_orders", f"c{at}")),
                {"role": "tool", "tool_call_id": f"c{at}", "content": [image]},
            ]
            history += [agent.chat(history, reply), user("Go on.")]
    assert 20_000 < max(counts) < 28_000


@pytest.mark.parametrize("dialect", [MESSAGES, RESPONSES])
@pytest.mark.parametrize(
    "pair",
    [
        [calls(call("run", "functions.run_shell_command:0", command=text)) for text in ("ls", "rm -r build")],
        [says(f"if x:\n    a()\n{indent}b()") for indent in ("", "    ")],
    ],
)
def test_replies_that_differ_have_different_identities(dialect, pair):
    assert len({dialect.wire.identity(dialect.wire.read_message(dialect.raw(reply))) for reply in pair}) == 2


def test_hidden_rounds_outlast_a_reply_that_the_client_began(agent):
    body = looked_up(RESPONSES, orders_json(), agent.defaults["user"])
    body["input"].append({"role": "assistant", "content": "Answer:"})
    output = post(agent, "/v1/responses", body, calls(recall(grep="ORD-1003")), says("Done.")).json()[
        "output"
    ]
    before = agent.engine.received[-1].as_chat
    post(agent, "/v1/responses", body | {"input": [*body["input"], *output, user("Thanks.")]})
    assert extends(agent.engine.received[0].as_chat, before)
