"""Folds, as the engine sees them."""

import json
import random
import re
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest
import zstandard

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_cli.replaying.prompts import extends, texts
from agentmem_kv.tokens import ESTIMATE
from tests.conftest import CONTEXT_TOKENS, Agent
from tests.conftest import SMALL_BUDGET as BUDGET
from tests.samples import (
    call,
    calls,
    lookup,
    orders,
    orders_json,
    prose,
    recall,
    reference,
    result,
    says,
    step,
    steps,
    user,
)

TASK = user("Tidy up the shop's records.")
SYSTEM = {"role": "system", "content": "You keep a shop."}


def size(body):
    return sum(map(ESTIMATE.count, texts(body)))


def run(agent, messages):
    """Sends the history turn by turn, and returns the prompts."""
    prompts = []
    for at in (at for at, each in enumerate([*messages, says()]) if each["role"] == "assistant"):
        agent.chat(messages[:at], *messages[at : at + 1])
        prompts.append(agent.prompts[0])
    return prompts


def breaks(prompts):
    return [later for earlier, later in pairwise(prompts) if not extends(later, earlier)]


def assert_well_formed(messages):
    for at, each in enumerate(messages):
        ids = [one["id"] for one in each.get("tool_calls") or ()]
        assert [one.get("tool_call_id") for one in messages[at + 1 : at + 1 + len(ids)]] == ids
    assert sum(each["role"] == "tool" for each in messages) == sum(
        len(each.get("tool_calls") or ()) for each in messages
    )
    assert not any(b["role"] == "user" and a["role"] in ("user", "tool") for a, b in pairwise(messages))


def stored(agent, messages):
    """All that can be reached through the references in these messages."""
    found, pending = {}, re.findall(r"mem://(\w{12})", json.dumps(messages))
    while pending:
        if (digits := pending.pop()) not in found:
            response = agent.stack.client.request("GET", f"/v1/refs/{digits}")
            assert response.status == 200
            found[digits] = response.content.decode()
            pending += re.findall(r"mem://(\w{12})", found[digits])
    return "\n".join(found.values())


def test_a_long_run_folds_seldom_to_about_half_and_is_append_only_between(small):
    messages = [SYSTEM, TASK, *steps(90)]
    prompts = run(small, messages)
    folds = breaks(prompts)
    assert max(map(size, prompts)) <= BUDGET
    assert 4 <= len(folds) <= 9
    assert all(0.25 * BUDGET < size(each) < 0.55 * BUDGET for each in folds)
    # Results go first, then whole steps.
    assert "tokens folded into mem://" in folds[0]["messages"][3]["content"]
    assert folds[0]["messages"][2] == messages[2]
    assert folds[-1]["messages"][2]["tool_calls"][0]["function"]["name"] == "agentmem_recall"
    assert re.search(r"^\d+\. list_orders shop-\d+ → The", folds[-1]["messages"][3]["content"], re.MULTILINE)
    for each in prompts:
        assert each["messages"][:2] == [SYSTEM, TASK]
        assert_well_formed(each["messages"])
    assert all(each["messages"][-2:] == messages[2 * at : 2 * at + 2] for at, each in enumerate(prompts))
    small.stack.restart()
    small.chat(messages)
    assert small.prompts == prompts[-1:]


@pytest.mark.parametrize("seed", range(8))
def test_any_history_keeps_its_shape_and_loses_nothing(small, seed):
    rng, messages = random.Random(seed), [TASK]
    for number in range(45):
        made = [
            call("save", f"c{number}-{at}", text=prose(rng.choice([0, 0, 4]), f"{seed} {number} {at}"))
            for at in range(rng.choice([0, 1, 1, 1, 3]))
        ]
        messages.append(says(f"Remark {number}. {prose(rng.choice([0, 0, 2]), number)}", *made))
        messages += [
            result(f"{each['id']} {prose(rng.choice([0, 2, 6, 40]), each['id'])}", each["id"])
            for each in made
        ]
        messages += [] if made else [user(f"Instruction {number}.")]
    for prompt in run(small, messages) if seed % 2 else [small.chat(messages) and small.prompts[0]]:
        assert size(prompt) <= BUDGET
        assert_well_formed(prompt["messages"])
    assert [each for each in small.seen if each["role"] == "user"] == [
        each for each in messages if each["role"] == "user"
    ]
    reachable = "\n".join([*texts({"messages": small.seen}), stored(small, small.seen)])
    for each in messages:
        for text in [
            each["content"],
            *(json.loads(one["function"]["arguments"])["text"] for one in each.get("tool_calls", ())),
        ]:
            assert text in reachable or json.dumps(text) in reachable


def test_a_shortened_argument_that_the_model_copies_is_whole_again(small):
    arguments = {"text": prose(8) + '"\\\ud83c', "rows": [*orders(9), {"n": 9007199254740993}], "total": 1.5}
    messages = [TASK, calls(call("save", **arguments)), result("Saved"), *steps(20)]
    copied = small.chat(messages, lambda request: calls(request["messages"][1]["tool_calls"][0]))
    shown = json.loads(small.seen[1]["tool_calls"][0]["function"]["arguments"])
    assert (shown["text"], shown["rows"][:6], shown["total"]) == (reference(arguments["text"]), "mem://", 1.5)
    assert json.loads(copied["tool_calls"][0]["function"]["arguments"]) == arguments


def test_a_search_of_one_segment_reaches_all_that_was_folded(small):
    messages = [TASK, *step(0, 60, "\n\nThe cellar key hangs behind the barometer.")]
    for number in range(1, 13):
        messages += step(number, 400)
        small.chat(messages)
    messages += [each for number in range(13, 400) for each in step(number, 8)]
    for end in (*range(100, len(messages), 200), len(messages)):
        small.chat(messages[: end | 1])
    outline = small.seen[2]["content"]
    assert len(set(re.findall(r"mem://\w+", outline))) > 1
    assert "barometer" not in json.dumps(small.seen)
    for selector in ({"query": "Where is the cellar key?"}, {"grep": "cellar"}):
        small.chat(
            messages, calls(recall(ref=re.search(r"mem://\w+", outline)[0], **selector)), says(str(selector))
        )
        assert "behind the barometer" in small.seen[-1]["content"]
        assert max(map(size, small.prompts)) <= BUDGET
    small.chat([*messages, says("Done."), user("Where does the cellar key hang?")])
    assert "behind the barometer" in small.seen[-1]["content"]


def test_hidden_rounds_fold_too_and_stay_append_only(small):
    text = orders_json()
    messages = [TASK, *steps(14), *lookup(text)[1:]]
    rounds = [
        calls(recall(f"recall00{at}", ref=reference(text), lines=f"{300 * at + 1}-")) for at in range(2)
    ]
    reply = small.chat(messages, *rounds, says("Read."))
    prompts = small.prompts
    assert len(breaks(prompts)) == 1
    assert max(map(size, prompts)) <= BUDGET
    assert all("lines" in each["messages"][-1]["content"][:40] for each in prompts[1:])
    small.chat([*messages, reply, user("Thanks")])
    assert not breaks([prompts[-1], small.prompts[0]])


def test_deleting_a_result_deletes_the_segment_that_holds_it(small):
    text = orders_json(seed=31)
    messages = [*lookup(text), *steps(80)]
    small.chat(messages)
    segment = re.search(r"mem://(\w+)", small.seen[2]["content"])[1]
    assert orders(seed=31)[5]["tracking"] in stored(small, small.seen[:3])
    assert small.stack.client.request("DELETE", f"/v1/refs/{reference(text)[6:]}").status == 204
    assert small.stack.client.request("GET", f"/v1/refs/{segment}").status == 404
    small.chat(messages)
    assert text in stored(small, small.seen)


def test_deleting_a_short_result_that_a_fold_stored_deletes_its_message_too(small):
    messages = [TASK, *step(1, note=" Code word: marzipan-9.", paragraphs=9), *steps(12, paragraphs=9)[2:]]
    small.chat(messages)

    def holders():
        with closing(sqlite3.connect(small.stack.data_dir / "store.sqlite")) as connection:
            rows = connection.execute("SELECT rendering FROM nodes").fetchall()
        return sum(b"marzipan-9" in zstandard.decompress(each) for (each,) in rows)

    assert holders() == 1
    digits = reference(messages[2]["content"])[6:]
    assert small.stack.client.request("DELETE", f"/v1/refs/{digits}").status == 204
    assert holders() == 0


def test_the_budget_and_the_reply_follow_the_engine_s_window(agent):
    messages = [TASK, *steps(80, paragraphs=12)]
    assert 0.75 * CONTEXT_TOKENS < size({"messages": messages}) < 0.9 * CONTEXT_TOKENS
    agent.chat(messages, tools=None, max_tokens=100)
    assert (agent.seen, agent.prompts[0]["max_tokens"]) == (
        messages,
        100,
    )  # It could not recall, and it fits.
    agent.chat(messages, max_tokens=50_000)
    used = size(agent.prompts[0])
    assert 0.3 * CONTEXT_TOKENS < used < 0.4 * CONTEXT_TOKENS
    assert 0.9 * CONTEXT_TOKENS < used + agent.prompts[0]["max_tokens"] < CONTEXT_TOKENS


def refusing(window):
    def answer(request):
        if size(request) + request.get("max_tokens", 0) <= window:
            return says("Fits.")
        message = f"This model's maximum context length is {window} tokens. However, you requested more."
        return Raw(400, [json.dumps({"error": {"message": message, "code": 400}}).encode()])

    return answer


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_is_met_by_one_fold_and_teaches_the_window(start, stream):
    with ScriptedEngine() as engine:
        agent, engine.default = Agent(start(upstream=engine.url).stack, engine), refusing(6000)
        response = agent.post(messages := [TASK, *steps(40)], stream=stream)
        assert (response.status, len(agent.prompts), b"Fits." in response.content) == (200, 2, True)
        assert int(response.headers["x-agentmem-tokens-after"]) < 3000
        agent.chat(messages, user="another")
        assert len(agent.prompts) == 1

        # Only the room for the reply is too much, so nothing is folded.
        agent.chat(short := [TASK, *steps(3)], model="unlisted", max_tokens=9000)
        assert (agent.seen, "max_tokens" in agent.prompts[1]) == (short, False)

        response = agent.post([SYSTEM, *messages, says("Done."), user(prose(200))], stream=stream)
        assert (response.status, len(agent.prompts) <= 2) == (400, True)
        assert re.search(
            r"maximum context length.*messages\[83\], from the user", response.json()["error"]["message"]
        )


def test_a_head_that_fills_the_budget_does_not_fold_on_every_request(small):
    prompts = run(small, [{"role": "system", "content": prose(90)}, TASK, *steps(24)])
    assert 1 <= len(breaks(prompts)) <= 6


def test_a_task_that_follows_a_preamble_outlasts_observations_sent_as_the_user(small):
    messages = [user("<environment>Linux</environment>"), user("The real task: mend the parser.")]
    for at in range(70):
        messages += [says(f"Step {at}"), user(prose(2, at))]
    small.chat(messages)
    assert (small.seen[:2], len(small.seen) < 70) == (messages[:2], True)


def test_old_images_are_folded(small):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [TASK]
    for at in range(14):
        messages += [step(at)[0], result([{"type": "text", "text": "Shot"}, image], f"call{at:05}")]
    small.chat(messages)
    assert (small.seen[-1], 0 < json.dumps(small.seen).count('{"url"') < 7) == (messages[-1], True)


def test_results_that_the_model_awaits_keep_their_start(small):
    texts = [prose(9, at) for at in range(12)]
    made = [call("list_orders", f"call{at:05}") for at in range(12)]
    small.chat(
        [TASK, calls(*made), *(result(text, each["id"]) for text, each in zip(texts, made, strict=True))]
    )
    assert size(small.prompts[0]) <= BUDGET < size({"messages": [user(each) for each in texts]})
    assert [each["content"][:100] for each in small.seen[2:]] == [each[:100] for each in texts]


def test_a_search_of_a_segment_that_was_taken_into_another_covers_them_all(small):
    messages = [TASK, *steps(60)]
    small.chat(messages)
    old = re.search(r"mem://\w+", small.seen[2]["content"])[0]
    messages += [*step(61, note=" The code word is quince-4."), *steps(130)[122:]]
    small.chat(messages, calls(recall(ref=old, grep="code word")), says("Found."))
    assert old not in small.seen[2]["content"]
    assert "quince-4" in small.seen[-1]["content"]


@pytest.mark.parametrize("where", ["message", "part"])
def test_a_fold_outlasts_a_reminder_that_the_client_does_not_keep(small, where):
    history, folds, reminder = [TASK], 0, "<reminder>Keep your list current.</reminder>"
    for number in range(1, 60):
        *_, last = history = [*history, *step(number)]
        ending = (
            [last, user(reminder)] if where == "message" else [last | {"content": last["content"] + reminder}]
        )
        folds += "folded" in small.complete(history[:-1] + ending)["usage"]["agentmem"]
        assert size(small.prompts[0]) <= BUDGET
    assert 2 <= folds <= 6


def test_a_shortened_argument_keeps_the_model_s_own_references_outside(small):
    text, note = orders_json(), prose(6, "note")
    made = calls(call("save", "call0000w", rows=[{"text": reference(text)}, {"text": note}]))
    messages = [*lookup(text), small.chat(lookup(text), made), result("Saved", "call0000w"), *steps(20)]
    copied = small.chat(messages, lambda request: calls(request["messages"][3]["tool_calls"][0]))
    assert reference(note) in small.seen[3]["tool_calls"][0]["function"]["arguments"]
    arguments = json.loads(copied["tool_calls"][0]["function"]["arguments"])
    assert arguments == {"rows": [{"text": text}, {"text": note}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 60000 tokens. However, your request has 70000 input tokens.",
        "The decoder prompt (length 70000) is longer than the maximum model length of 60000.",
    ],
)
def test_a_refusal_leads_to_a_fold_whatever_the_reply_s_limit_and_however_it_comes(agent, message, stream):
    def answer(request):
        error = json.dumps({"error": {"message": message, "code": 400}}).encode()
        refusal = Raw(200, [b"data: %s\n\n" % error], "text/event-stream") if stream else Raw(400, [error])
        return refusal if size(request) > 5000 else says("Fits.")

    response = agent.post([TASK, *steps(40)], *[answer] * 3, max_tokens=64_000, stream=stream)
    assert (response.status, b"Fits." in response.content) == (200, True)


@pytest.mark.parametrize(
    "routine",
    [
        lambda at: [says(f"Step {at}"), user(f"<returncode>0</returncode><output>{prose(2, at)}</output>")],
        lambda at: [says(f"Step {at}"), user(f"Observation: {prose(2, at)}")],
        lambda at: [*step(at), user(f"<system-reminder>{prose(1, at)}</system-reminder>")],
    ],
)
def test_a_person_s_instructions_outlast_what_a_program_sends_as_the_user(small, routine):
    asked = [
        user("Now migrate the database. Never touch prod.cfg."),
        user("<ide>a.py</ide> Add an index too."),
    ]
    messages = [TASK]
    for at in range(70):
        messages += routine(at) + ([says("Done."), asked[at // 10]] if at in (6, 16) else [])
    small.chat(messages)
    assert ([each for each in small.seen if each in asked], len(small.seen) < 70) == (asked, True)


def test_a_search_of_the_folded_steps_reaches_a_result_that_is_too_long_for_a_segment(small):
    text = f"{prose(300, 1)}\n\nThe vault code is ZQ-99172.\n\n{prose(300, 2)}"
    small.chat(messages := [*lookup(text, "Audit the shops."), *steps(120)])
    segment = re.search(r"mem://\w+", small.seen[2]["content"])[0]
    assert "ZQ-99172" not in json.dumps(small.seen)
    for selector in ({"grep": "vault"}, {"query": "vault code"}):
        small.chat(messages, calls(recall(ref=segment, **selector)), says(str(selector)))
        assert "ZQ-99172" in small.seen[-1]["content"]
    small.chat([*messages, says("Done."), user("What is the vault code?")])
    assert "ZQ-99172" in small.seen[-1]["content"]
