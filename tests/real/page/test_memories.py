"""The page's memories."""

import pytest
from playwright.sync_api import expect

from tests.gateway.memory.conftest import KEYS, Member
from tests.real.page.conftest import visit
from tests.real.page.test_page import HOSTILE
from tests.samples import user

pytestmark = pytest.mark.real


def test_the_page_lists_searches_and_deletes_memories(start, page):
    ada = Member(start(api_keys=KEYS), "ada", "<b id=planted>team</b>")
    ada.save(f"A kite {HOSTILE}", tags=[HOSTILE], session=HOSTILE, visibility="private")
    ada.chat([user("Our mascot is a puffin")])
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, ada.agent.stack, key="root")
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
    visit(page, ada.agent.stack, key="root")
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
