"""The page's figures and explanations, against the headers and the engine's own counts."""

import json
import re

import pytest
from playwright.sync_api import expect

from agentmem_bench.scripted import Raw, ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_canonicalizer.bands import Bands
from tests.conftest import Agent
from tests.crowding import finite
from tests.real.page.conftest import visit
from tests.samples import calls, prose, recall, says, step, user

pytestmark = pytest.mark.real

TASK = "Check every order, and report."


class Counting(ScriptedEngine):
    """It keeps the usage that it gave, for each round of the last request."""

    def answer(self, request):
        raw = super().answer(request)
        self.usages += [json.loads(raw.pieces[0])["usage"]] if raw.status == 200 else []
        return raw


@pytest.fixture
def counted():
    with (
        Counting(max_model_len=60_000, gpu=finite(10_000_000)) as engine,
        Stack(engine.url, profile="fast", context_budget=4000) as stack,
    ):
        yield Agent(stack, engine)


def work(agent, count, system=lambda number: "Be brief."):
    """For each step: its response, and the engine's usage in each round."""
    history, done = [user(TASK)], []
    for number in range(count):
        reply, outcome = step(number, paragraphs=8)
        hidden = [calls(recall(ref="mem://0123456789ab", grep="x"))] * (number % 7 == 3)
        messages, agent.engine.usages = [{"role": "system", "content": system(number)}, *history], []
        done.append((agent.post(messages, *hidden, reply), agent.engine.usages))
        history += [reply, outcome]
    return history, done


def cached(usage):
    return usage["prompt_tokens_details"]["cached_tokens"]


def uncached(usage):
    return usage["prompt_tokens"] - cached(usage)


def is_folded(response):
    return response.json()["usage"]["agentmem"].get("folded", False)


def test_a_run_with_folds_hidden_rounds_and_an_error(counted, page):
    history, done = work(counted, 60)
    assert counted.post([*history, user(prose(300))], Raw(502, [b"{}"])).status == 502
    visit(page, counted.stack, done[0][0])

    saved_tokens = sum(each.json()["usage"]["agentmem"]["tokens_saved"] for each, _ in done)
    every, extra = ([usage for _, usages in done for usage in usages[first:]] for first in (0, 1))
    written = sum(usage["completion_tokens"] for _, usages in done for usage in usages[:-1])
    saved, hits = (page.locator("#charts figcaption").nth(at) for at in (0, 1))
    expect(saved.locator("strong")).to_have_text(f"{saved_tokens:,}")
    expect(saved).to_contain_text(
        f"9 more engine calls: {sum(each['prompt_tokens'] for each in extra):,} prompt tokens,"
        f" {sum(map(uncached, extra)):,} of them not cached, and {written:,} written.1 failed"
    )
    prompt = sum(each["prompt_tokens"] for each in every)
    expect(hits).to_contain_text(f"{sum(map(cached, every)) / prompt:.0%}of {prompt:,} prompt tokens")

    folds = [
        (number, response, usages) for number, (response, usages) in enumerate(done, 1) if is_folded(response)
    ]
    drawn = [max(usages, key=uncached) if is_folded(response) else usages[0] for response, usages in done]
    for tone, name, count in (
        ("faint", "prompt", lambda usage: usage["prompt_tokens"]),
        ("strong", "cached", cached),
    ):
        expect(page.locator(f".run rect.{tone} title")).to_have_text(
            [f"step {number} · {name}: {count(usage):,}" for number, usage in enumerate(drawn, 1)]
        )
    expect(page.locator(".run rect.warm")).to_have_count(len(folds))
    costs = [max(map(uncached, usages)) for _, _, usages in folds]
    expect(page.locator(".folds summary")).to_contain_text(f"computed {sum(costs):,} tokens")
    expect(page.locator(".folds td:last-child")).to_have_text([f"{cost:,}" for cost in costs])

    number, response, _ = folds[-1]
    page.locator(".folds summary").click()
    page.locator(".folds").get_by_role("link", name=str(number), exact=True).click()
    expect(page.locator(".fold")).to_contain_text(f"had to compute {costs[-1]:,} tokens")
    usage = response.json()["usage"]["agentmem"]
    sizes = [f"{usage['tokens_before']:,}", f"{usage['tokens_before'] - usage['tokens_saved']:,}"]
    expect(page.locator(".saving")).to_contain_text(f"sent {sizes[0]} tokens, and the model's")
    expect(page.locator(".saving")).to_contain_text(f"had {sizes[1]}: {usage['tokens_saved']:,} saved")
    expect(page.locator("[aria-current] b")).to_have_text(" → ".join(sizes))
    page.locator(".fold summary").click()
    expect(page.locator(".fold table")).to_contain_text("Result of")
    expect(page.locator(".fold table")).not_to_contain_text(TASK)
    page.get_by_text("earlier messages").click()
    sides = page.locator("details .sides")
    expect(sides.first.locator("[data-side=Seen]")).to_contain_text(TASK)
    expect(sides.first).not_to_contain_text("folded")
    expect(sides.nth(2)).to_contain_text("folded")


def test_with_a_clock_line_a_run_stays_one_and_its_folds_keep_their_badge(counted, page):
    _, done = work(counted, 14, lambda number: f"You check orders. It is now 10:{number:02}. Be brief.")
    visit(page, counted.stack)
    expect(page.locator(".rows details")).to_have_count(1)
    folds = sum(is_folded(response) for response, _ in done)
    assert folds
    expect(page.locator(".rows .badge", has_text="fold")).to_have_count(folds)
    expect(page.locator(".rows .badge", has_text="timestamp")).to_have_count(13)
    expect(page.locator(".fold")).to_contain_text("The prefix had broken anyway")
    computed = sum(uncached(usages[0]) for response, usages in done if is_folded(response))
    expect(page.locator(".folds summary")).to_contain_text(
        f"computed {computed:,} tokens in them. In {folds} of"
    )


@pytest.mark.parametrize(
    "lines",
    [
        ["Now Thu Jan  1 09:59", "Now Thu Jan  1 10:00", "Now Mon Jan 12 10:00"],
        ["Be kind. It is Fri Jan  9.", "Be kind. It is Sat Jan 10.", "Be kind. It is Sun Feb  1."],
        [
            f"Sei nett. Heute ist {each}."
            for each in (
                "Donnerstag, 01.01.2026 9:59",
                "Donnerstag, 01.01.2026 10:00",
                "Montag, 02.03.2026 8:00",
            )
        ],
        [f"Be brief. {hour}:00. Be kind." for hour in (9, 10, 11)],
        ["Es ist Mi, 31. Dezember", "Es ist Do, 1. Januar", "Es ist So, 1. März"],
        [f"In Oslo it is {hour}:00. Be brief. In Tokyo it is {hour + 8}:00." for hour in (1, 2, 9)],
    ],
    ids=lambda lines: lines[0],
)
def test_the_suggested_pattern_holds_for_later_spellings_of_the_clock(agent, page, lines):
    systems = [f"You answer questions.\n{line}\n{prose(3)}" for line in lines]
    responses = [agent.post([{"role": "system", "content": text}, user("Hi")]) for text in systems[:2]]
    visit(page, agent.stack, responses[-1])
    setting = re.search("AGENTMEM_BAND_PATTERNS='(.*)'", page.locator(".diagnosis").text_content())[1]
    (stable,) = {Bands(json.loads(setting)).arrange([text]).contents[0] for text in systems}
    assert all(words in stable for words in re.findall(r"Be \w+|Sei nett|You answer", systems[0]))


def test_one_shot_requests_with_a_clock_in_a_sentence_get_a_setting_that_works(start, page):
    def ask(agent, number):
        system = f"You answer questions. The time is 10:0{number} in Oslo. Be brief.\n{prose(3)}"
        return agent.post(
            [{"role": "system", "content": system}, user(f"Question {number}")], user=f"u{number}"
        )

    agent = start()
    visit(page, agent.stack, [ask(agent, number) for number in range(2)][-1])
    expect(page.locator(".diagnosis pre")).to_have_text("The time is 10:01 in Oslo.")
    setting = re.search("AGENTMEM_BAND_PATTERNS='(.*)'", page.locator(".diagnosis").text_content())[1]

    mended = start({"AGENTMEM_BAND_PATTERNS": setting})
    visit(page, mended.stack, response := [ask(mended, number) for number in range(2)][-1])
    assert mended.seen[0]["content"].startswith("You answer questions.  Be brief.")
    seen = page.locator("[data-side=Seen] .message", has=page.locator(".per-request")).locator("pre")
    expect(seen).to_have_text(mended.seen[-1]["content"].split("\n\n"))
    expect(page.locator(".diagnosis")).to_have_count(0)
    mended.stack.restart()
    visit(page, mended.stack, response)
    expect(seen.last).to_contain_text("It is not stored")


def test_a_negative_saving_and_the_mode_canonical_are_explained(start, page):
    agent = start()
    visit(page, agent.stack, short := agent.post([user("Hi")], says("Hello")))
    added = int(short.headers["x-agentmem-tokens-after"]) - int(short.headers["x-agentmem-tokens-before"])
    expect(page.locator(".saving")).to_contain_text(
        f"{added} in the tools and the system prompt, for the recall tool"
    )
    expect(page.locator("#charts figcaption").first).to_contain_text("Below zero")
    visit(page, agent.stack, agent.post([user("Hi")], headers={"x-agentmem-mode": "canonical"}))
    expect(page.locator("#request")).to_contain_text(
        "In the mode canonical, only the tools and the system prompt"
    )
    expect(page.locator("[aria-current] .badge")).to_have_text("canonical")
