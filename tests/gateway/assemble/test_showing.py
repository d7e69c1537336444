"""Which results the model sees whole, which compacted, and which as a view."""

import json
import re
from pathlib import Path

import pytest

from agentmem_bench.generated import log, words
from agentmem_bench.scripted import ScriptedEngine
from agentmem_cli.replaying.prompts import texts
from agentmem_kv.tokens import ESTIMATE
from tests.conftest import Agent
from tests.samples import (
    call,
    calls,
    dialogue,
    lookup,
    orders,
    orders_json,
    prose,
    recall,
    reference,
    result,
    says,
    steps,
    tool,
    user,
)

CASES = Path(__file__).parents[2] / "cases"
NAMES = words(2000)


def code(functions, seed=0):
    return "".join(
        f"def {name}(rows):\n    return rows[{at}] + {seed}\n\n" for at, name in enumerate(NAMES[:functions])
    )


def after(tool, text, question="Mend it.", /, **arguments):
    return [user(question), calls(call(tool, **arguments)), result(text)]


def decision(agent, messages, **options):
    (found,) = agent.complete(messages, **options)["usage"]["agentmem"]["results"]
    assert found["message"] == len(messages) - 1
    return found["shown"], found["reason"]


@pytest.mark.parametrize(
    "case",
    [*map(json.loads, (CASES / "cases.jsonl").read_text().splitlines())],
    ids=lambda case: case["file"],
)
@pytest.mark.parametrize("room", ["ample", "tight"])
def test_results_that_once_lost_what_mattered(agent, small, case, room):
    # Under the small budget, the longer results become views.
    is_tight = room == "tight" and case["must_show"] != "all"
    agent, text = small if is_tight else agent, (CASES / case["file"]).read_bytes().decode()
    messages = after(case["tool"], text, case["question"], **case["arguments"])
    rounds = [calls(recall(ref=reference(text), **case["recall"]))] if "recall" in case else []
    agent.chat(messages, *rounds)
    wanted, seen = case["must_show"], agent.seen[-1]["content"]
    if wanted == "all":
        wanted, seen = [re.sub(r"(?m)^ *\d+\t", "\t", text)], re.sub(r"(?m)^\d+\t", "\t", seen)
    assert [part for part in wanted if part not in seen] == []


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (after("read_file", prose(90), path="docs/guide.md"), "it is a file that the agent opened"),
        (after("skill", prose(90), name="release"), "it is instructions"),
        (after("task", prose(90), prompt="Look around"), "it is a subagent's report"),
        (after("bash", prose(90), command="git diff"), "it is a diff"),
        (after("grep", prose(90), pattern="The"), "it is a list of search hits"),
        (after("zorp", code(300), key=7), "it is source code"),
        (
            after("zorp", "# Guide\n\n## Rules\n\n" + prose(90).replace("all day", "and must stay"), key=7),
            "it is instructions",
        ),
        (
            after("zorp", "\n".join(f"src/{name}.py:12: {name} is here" for name in NAMES[:400])),
            "it is a list of search hits",
        ),
        (after("zorp", prose(40)), "a view would save too little"),
    ],
)
def test_working_material_is_shown_as_it_is(agent, messages, reason):
    assert decision(agent, messages) == ("whole", reason)
    assert agent.seen == messages


def test_a_long_file_is_whole_while_the_window_has_room_for_work(agent):
    messages = after("read_file", code(1400), path="a.py")
    usage = agent.complete(messages)["usage"]["agentmem"]
    assert (agent.seen, usage["tokens_before"] > 25_000) == (messages, True)
    longer = after("read_file", code(2000), path="a.py")
    assert decision(agent, longer)[0] == "view"


@pytest.mark.parametrize(
    "tool", ["list_firewall_rules", "search_orders", "get_agent", "order_diff", "list_skills", "find"]
)
@pytest.mark.parametrize("text", [orders_json(), log("a", 900)], ids=["records", "log"])
def test_a_word_in_the_tool_s_name_does_not_make_data_working_material(agent, tool, text):
    assert decision(agent, after(tool, text, shop="main"))[0] == "view"


def test_a_document_is_whole_if_the_user_wants_it_gone_through(agent):
    asked = [after("fetch", prose(90), question, key=7) for question in ("Review it.", "Where is the yarn?")]
    assert [decision(agent, messages)[0] for messages in asked] == ["whole", "view"]
    assert decision(agent, lookup(orders_json(), "List the refunded orders."))[0] == "view"


def test_the_client_s_words_are_not_the_question(agent):
    issues = [
        {"id": at, "title": f"{NAMES[at]} breaks the release build", "body": prose(1, at)}
        for at in range(100)
    ]
    issues[61]["title"] = "VAT is rounded down"
    rules = (
        "<system-reminder>\n"
        + "Before a release, run the build. It breaks easily. " * 80
        + "\n</system-reminder>"
    )
    parts = [{"type": "text", "text": text} for text in (rules, "The VAT checks fail", rules)]
    agent.chat([user(parts), *lookup(json.dumps(issues))[1:]])
    assert "VAT is rounded down" in agent.seen[-1]["content"]
    agent.chat([*lookup(json.dumps(issues), "Fetch them."), says("Ready."), user(rules)])
    assert agent.seen[-1] == user(rules)


@pytest.mark.parametrize("count", [40, 120])
@pytest.mark.parametrize(
    ("tool", "answer"),
    [
        ("AskUserQuestion", "Never touch ledger_2019. " + prose(3)),
        ("request_user_input", '{"answers": {"a": "Never touch ledger_2019"}}'),
        (
            "Edit",
            "The user doesn't want to proceed with this tool use. The user said: Never touch ledger_2019",
        ),
        (
            "bash",
            f"{prose(4)}\n<system-reminder>\nThe user sent a new message while you were working:\n"
            "Never touch ledger_2019\n</system-reminder>",
        ),
    ],
    ids=["asked", "requested", "refused", "typed meanwhile"],
)
def test_the_user_s_answer_outlasts_folds(small, tool, answer, count):
    messages = [
        user("Clean up."),
        calls(call(tool, "ask000001", questions=["Which?"])),
        result(answer, "ask000001"),
    ]
    for length in (count, 2 * count):
        assert small.complete([*messages, *steps(length)])["usage"]["agentmem"]["folded"]
        assert result(answer, "ask000001") in small.seen


def test_savings_count_a_head_that_grew_and_every_round(agent):
    tools = [tool(name, path="string", depth="integer") for name in NAMES[:150]]
    for replies in ([], [calls(recall(grep="ORD-1001"))]):
        body = agent.body([user("Hello")] if not replies else lookup(orders_json()), tools=tools)
        usage = agent.complete(body["messages"], *replies, tools=tools)["usage"]["agentmem"]
        before, *sent = (sum(map(ESTIMATE.count, texts(prompt))) for prompt in (body, *agent.prompts))
        assert (usage["tokens_saved"], len(sent)) == (before - sum(sent), 1 + len(replies))
        (logged, *_) = agent.stack.client.call("/ui/api/overview")["requests"]
        assert logged["tokens_before"] - logged["tokens_after"] == usage["tokens_saved"]


def test_above_the_ceiling_a_file_becomes_an_outline_under_its_own_numbers(start):
    agent = start(whole_tokens=8000)
    messages = after("bash", text := code(900), f"Mend {NAMES[500]}", command="sed -n '1001,3700p' a.py")
    assert decision(agent, messages) == (
        "view",
        "it is a file that the agent opened, but takes over 8,000 tokens",
    )
    assert f"{NAMES[0]} 1001, {NAMES[1]} 1004" in agent.seen[-1]["content"]
    assert f"\n2501\tdef {NAMES[500]}(rows):" in agent.seen[-1]["content"]
    agent.stack.restart()
    agent.chat(messages, calls(recall(ref=reference(text), lines="1001-1600, 3001-3003")))
    *_, last_of_first, gap, first_of_second, _, _ = lines = agent.seen[-1]["content"].split("\n")
    assert (len(lines), last_of_first, gap) == (605, "1600\t", "[⋯]")
    assert first_of_second == "3001\t"


def test_the_ceiling_is_lower_under_a_tight_budget(small):
    assert decision(small, after("read_file", code(300), path="a.py"))[0] == "view"


def test_a_policy_overrides_the_decision(start):
    agent = start(tool_policies={"read_file": {"threshold_tokens": 500}, "list_orders": {"offload": False}})
    assert decision(agent, after("read_file", code(300), path="a.py")) == ("view", "tool_policies says so")
    assert decision(agent, lookup(orders_json())) == ("whole", "tool_policies says so")


def leaves(value):
    if isinstance(value, dict | list):
        return [
            leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)
        ]
    return [json.dumps(value)]


VARIANTS = {
    order["id"]: {
        "id": order["id"],
        "options": {"city": order["city"], "shop": "main"},
        "total": order["total"],
    }
    | ({"note": None} if at % 9 == 0 else {})
    for at, order in enumerate(orders(80))
}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: text,
        lambda text: json.dumps({"content": [{"type": "text", "text": text}], "isError": False}),
        lambda text: f"meta=None content=[TextContent(type='text', text={text!r})] isError=False",
        lambda text: f"Fetched it:\n{text}\nMore remain.",
    ],
)
def test_records_are_compacted_without_loss(agent, wrap):
    text = wrap(json.dumps({"name": "Kettle", "variants": VARIANTS}, indent=2))
    assert decision(agent, lookup(text))[0] == "compact"
    seen = agent.seen[-1]["content"]
    assert seen.startswith(f"[All of {reference(text)}")
    assert ("\\" in seen, seen.count("total"), seen.count('"main"')) == (False, 1, 1)
    assert ("More remain." in seen, "Kettle" in seen) == ("More remain." in text, True)
    rows = [line.rstrip(",") for line in seen.split("\n") if line.startswith('"ORD-')]
    assert rows == [",".join(leaf for leaf in leaves(item) if leaf != '"main"') for item in VARIANTS.values()]


def test_repeated_lines_are_counted(agent):
    agent.chat(lookup("starting\n" + "waiting for the lock\n" * 5000 + "gave up\n"))
    assert agent.seen[-1]["content"].split("\n")[1:] == [
        "starting",
        "waiting for the lock",
        "[the line above stands 5000 times in a row]",
        "gave up",
    ]


@pytest.mark.parametrize("count", [14, 45, 150])
def test_of_fifty_results_the_one_that_matches_keeps_its_room(start, count):
    texts = [
        json.dumps([order | {"id": f"ORD-{shop}-{at}"} for at, order in enumerate(orders(count, shop))])
        for shop in range(50)
    ]
    made = [call("list_orders", f"call{shop:05}", shop=f"shop {shop}") for shop in range(50)]
    results = [result(text, one["id"]) for text, one in zip(texts, made, strict=True)]
    with ScriptedEngine(max_model_len=32_000) as engine:
        agent = Agent(start(upstream=engine.url).stack, engine)
        for shop in (0, 31, 49):
            usage = agent.complete([user(f"Track order ORD-{shop}-13."), calls(*made), *results])["usage"]
            assert usage["agentmem"]["tokens_after"] < 24_000
            assert orders(count, shop)[13]["tracking"] in agent.seen[2 + shop]["content"]


def test_a_later_question_gets_as_much_evidence_as_an_earlier_one(agent):
    facts = {
        day: f"Ada: I planted {NAMES[day]} in the allotment. {prose(1, day)[:150]}" for day in range(2, 60, 4)
    }
    text, question = dialogue(facts, days=60), "What did Ada plant in the allotment?"
    agent.chat([*lookup(text, "Fetch our chats."), says("Ready."), user(question)])
    seen = json.dumps(agent.seen)
    assert [day for day in facts if NAMES[day] not in seen] == []


def test_a_reference_from_before_a_compaction_is_told_what_to_do(agent):
    agent.chat(lookup(text := orders_json(seed=77)))
    agent.chat(
        [user(f"Summary: the orders are in {reference(text)}.")], calls(recall(ref=reference(text), grep="x"))
    )
    assert re.search(
        "can no longer be read here.*call the tool that gave that result again", agent.seen[-1]["content"]
    )
