"""The page's board and feed."""

import pytest
from playwright.sync_api import expect

from tests.gateway.teamwork.conftest import KEYS, Mate
from tests.real.page.conftest import visit
from tests.real.page.test_page import HOSTILE

pytestmark = pytest.mark.real


def test_a_person_approves_a_checkpoint_and_sees_the_work_go_on(start, page):
    ada = Mate(start(api_keys=KEYS).stack, "ada", "team")
    ada.add(f"Deploy {HOSTILE}", after=[ada.add("Sign off", checkpoint="person")])
    ada.call("POST", "signals", agent=HOSTILE, text=f"Look {HOSTILE}")
    ada.call("POST", "leases", agent="lead", name="production")
    visit(page, ada.stack, key="root", tab="teamwork")
    panel = page.locator("#team")
    expect(panel.locator("h3")).to_have_text(["blocked: 1", "waiting: 1", "Feed"])
    expect(panel).to_contain_text("production: lead (ada)")
    panel.get_by_role("button", name="Approve").click()
    expect(panel.locator("h3")).to_have_text(["ready: 1", "done: 1", "Feed"])
    ada.finish(result="It is out")
    expect(panel.locator(".feed p").first).to_contain_text(f"Deploy {HOSTILE}: It is out")
    assert (page.locator("#planted").count(), page.evaluate("window.ran")) == (0, None)


def test_the_board_holds_still_under_the_pointer_and_a_double_click_approves_one(start, page):
    ada = Mate(start(api_keys=KEYS).stack, "ada", "team")
    for title in ("Other", "Staging"):
        ada.add(title, checkpoint="person", description=f"Look at {title} first")
    visit(page, ada.stack, key="root", tab="teamwork")
    cards = page.locator(".board article")
    expect(cards.first).to_contain_text("Look at Staging first")
    approve = cards.first.get_by_role("button", name="Approve")
    approve.hover()
    ada.add("Production", checkpoint="person")
    expect(page.get_by_text("The board has changed")).to_be_visible()
    expect(cards).to_have_count(2)
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        expect(cards).to_have_count(3)
    page.wait_for_timeout(1000)
    assert [each["title"] for each in ada.call("GET", "actions", status="done")["actions"]] == ["Staging"]


def test_a_column_leads_to_all_its_actions_and_cancelling_and_reopening_ask(start, page):
    ada, questions = Mate(start(api_keys=KEYS).stack, "ada", "team"), []
    for number in range(46):
        ada.add(f"Task {number}")
    ada.call("POST", "actions/claim", agent="worker")
    visit(page, ada.stack, key="root", tab="teamwork")
    for heading in ("ready: 40+", "ready: 45"):
        page.get_by_role("button", name="Older").click()
        expect(page.locator(".board h3").first).to_have_text(heading)
    page.on("dialog", lambda dialog: questions.append(dialog.message) or dialog.dismiss())
    page.get_by_role("button", name="Cancel").first.click()
    page.get_by_role("button", name="Reopen").click()
    assert questions == ['Cancel "Task 45"?', 'Reopen "Task 0"?']
    assert [len(ada.call("GET", "actions", status=each)["actions"]) for each in ("cancelled", "claimed")] == [
        0,
        1,
    ]
