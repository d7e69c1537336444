"""The page's tabs, and what it shows as things change behind it."""

import pytest
from playwright.sync_api import expect

from tests.real.page.conftest import visit
from tests.samples import says, step, user

pytestmark = pytest.mark.real


def test_each_tab_has_its_own_address(agent, page):
    visit(page, agent.stack, agent.post([user("Hi")]))
    panels = {
        "Cache": "#cache",
        "People": "#access",
        "Memories": "#memories",
        "Teamwork": "#team",
        "Assets": "#assets",
    }
    for name, panel in panels.items():
        page.get_by_role("link", name=name, exact=True).click()
        page.reload()
        expect(page.locator(panel)).to_be_visible()
        assert (page.url.endswith(f"#{name.lower()}"), page.locator("main > section:visible").count()) == (
            True,
            1,
        )
    page.go_back()
    expect(page.locator("#team")).to_be_visible()


def test_what_is_deleted_leaves_the_screen_and_what_is_typed_stays(start, page):
    agent = start()
    client, response = agent.stack.client, agent.post([user("The vault's code is 4417.")], says("Noted."))
    visit(page, agent.stack, response)
    expect(page.locator("#request")).to_contain_text("4417")
    client.request("DELETE", f"/v1/conversations/{response.headers['x-agentmem-conversation']}")
    expect(page.locator("main")).not_to_contain_text("4417")

    ids = [client.call("/v1/memories", {"scope": "shop", "text": f"Parcels go {at}"})["id"] for at in "123"]
    page.get_by_role("link", name="Memories").click()
    cards = page.locator("#memories article")
    cards.filter(has_text="go 3").get_by_role("button", name="Correct").click()
    cards.get_by_role("textbox").fill("Parcels leave")
    client.request("DELETE", f"/v1/memories/{ids[0]}")
    expect(cards).to_have_count(2)
    expect(cards.get_by_role("textbox")).to_have_value("Parcels leave")
    page.get_by_label("Search the scope").fill("parcels")
    with page.expect_response("**/search"):
        page.keyboard.press("Enter")
    client.request("DELETE", f"/v1/memories/{ids[1]}")
    expect(cards).to_have_count(1)


def test_a_task_that_is_run_again_is_another_run_and_a_refused_request_is_listed(start, page):
    agent = start()
    for _ in range(2):
        history = [user("Check the orders.")]
        for number in range(3):
            response = agent.post(history, step(number)[0])
            history += step(number)
    assert agent.post("no list").status == 400
    visit(page, agent.stack, response)
    expect(page.locator(".rows summary .muted")).to_have_text(["1 here", "3 here", "3 here"])
    expect(page.locator(".run")).to_contain_text("3 steps")
    page.locator(".rows a", has_text="400").click()
    expect(page.locator("#request .error")).to_contain_text("'messages' must be an array")


def test_a_monitor_that_has_not_answered_yet_is_not_called_down(agent, page):
    asked = []
    page.route("**/v1/kv?*", lambda route: asked.append(route))
    visit(page, agent.stack)
    expect(page.locator("#charts")).to_contain_text("Active KV")
    assert "not answering" not in page.locator("#charts").inner_text()
    asked[0].abort()
    expect(page.locator("#charts")).to_contain_text("the monitor is not answering")
