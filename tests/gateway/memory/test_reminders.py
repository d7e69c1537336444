"""A memory with a trigger holds a matching call once."""

import json

import pytest

from agentmem_cli.replaying.prompts import extends
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import TOOLS, call, calls, result, says, user

WARNING = "The last migration on orders locked production"
TRIGGER = {"tool": "Save", "pattern": r"(?i)^alter table orders\s"}
RISKY = calls(call("save", text="ALTER TABLE orders\nADD note text"))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", DIALECTS)
def test_the_model_reads_the_memory_unseen_and_decides_again(ada, path, stream):
    ada.save(WARNING, trigger=TRIGGER)
    engine, headers = ada.agent.engine, ada.headers | {"x-agentmem-scope": ada.scope}
    engine.received.clear()
    engine.replies.extend([RISKY, calls(call("save", text="A safer way"))])
    body = DIALECTS[path].request({"model": "scripted", "messages": [user("Migrate")], "tools": TOOLS}) | {
        "stream": stream
    }
    got = ada.agent.stack.client.request("POST", path, body, headers).content.decode()
    assert ("A safer way" in got, "ALTER" in got, WARNING in got) == (True, False, False)
    assert [WARNING in json.dumps(prompt) for prompt in ada.agent.prompts] == [False, True]


def test_a_call_is_held_once_and_prompts_stay_append_only(ada):
    ada.save(WARNING, trigger=TRIGGER)
    history = [user("Migrate")]
    history += [ada.chat(history, RISKY, RISKY), result("Done")]
    assert (history[1]["tool_calls"], len(ada.agent.prompts)) == (RISKY["tool_calls"], 2)
    last = ada.agent.prompts[-1]
    assert ada.chat(history, RISKY)["tool_calls"] == RISKY["tool_calls"]
    (prompt,) = ada.agent.prompts
    assert extends(prompt, last)


def test_only_a_matching_call_of_one_who_may_see_the_memory_is_held(ada, bob):
    def rounds(member, reply, **options):
        headers = member.headers | {"x-agentmem-scope": member.scope}
        member.agent.complete([user(f"Go {options}")], reply, says("No."), headers=headers, **options)
        return len(member.agent.prompts)

    saved = ada.save(WARNING, trigger=TRIGGER, visibility="private")
    assert [rounds(member, RISKY) for member in (ada, bob, ada.beside(scope="other"))] == [2, 1, 1]
    assert rounds(ada, calls(call("save", text="ALTER TABLE users ADD x"))) == 1
    assert rounds(ada, calls(call("list_orders", shop="ALTER TABLE orders "))) == 1
    assert rounds(ada, RISKY, max_tokens=20) == 1
    assert "trigger" not in ada.call("PATCH", f"/{saved['id']}", {"trigger": None})
    assert rounds(ada, RISKY) == 1


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"trigger": {}}, "trigger"),
        ({"trigger": {"pattern": "(?<=a)b"}}, "trigger.pattern"),
        ({"trigger": {"tools": "x"}}, "trigger.tools"),
        ({"importance": 2}, "importance"),
        ({"expires_at": "soon"}, "expires_at"),
        ({"subject": "a", "value": "b"}, "relation"),
        ({"subject": "db", "relation": "has", "value": "password=hunter2hunter2"}, "value"),
        ({"kind": "profile"}, "kind"),
    ],
)
def test_a_wrong_field_is_named(ada, fields, param):
    response = ada.request("POST", "", {"scope": ada.scope, "text": "x"} | fields)
    assert (response.status, response.json()["error"]["param"]) == (400, param)


def test_a_scope_has_room_for_200_reminders(ada):
    many = [{"scope": ada.scope, "text": str(number), "trigger": {"tool": "x"}} for number in range(201)]
    assert "at most 200" in ada.request("POST", "/import", {"memories": many}).json()["error"]["message"]
    assert ada.listed() == []
