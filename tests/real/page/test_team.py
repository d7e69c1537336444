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
    visit(page, ada.stack, key="root")
    panel = page.locator("#team")
    expect(panel.locator("h3")).to_have_text(["blocked: 1", "waiting: 1", "Feed"])
    expect(panel).to_contain_text("production: lead (ada)")
    panel.get_by_role("button", name="Approve").click()
    expect(panel.locator("h3")).to_have_text(["ready: 1", "done: 1", "Feed"])
    ada.finish(result="It is out")
    expect(panel.locator(".feed p").first).to_contain_text(f"Deploy {HOSTILE}: It is out")
    assert (page.locator("#planted").count(), page.evaluate("window.ran")) == (0, None)
