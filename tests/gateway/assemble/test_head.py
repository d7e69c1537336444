"""The canonicalizer, seen from the engine."""

import json

from tests.samples import TOOLS, tool, user


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return value


def sent(agent, system="Be brief.", tools=TOOLS, **options):
    agent.chat([{"role": "system", "content": system}, user("Hello")], tools=tools, **options)
    return agent.prompts[0]


def test_tool_order_and_key_order_do_not_change_the_bytes(agent):
    shuffled = [reversed_keys(each) for each in reversed(TOOLS)]
    assert json.dumps(shuffled) != json.dumps(TOOLS)
    assert json.dumps(sent(agent, tools=shuffled)) == json.dumps(sent(agent))


def test_spellings_of_a_system_prompt_become_one(agent):
    spellings = [
        "Caf\u00e9 rules\nBe brief.",
        "Cafe\u0301 rules  \r\nBe brief.\t\r\n",
        "Caf\u00e9 rules\rBe brief.",
    ]
    spellings.append([{"type": "text", "text": "Caf\u00e9 rules"}, {"type": "text", "text": "Be brief."}])
    assert {sent(agent, each)["messages"][0]["content"] for each in spellings} == {
        "Caf\u00e9 rules\nBe brief."
    }


def test_properties_follow_required_and_then_their_names(agent):
    definition = tool("plan", type="string", answer="string", zone="string", reason="string")
    definition["function"]["parameters"]["required"] = ["reason", "answer"]
    parameters = sent(agent, tools=[definition])["tools"][1]["function"]["parameters"]
    assert list(parameters["properties"]) == ["reason", "answer", "type", "zone"]


def test_other_text_and_the_response_format_are_left_alone(agent):
    text = "Cafe\u0301  \r\n"
    schema = {
        "type": "json_schema",
        "json_schema": {"name": "s", "schema": {"properties": {"z": {}, "a": {}}}},
    }
    agent.chat([user(text)], response_format=schema)
    assert agent.seen == [user(text)]
    assert json.dumps(agent.prompts[0]["response_format"]) == json.dumps(schema)


def test_recall_is_offered_from_the_first_request_but_only_beside_other_tools(agent):
    def names(**options):
        return [each["function"]["name"] for each in sent(agent, **options).get("tools", [])]

    assert names() == names(tool_choice="none") == ["agentmem_recall", "list_orders", "save"]
    assert names(n=2) == ["list_orders", "save"]
    assert names(tools=None) == []
    assert names(tools=[tool("agentmem_recall")]) == ["agentmem_recall", "agentmem_recall_2"]
