import pytest

from agentmem_bench import generated
from agentmem_bench.scripted import MODEL
from agentmem_cli.replaying import protocols


@pytest.mark.parametrize(("protocol", "member"), [("messages", "messages"), ("responses", "input")])
@pytest.mark.parametrize("lines", [1, 900])
def test_chat_s_tool_role_in_another_protocol_reaches_the_engine_as_it_came(
    stack, engine, protocol, member, lines
):
    tool = {"type": "function", "function": {"name": "logs", "parameters": {"type": "object"}}}
    asked = {"model": MODEL, "tools": [tool], "messages": [{"role": "user", "content": "Why?"}]}
    body = protocols.request(protocol, asked)
    body[member].append(foreign := {"role": "tool", "content": generated.log(1, lines)})
    assert stack.client.request("POST", protocols.PATHS[protocol], body).status == 200
    assert engine.received[-1].body[member][-1] == foreign
