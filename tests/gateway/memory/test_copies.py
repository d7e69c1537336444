"""What memories, private spans and secrets told a conversation must not come back as its episodes."""

import asyncio
import json

import pytest

from tests.gateway.memory.test_conversations import QUESTION
from tests.gateway.memory.test_mcp import over_http, use
from tests.samples import call, calls, prose, result, says, user

FACT = "We deploy to the region Narvik."
REPEATED = "We deploy to the region Narvik, with password: hunter22."


@pytest.mark.parametrize("change", ["deleted", "superseded", "trimmed", "cut short"])
def test_a_conversation_that_goes_on_without_a_memory_does_not_bring_it_back(ada, bob, change):
    fact = ada.save(FACT, key="region", visibility="private")
    messages = [user("Hello there"), says("Hi"), user(QUESTION)]
    messages += [
        ada.chat(messages, says(f"{REPEATED} It is cold and"), inject="true"),
        user("Put it in a sentence"),
    ]
    if change == "deleted":
        ada.call("DELETE", f"/{fact['id']}")
    elif change == "superseded":
        ada.save("We deploy to the region Cusco.", key="region", visibility="private")
    elif change == "trimmed":
        del messages[:2]
    else:
        messages[3] = says(REPEATED)
    messages += [
        ada.chat(messages, says("This service runs out of Narvik, in the far north.")),
        user("Again"),
    ]
    assert "agentmem_recall" not in json.dumps(ada.agent.seen)
    ada.chat(messages[-2:], says("Narvik. Anything else?"), visibility="shared")
    assert "Narvik" not in json.dumps(ada.listed(kind="episode"))
    assert bob.listed()[0] == "assistant: Anything else?"
    assert "withheld" not in json.dumps(ada.trail())


def test_a_sentence_that_says_much_more_loses_only_the_memory_s_names(ada):
    ada.save("The billing database runs on Postgres 15")
    ada.ask(
        "Upgrade the billing database",
        "I upgraded it to Postgres 17 and moved it to the host db-7, port 6543.",
    )
    assert (
        ada.listed()[0]
        == "assistant: I upgraded it to [withheld] 17 and moved it to the host db-7, port 6543."
    )


def test_a_call_that_uses_a_private_memory_makes_a_private_episode(ada, bob):
    ada.save(FACT, visibility="private")
    messages = [user(QUESTION)]
    messages += [
        ada.chat(messages, calls(call("ping", host="Narvik")), inject="true"),
        result("Narvik is up"),
    ]
    for head in ([], [{"role": "system", "content": "Another head"}]):
        ada.chat([*head, *messages], says("All is well."))
    assert "tool ping(): Narvik is up" in ada.listed()
    assert "Narvik" not in json.dumps(bob.listed())


def test_a_long_search_result_from_mcp_counts_as_memories(ada, bob):
    async def search():
        async with over_http(ada) as client:
            return await use(client, "search", query=QUESTION)

    for at in range(10):
        ada.save(f"{prose(3, at)} Region note {at}")
    ada.save(FACT, visibility="private")
    found = asyncio.run(search())
    ada.chat([user(QUESTION), calls(call("search", query=QUESTION)), result(found)], says(FACT))
    assert ada.agent.seen[-1]["content"] != found
    assert "Narvik" not in json.dumps(bob.listed())


def test_a_reply_does_not_repeat_a_private_span_or_a_secret(ada):
    asked = user(
        "Draft my note. <private>My salary is 187000 and I have diabetes</private> password: Xk29fjq1"
    )
    ada.chat([asked], says("Your salary is 187000 and you have diabetes. I will log in with Xk29fjq1 now."))
    assert ada.listed()[0] == "assistant: I will log in with [redacted] now."


def test_a_private_turn_stays_private_when_it_is_sent_again_as_shared(ada, bob):
    messages = [user("I am being treated for asthma")]
    messages += [ada.chat(messages, says("Get well soon."), visibility="private"), user("Now the deploy")]
    ada.chat(
        [{"role": "system", "content": "Another head"}, *messages], says("Deployed."), visibility="shared"
    )
    assert bob.listed() == ["assistant: Deployed.", "user: Now the deploy"]
