"""Keys and usage on the page."""

import pytest
from playwright.sync_api import expect

from tests.gateway.access.first_day import ask
from tests.samples import calls, lookup, orders_json, recall, says

pytestmark = pytest.mark.real


def test_an_admin_makes_keys_reads_and_exports_the_usage_and_revokes_a_key(start, page):
    stack, panel = start().stack, page.locator("#access")
    page.goto(stack.url.replace("/v1", "/ui#people"))

    def make(owner):
        panel.get_by_label("Whose key").fill(owner)
        panel.get_by_role("button", name="Make a key").click()

    make("root")
    expect(panel).to_contain_text("would lock you out")
    panel.get_by_label("Admin").check()
    make("root")
    expect(panel.locator(".made")).to_contain_text("root")
    make("<b id=planted>ada</b>")
    expect(panel.locator(".made")).to_contain_text("ada")
    key = panel.locator(".made code").inner_text()
    assert ask(stack.url, key).status == 200
    expect(panel.locator(".usage tr").nth(1).locator("td").nth(1)).to_have_text("1", timeout=10_000)
    with page.expect_download() as download:
        panel.get_by_role("button", name="Export").click()
    assert "<b id=planted>ada</b>,scripted,1," in download.value.path().read_text()
    assert page.locator("#planted").count() == 0

    revoke = panel.locator(".keys tr", has_text="ada").get_by_role("button", name="Revoke")
    page.once("dialog", lambda dialog: dialog.dismiss())
    revoke.click()
    assert ask(stack.url, key).status == 200
    page.once("dialog", lambda dialog: dialog.accept())
    revoke.click()
    expect(revoke).to_have_count(0)
    assert ask(stack.url, key).status == 401


def test_the_page_reports_a_sign_of_harm_and_leads_to_its_request(start, page):
    agent = start()
    response = agent.post(lookup(orders_json()), calls(recall(grep="ORD-1001")), says("Done."))
    page.goto(agent.stack.url.replace("/v1", "/ui#people"))
    report = page.locator("#access .report")
    expect(report.locator(".signs td").first).to_have_text("list_orders")
    expect(report.locator(".signs a")).to_have_attribute(
        "href", f"#{response.headers['x-agentmem-request-id']}"
    )
    saved = response.json()["usage"]["agentmem"]["tokens_saved"]
    expect(report.locator("strong").first).to_contain_text(f"{saved:,}")
    expect(report.locator("h3").nth(2)).to_contain_text("estimated")
