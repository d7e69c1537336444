"""The page's memories."""

import pytest
from playwright.sync_api import expect

from tests.gateway.memory.conftest import KEYS, Member
from tests.gateway.memory.learning import answer, consolidate, lives_in
from tests.real.page.conftest import visit
from tests.real.page.test_page import HOSTILE
from tests.samples import user

pytestmark = pytest.mark.real


def test_the_page_lists_searches_and_deletes_memories(start, page):
    ada = Member(start(api_keys=KEYS), "ada", "<b id=planted>team</b>")
    ada.save(f"A kite {HOSTILE}", tags=[HOSTILE], session=HOSTILE, visibility="private")
    ada.chat([user("Our mascot is a puffin")])
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, ada.agent.stack, key="root", tab="memories")
    cards = page.locator("#memories article")
    expect(cards).to_have_count(3)
    expect(cards.last.locator("pre")).to_have_text(f"A kite {HOSTILE}")
    assert (page.locator("#planted").count(), page.evaluate("window.ran")) == (0, None)
    page.get_by_label("Search the scope").fill("mascot")
    page.get_by_role("button", name="Search").click()
    expect(cards).to_have_count(1)
    expect(cards).to_contain_text("captured at node")
    cards.get_by_role("link", name="request").click()
    expect(page.locator("#request")).to_contain_text("Our mascot is a puffin")
    page.go_back()
    cards.get_by_role("button", name="Delete").click()
    expect(cards).to_have_count(0)
    assert ada.trail()[-1] == ("deleted", "ops")


def test_a_search_finds_all_of_a_session_and_history_and_a_deletion_keeps_the_place(start, page):
    ada = Member(start(api_keys=KEYS), "ada", "team")
    for number in range(7):
        ada.save(f"Heron number {number}", session="birds")
    for city in ("Oslo", "Bergen"):
        ada.save(f"The office is in {city}", key="office")
    for number in range(101):
        ada.save(f"Filler {number}")
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, ada.agent.stack, key="root", tab="memories")
    cards = page.locator("#memories article")
    page.locator("#memories").get_by_role("button", name="Older").click()
    expect(cards).to_have_count(100)
    cards.nth(70).get_by_role("button", name="Delete").click()
    expect(cards).to_have_count(99)
    expect(cards.nth(70)).to_be_in_viewport()

    def search(words):
        page.get_by_label("Search the scope").fill(words)
        page.get_by_role("button", name="Search").click()

    search("heron")
    expect(cards).to_have_count(7)
    search("Oslo")
    expect(cards).to_contain_text(["superseded"])
    search("filler heron")
    expect(page.locator("#memories")).to_contain_text("These are the best 100")


def test_a_fact_shows_its_source_history_and_conflict_and_can_be_corrected(start, page):
    ada = Member(start(api_keys=KEYS, consolidation_model="m", consolidation_idle_s=1000), "ada", "team")
    for year, city, sure in ((2020, "Oslo", True), (2022, "Rome", True), (2024, "Bergen", False)):
        ada.save(f"user: I live in {city} <b id=planted>x</b>", session=city, time=f"{year}-06-01")
        consolidate(ada, answer(lives_in(city, sure=sure)))
    visit(page, ada.agent.stack, key="root", tab="memories")
    page.get_by_label("Kind").select_option("fact")
    cards = page.locator("#memories > div > article")
    expect(cards.locator("> pre")).to_have_text(
        [f"user lives in {city}" for city in ("Bergen", "Rome", "Oslo")]
    )
    rome = cards.nth(1)
    for title, text in (
        ("Sources", "I live in Rome <b"),
        ("Conflicts with", "Bergen"),
        ("History", "until 01/06/2022"),
    ):
        part = rome.locator("> details", has=page.locator("> summary", has_text=title))
        part.locator("> summary").click()
        expect(part.locator("article")).to_contain_text(text)
    expect(page.locator("#planted")).to_have_count(0)

    cards.first.get_by_role("button", name="Correct").click()
    page.get_by_label("The right value").fill("Tromsø")
    page.get_by_role("button", name="Save").click()
    expect(cards.first.locator("> pre")).to_have_text("user lives in Tromsø")
    expect(cards.first).not_to_contain_text("in conflict")
    assert ada.found("lives", kind="fact") == ["user lives in Tromsø"]
