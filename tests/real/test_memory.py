"""Memories with the official MCP client on real vLLM, and with the real embedding model."""

import asyncio
import json

import pytest

from agentmem_bench.stack import Stack
from tests.conftest import Agent
from tests.gateway.memory.conftest import KEYS, Member
from tests.gateway.memory.test_mcp import over_http, over_stdio, use
from tests.real.engines import MODEL
from tests.samples import TOOLS, prose, user
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]

QUESTION = "Which region do we deploy to?"


def test_a_fact_reaches_vllm_s_prompt_only_where_and_while_it_may(vllm):
    url, engine = vllm

    def prompt(member, text=QUESTION, **headers):
        """As vLLM itself reports its tokens."""
        own = {
            f"x-agentmem-{name}": value
            for name, value in ({"scope": member.scope, "inject": "true"} | headers).items()
        }
        body = {
            "model": MODEL,
            "messages": [user(text)],
            "max_tokens": 1,
            "temperature": 0,
            "return_token_ids": True,
        }
        reply = stack.client.request("POST", "/v1/chat/completions", body, member.headers | own).json()
        return engine.call("/detokenize", {"tokens": reply["prompt_token_ids"]})["prompt"]

    async def session():
        prompt(ada, "Our mascot is a puffin.", visibility="shared")
        prompt(ada, "My own mascot is a crow.", visibility="private")
        seen = prompt(bob, "What is the mascot?")
        assert ("puffin" in seen, "crow" in seen) == (True, False)
        assert "crow" in prompt(ada, "What is the mascot?")
        async with over_http(ada) as first, over_stdio(bob) as second:
            old = json.loads(await use(first, "save", text="We deploy to the region Oslo", key="region"))[
                "saved"
            ]
            assert "Oslo" in prompt(bob)
            for other in (ada.beside("eve"), ada.beside(scope="other")):
                assert "Oslo" not in prompt(other)
                assert "puffin" not in prompt(other, "What is the mascot?")
            new = json.loads(await use(second, "save", text="We deploy to the region Lima", key="region"))[
                "saved"
            ]
            assert [each in prompt(bob) for each in ("Oslo", "Lima")] == [False, True]
            assert "Only its owner" in await use(first, "forget", id=new["id"])
            await use(second, "forget", id=new["id"])
            assert [each in prompt(bob) for each in ("Oslo", "Lima")] == [True, False]
        assert ada.trail(id=old["id"]) == [("created", "ada"), ("superseded", "bob")]
        assert ada.trail(id=new["id"]) == [("created", "bob"), ("deleted", "bob")]

    with Stack(url, profile="fast", api_keys=KEYS) as stack:
        ada = Member(Agent(stack, None), "ada", "team")
        bob = ada.beside("bob")
        asyncio.run(session())


def test_vectors_follow_a_write_and_find_by_meaning(start):
    ada = Member(start(api_keys=KEYS, profile="auto", rerank_model="none"), "ada", "team")
    ada.agent.stack.wait_for_models()
    dog = ada.save("Our beagle chewed through the sofa")
    ada.save("The invoice is due on Friday")
    ada.beside("bob").save("Our terrier ruined the couch", visibility="private")
    query = "dog destroying furniture"
    assert ada.found(query, streams=["lexical"]) == []
    until(lambda: ada.found(query) == [dog["text"]])
    ada.call("PATCH", f"/{dog['id']}", {"text": "The printer is out of toner"})
    assert ada.found(query) == []
    until(lambda: ada.found("ink cartridge empty") == ["The printer is out of toner"])


def test_vllm_takes_a_lesson_as_one_more_turn_of_the_cached_prompt(vllm):
    """Its model has random weights, so what it answers under the schema is rubbish."""
    with Stack(vllm[0], profile="fast", consolidation_model=MODEL, consolidation_idle_s=1000) as stack:
        body = {
            "model": MODEL,
            "messages": [user(f"I live in Oslo. {prose(4, 31)}")],
            "tools": TOOLS,
            "max_tokens": 2,
        }
        chat = stack.client.request("POST", "/v1/chat/completions", body, {"x-agentmem-scope": "s"}).json()
        report = stack.client.call("/v1/memories/consolidate", {"scope": "s"})
    assert (report["cost"]["calls"], report["memories"]) == (1, [])
    assert report["cost"]["cached_tokens"] > chat["usage"]["prompt_tokens"] - 32 > 300
