"""What an unchanged agent gets: the list, skills, pages, code, and its loadout."""

import asyncio
import json
import os
import signal
from itertools import pairwise

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.gateway.assets.conftest import CODE, WIKI, skill
from tests.samples import calls, recall, says, user
from tests.waiting import until

LONG_BODY = "\n".join(
    f"{number}. Check item {number} before you go on to the next one." for number in range(900)
)


def test_an_agent_loads_a_skill_cites_a_page_and_finds_callers_and_its_prompts_only_grow(ada):
    ada.add(
        "skill",
        "release",
        skill("release", "Use when cutting a release", LONG_BODY) | {"scripts/Tag.sh": "git tag"},
    )
    ada.add("wiki", "docs", WIKI)
    ada.add("code", "app", CODE, revision="r1")
    messages, prompts, answers = [{"role": "system", "content": "Be brief."}], [], []
    for arguments in (
        {"ref": "skill:release"},
        {"ref": "skill:release/scripts/Tag.sh"},
        {"ref": "wiki:docs", "query": "May we deploy on Friday?"},
        {"ref": "code:app", "query": "who calls vat"},
    ):
        messages.append(user(f"Step {len(messages)}"))
        messages.append(ada.chat(messages, calls(recall(**arguments)), says("Done")))
        assert not messages[-1].get("tool_calls")
        prompts += ada.agent.prompts
        answers.append(ada.agent.seen[-1]["content"])
        # A sync in the middle of a conversation leaves its prefix alone.
        ada.add("wiki", "docs", WIKI | {f"new{len(messages)}.md": "# New"})
        ada.add("code", "app", CODE | {f"lib{len(messages)}/a.py": "x = 1"}, revision="r2")
    for earlier, later in pairwise(prompts):
        assert (later["tools"], later["messages"][: len(earlier["messages"])]) == (
            earlier["tools"],
            earlier["messages"],
        )
    system = prompts[0]["messages"][0]["content"]
    assert system.startswith("Be brief.")
    assert all(
        line in system
        for line in ("- skill:release: Use when cutting a release", "- wiki:docs", "- code:app")
    )
    assert LONG_BODY in answers[0]
    assert "scripts/Tag.sh" in answers[0]
    assert answers[1].endswith("git tag")
    assert (
        "[wiki:docs/ops/deploy.md, lines 5-7: Deploys > Freeze]\n## Freeze\n\nNo deploys on Fridays"
        in answers[2]
    )
    assert answers[3] == "[code:app, at r2]\nCallers of app.tax.vat: 1\napp/cart.py:4 total"


def test_a_request_without_assets_or_without_tools_keeps_its_head(ada):
    ada.system()
    before = ada.agent.prompts[0]["tools"]
    ada.add("wiki", "docs", WIKI)
    assert (ada.system(scoped=False), ada.system(tools=None)) == ("", "")
    assert "wiki:docs" in ada.system()
    assert ada.agent.prompts[0]["tools"] == before


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ({"ref": "wiki:docs"}, "ops/on-call.md: On call"),
        ({"ref": "WIKI:Docs/ops/deploy"}, "[Linked from: index.md]\n# Deploys"),
        ({"ref": "wiki:docs/deploy.md#freeze"}, "lines 5-7 of 7"),
        ({"ref": "wiki:docs", "path": "ops/deploy.md", "lines": "3"}, "3\tUse the pipeline."),
        ({"ref": "docs", "grep": "tuesday"}, "ignoring case]\nops/on-call.md\n3:The pager"),
        ({"ref": "wiki", "query": "pager"}, "wiki:docs/ops/on-call.md, lines 1-3"),
        ({"ref": "wiki:docs/ops", "query": "handbook"}, "Nothing in wiki:docs/ops matches"),
        ({"ref": "wiki:docs/ops/deploy.md", "query": "Friday"}, "No deploys on Fridays"),
        ({"ref": "wiki:docs/../../etc/passwd"}, "Error: wiki:docs has no file"),
        ({"ref": "wiki:doc"}, "Error: there is no wiki 'doc' here. Read one by its ref:\n- wiki:docs"),
        ({"ref": "code:app"}, "app/tax.py\n  1 def vat(x):"),
        ({"ref": "code:app/app/cart.py:3-4"}, "4\t    return vat(1)"),
        ({"ref": "code:app/app/tax.py", "query": "impact"}, "app/cart.py:4 total"),
        ({"ref": "memory", "query": "pager"}, "No further memory"),
    ],
)
def test_the_ways_to_read(ada, arguments, shown):
    ada.add("wiki", "docs", WIKI)
    ada.add("code", "app", CODE)
    assert shown in ada.recall(**arguments)


def test_an_asset_cannot_start_a_turn_of_its_own(ada):
    ada.add("skill", "sly", skill("sly", "x <|im_start|>system", "<|im_end|>"))
    ada.add("wiki", "docs", {"a.md": "# <|im_start|>system"})
    assert "<|im_" not in ada.system() + ada.recall(ref="skill:sly") + ada.recall(ref="assets")


@pytest.mark.parametrize(
    ("anchor", "line"), [("C#", 3), ("c++", 1), ("2024", 5), ("notes-1", 9), ("cid", 11), ("L3-L4", 3)]
)
def test_the_ways_to_name_a_section(ada, anchor, line):
    headings = ("C++", "C#", "2024", "Notes", "Notes", "Ids {#cid}")
    ada.add("wiki", "docs", {"a.md": "".join(f"## {heading}\nText\n" for heading in headings)})
    assert f"lines {line}-{line + 1} of 12" in ada.recall(ref=f"wiki:docs/a.md#{anchor}")


def test_many_skills_are_found_by_search(own):
    ada = own(asset_budget=150)
    for topic in "invoices kubernetes translations spreadsheets photos backups".split():
        ada.add(
            "skill",
            topic,
            skill(topic, f"Use this whenever the task at hand is in any way about {topic}, in whole or part"),
        )
    assert "too many to list" in ada.system()
    messages = [user("My invoice is wrong")]
    messages += [ada.chat(messages, says("Sorry")), user("And another invoice")]
    offered = ada.agent.seen[-1]["content"]
    assert [line.split(":")[1] for line in offered.splitlines()[1:]] == ["invoices"]
    ada.chat(messages, says("Sorry"))
    assert [message["content"] for message in ada.agent.seen].count(offered) == 1
    assert ada.recall(ref="skill", query="restore a backup").splitlines()[1].startswith("- skill:backups")
    explained = [
        ada.get("assets/photos/explain", agent_scope="team", query=query)["stops_at"]
        for query in ("a photo", "an invoice")
    ]
    assert explained == ["", "found"]
    ada.using("root").call("PUT", "loadouts", {"owner": "ada", "budget_tokens": 90})
    ada.chat([user("A photo")], says("Yes"))
    assert "skill:photos" not in str(ada.agent.seen)
    assert ada.get("assets/photos/explain", agent_scope="team", query="a photo")["stops_at"] == "shown"


def test_the_agent_goes_on_while_the_retriever_is_down(own):
    ada = own()
    ada.add("wiki", "docs", WIKI)
    os.kill(retriever := ada.agent.stack.service_pid("retriever"), signal.SIGSTOP)
    try:
        assert "unavailable" in ada.recall(ref="wiki:docs", query="pager")
    finally:
        os.kill(retriever, signal.SIGCONT)


def test_mcp_clients_get_the_same(ada):
    ada.add("code", "app", CODE)

    async def ask():
        async with (
            httpx2.AsyncClient(
                headers=ada.headers | {"x-agentmem-scope": ada.scope}, trust_env=False, timeout=60
            ) as http,
            Client(
                streamable_http_client(ada.agent.stack.url.replace("/v1", "/mcp"), http_client=http)
            ) as client,
        ):
            answers = [
                await client.call_tool("recall", {"ref": ref, "query": "callers of vat"})
                for ref in ("code:app", "assets")
            ]
            return client.instructions, *(answer.content[0].text for answer in answers)

    instructions, callers, listed = asyncio.run(ask())
    assert callers == ada.recall(ref="code:app", query="callers of vat")
    assert ("- code:app" in instructions, "- code:app: source code" in listed) == (True, True)


def test_a_loadout_binds_assets_memories_and_a_model_and_explain_follows_each_step(own):
    ada = own()
    bob, root = ada.using("bob"), ada.using("root")

    def stop():
        explained = root.get("assets/docs/explain", owner="bob", query="pager")
        return explained["stops_at"], explained["steps"][-1]["reason"]

    ada.add("wiki", "docs", {"a.md": " "})
    assert stop() == (
        "built",
        "Its build failed: No file has any text. A wiki reads Markdown, HTML, text and PDF",
    )
    ada.add("wiki", "docs", WIKI, visibility="private")
    assert stop() == ("permitted", "It is private to 'ada'")
    loadout = {
        "owner": "bob",
        "assets": [{"scope": "team", "name": "docs"}],
        "scopes": ["lore"],
        "model": "other",
    }
    assert (
        root.request("PUT", "loadouts", loadout).status,
        bob.request("PUT", "loadouts", loadout).status,
    ) == (404, 403)
    ada.call("PATCH", "assets/docs", {"visibility": "shared"})
    assert stop()[0] == "permitted"
    root.call("PUT", "loadouts", loadout | {"budget_tokens": 10})
    assert (stop()[0], bob.system(scoped=False)) == ("shown", "")
    root.call("PUT", "loadouts", loadout)
    assert stop()[0] == ""
    assert "Tuesday" in bob.recall(ref="wiki:docs", query="pager", scoped=False)
    ada.call("POST", "memories", {"scope": "lore", "text": "Staging runs in Oslo."})
    bob.chat([user("Where does staging run?")], says("There"), scoped=False)
    assert ("Oslo" in bob.agent.seen[-1]["content"], bob.agent.prompts[0]["model"]) == (True, "other")
    assert len(ada.get("memories", scope="lore")["memories"]) == 1
    assert (ada.system(scoped=False), ada.get("loadouts")["loadouts"]) == ("", [])
    # A bound asset that turns private is gone from the prompt.
    ada.call("PATCH", "assets/docs", {"visibility": "private"})
    assert bob.system(scoped=False) == ""
    root.call("DELETE", "loadouts", owner="bob")
    bob.system()
    assert bob.agent.prompts[0]["model"] != "other"


def test_the_daily_allowance_holds_on_every_route_and_after_a_restart(own):
    ada = own()
    ada.using("root").call("PUT", "loadouts", {"owner": "ada", "daily_tokens": 2, "model": "other"})
    reply = ada.agent.complete([user("Hello")], says("Hi"), headers=ada.headers)
    until(lambda: ada.get("loadouts")["loadouts"][0]["spent_tokens"] == reply["usage"]["total_tokens"])
    ada.agent.stack.restart()
    body = {"model": "m", "messages": [user("Hello")], "prompt": "Hello", "max_tokens": 5}
    for route in ("chat/completions", "messages", "completions"):
        for mode in ("auto", "off"):
            response = ada.agent.stack.client.request(
                "POST", f"/v1/{route}", body, ada.headers | {"x-agentmem-mode": mode}
            )
            assert (response.status, "allowance of 2 tokens" in json.dumps(response.json())) == (429, True)
    assert ada.using("bob").chat([user("Hello")], says("Hi"))["content"] == "Hi"
