"""Large catalogues of tools, in each protocol and as each client spells them."""

import json

import pytest

from agentmem_bench.scripted import MODEL
from agentmem_cli.replaying import protocols
from agentmem_cli.replaying.prompts import extends
from agentmem_kv.tokens import ESTIMATE
from tests.agents.catalogue import TOOLS as SERVED
from tests.samples import TOOLS, call, calls, recall, result, says, steps, tool, user

TICKET = {"title": "7", "count": 3, "urgent": True, "labels": ["a"]}


def catalogue(prefix):
    return [
        {
            "type": "function",
            "function": {
                "name": prefix + each["name"],
                "description": each["description"],
                "parameters": each["inputSchema"],
            },
        }
        for each in SERVED
    ]


MANY = [*TOOLS, tool("read_file", path="string"), *catalogue("register_")]


def post(agent, protocol, body, *replies):
    agent.engine.received.clear()
    agent.engine.replies.clear()
    agent.engine.replies.extend(replies)
    return agent.stack.client.call(protocols.PATHS[protocol], body | {"model": MODEL})


def size(tools):
    return ESTIMATE.count(json.dumps(tools))


def arguments_of(message):
    return json.loads(message["tool_calls"][0]["function"]["arguments"])


@pytest.mark.parametrize("protocol", protocols.PATHS)
@pytest.mark.parametrize("prefix", ["mcp__register__", "register_"])
def test_a_server_s_tools_are_listed_briefly_and_the_client_s_own_whole(agent, protocol, prefix):
    sent = protocols.request(protocol, {"messages": [user("Hi")], "tools": [*TOOLS, *catalogue(prefix)]})
    post(agent, protocol, sent)
    seen = agent.prompts[0]["tools"]
    assert size(seen) < 0.3 * size(sent["tools"])
    assert [each for each in sent["tools"][:2] if each not in seen] == []
    assert [each["name"] for each in SERVED if f'"{prefix}{each["name"]}"' not in json.dumps(seen)] == []


def test_a_namespace_s_tools_are_listed_briefly_and_called_through_it(agent):
    members = [{"type": "function"} | each["function"] for each in catalogue("")]
    tools = [{"type": "namespace", "name": "mcp__register", "description": "All", "tools": members}]
    made = call("create_ticket", title="7", count="3")
    made["function"]["namespace"] = "mcp__register"
    (item,) = post(agent, "responses", {"input": "Hi", "tools": tools}, calls(made))["output"]
    assert (item["namespace"], item["name"], item["arguments"]) == (
        "mcp__register",
        "create_ticket",
        '{"title": "7", "count": 3}',
    )
    assert size(agent.prompts[0]["tools"]) < 0.3 * size(tools)


def test_a_small_catalogue_and_a_tool_that_the_client_forces_stay_whole(agent):
    agent.chat([user("Hi")], tools=MANY[:30])
    assert [each for each in MANY[:30] if each not in agent.prompts[0]["tools"]] == []
    agent.chat(
        [user("Hi")],
        tools=MANY,
        tool_choice={"type": "function", "function": {"name": "register_create_ticket"}},
    )
    assert [each for each in MANY[3:] if each in agent.prompts[0]["tools"]] == [MANY[3]]


def test_the_model_finds_a_tool_reads_its_schema_and_calls_it_under_one_head(agent):
    rounds = [
        calls(recall(ref="tool:", query="close an invoice")),
        calls(recall("recall002", ref="tool:register_create_ticket")),
        calls(call("register_create_ticket", **TICKET)),
    ]
    made = agent.chat([user("Open a ticket.")], *rounds, tools=MANY)
    found, schema = (message["content"] for message in agent.seen if message["role"] == "tool")
    assert (found.startswith("[The tool register_close_invoice."), arguments_of(made)) == (True, TICKET)
    assert json.loads(schema.partition("Arguments: ")[2]) == SERVED[0]["inputSchema"]
    before = agent.prompts[-1]
    agent.chat([user("Open a ticket."), made, result("Opened")], tools=MANY, tool_choice="none")
    assert extends(agent.prompts[0], before)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"title": "a"}, "'count' is a required property"),
        ({"title": "a", "count": "many"}, "count: 'many' is not of type 'integer'"),
        ({"title": "a", "count": 1, "prio": 2}, "the tool has no argument 'prio'"),
    ],
)
def test_a_call_that_does_not_fit_is_held_once_with_the_schema(agent, arguments, fault):
    wrong = calls(call("register_create_ticket", **arguments))
    made = agent.chat([user(fault)], wrong, wrong, tools=MANY)
    assert agent.seen[-1]["content"].startswith(f"Not run: {fault}.\n[The tool register_create_ticket.")
    assert (len(agent.prompts), arguments_of(made)) == (2, arguments)


def test_arguments_that_a_parser_left_as_text_get_their_types(agent):
    as_text = call("register_create_ticket", title=7, count="3", urgent="True", labels='["a"]')
    made = agent.chat([user("Open a ticket.")], calls(as_text), tools=MANY)
    assert (len(agent.prompts), arguments_of(made)) == (1, TICKET)


def test_a_broken_schema_is_left_to_its_tool(agent):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}, "b": {"pattern": "^(a+)+$"}}}
    broken = {"type": "function", "function": {"name": "register_odd", "parameters": schema}}
    for arguments in ({"a": 1}, {"b": "a" * 60 + "!"}):
        made = agent.chat([user("Go.")], calls(call("register_odd", **arguments)), tools=[*MANY, broken])
        assert (len(agent.prompts), arguments_of(made)) == (1, arguments)


def loading(later=()):
    """Claude Code's request before it has loaded a tool, and afterwards."""
    own = [*TOOLS, tool("ToolSearch", query="string")]
    messages = [
        user("Open a ticket."),
        calls(call("ToolSearch", "search001", query="ticket")),
        result("", "search001"),
    ]
    before = protocols.request("messages", {"messages": messages[:1], "tools": own})
    after = protocols.request(
        "messages", {"messages": [*messages, *later], "tools": [*own, catalogue("mcp__r__")[0]]}
    )
    after["tools"][-1]["defer_loading"] = True
    after["messages"][2]["content"][0]["content"] = [
        {"type": "tool_reference", "tool_name": "mcp__r__create_ticket"}
    ]
    return before, after


def test_a_schema_that_the_client_loads_goes_where_it_was_loaded(agent):
    prompts = []
    for body in loading():
        post(agent, "messages", body)
        prompts.append(agent.engine.received[0].as_chat)
    assert extends(prompts[1], prompts[0])
    assert (
        json.loads(prompts[1]["messages"][-1]["content"].partition("Arguments: ")[2])
        == SERVED[0]["inputSchema"]
    )


def test_a_loaded_tool_is_listed_for_a_model_whose_parser_drops_other_calls(agent):
    agent.engine.received.clear()
    agent.stack.client.call("/v1/messages", loading()[1] | {"model": "GLM-4.7"})
    listed = agent.prompts[0]["tools"][-1]
    assert (listed["name"], listed["defer_loading"]) == ("mcp__r__create_ticket", True)


@pytest.mark.parametrize("count", [25, 120])
def test_a_fold_keeps_what_a_search_for_tools_loaded(small, count):
    assert post(small, "messages", loading(steps(count))[1])["usage"]["agentmem"]["folded"]
    assert "How many ticket records" in json.dumps(small.prompts[0]["messages"])
    found = {"type": "tool_search_output", "call_id": "s1", "tools": [catalogue("")[0]["function"]]}
    search = [{"type": "tool_search_call", "call_id": "s1", "arguments": {"query": "ticket"}}, found]
    asks = [
        message for number in range(count) for message in (says("Ok."), user(f"Mind rule {number}. " * 9))
    ]
    body = protocols.request(
        "responses", {"messages": [user("Go."), *asks[:8], *steps(count), *asks], "tools": TOOLS}
    )
    body["input"][9:9] = search
    assert post(small, "responses", body)["usage"]["agentmem"]["folded"]
    kept = small.prompts[0]["input"]
    assert kept[kept.index(found) - 1 :][:2] == search


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"properties": {"k": {"anyOf": [{}, {"type": "null"}]}}}, "12345"),
        ({"properties": {"k": {"anyOf": [{"enum": [1, 2]}, {"type": "string"}]}}}, 1),
        ({"properties": {}, "additionalProperties": {}}, "1"),
        ({"properties": {}, "allOf": [{"properties": {"k": {"type": "string"}}}]}, "1"),
    ],
)
def test_a_valid_call_is_passed_on_as_it_is(agent, schema, value):
    odd = {"type": "function", "function": {"name": "register_odd", "parameters": schema}}
    made = agent.chat([user("Go.")], calls(call("register_odd", k=value)), tools=[*MANY, odd])
    assert (len(agent.prompts), arguments_of(made)) == (1, {"k": value})
