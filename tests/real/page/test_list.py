"""Finding a request."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from agentmem_bench.scripted import Raw
from tests.gateway.inspector.test_inspector import key
from tests.real.page.conftest import visit
from tests.samples import lookup, orders_json, says, steps, user

pytestmark = pytest.mark.real


def id_of(response):
    return response.headers["x-agentmem-request-id"]


def filter_by(page, **wanted):
    page.get_by_role("button", name="Clear").click()
    for name, value in wanted.items():
        page.locator(f"#requests [name={name}]").fill(value)
    page.get_by_role("button", name="Filter").click()


def expect_listed(page, responses):
    page.wait_for_function(
        "ids => String([...document.querySelectorAll('#requests a')].map(a => a.dataset.id).sort()) === ids",
        arg=",".join(sorted(map(id_of, responses))),
    )


def test_every_request_is_found_by_paging_and_by_each_filter(start, page):
    agent = start(api_keys="root:acme::admin,a:acme:alice,b:acme")
    history = [user("<system-reminder>Be good.</system-reminder>\nMend the parser"), *steps(3)]
    run = [agent.post(history[:end], headers=key("a")) for end in (1, 3, 5, 7)]
    failed = agent.post([user("Hi")], Raw(502, [b"{}"]), headers=key("b"))
    time.sleep(1)
    between = datetime.now(ZoneInfo("Asia/Kolkata")).strftime("%Y-%m-%dT%H:%M:%S").removesuffix(":00")
    time.sleep(1)
    later = [agent.post([user(f"Question {number}")], headers=key("root")) for number in range(210)]
    visit(page, agent.stack, key="root")
    latest_first, older = [*run, failed, *later][::-1], page.get_by_role("button", name="Older")
    for first in range(0, 200, 50):
        expect_listed(page, latest_first[first : first + 50])
        older.click()
    expect_listed(page, latest_first[200:])
    expect(older).to_be_disabled()
    group = page.locator(".rows details", has_text="Mend the parser")
    expect(group.locator("summary")).to_have_text("Mend the parseralice · 4 here")
    expect(group.locator("a .label").first).to_contain_text(
        f"Result of {history[5]['tool_calls'][0]['function']['name']}"
    )
    page.get_by_role("button", name="Newer").click()
    expect_listed(page, latest_first[150:200])

    page.get_by_text("Filter the requests").click()
    for wanted, responses in [
        ({"key": "alice"}, run),
        ({"key": "key 3"}, [failed]),
        ({"until": between}, [*run, failed]),
        ({"status": "failed"}, [failed]),
        ({"conversation": run[0].headers["x-agentmem-conversation"]}, run),
        ({"status": "5XX"}, [failed]),
        ({"id": f" {id_of(later[7])} "}, [later[7]]),
        ({"from": between, "status": "200", "key": "alice"}, []),
    ]:
        filter_by(page, **wanted)
        expect_listed(page, responses)
    expect(page.locator(".rows")).to_have_text("No request matches.")
    filter_by(page, id="%")
    expect(page.locator(".rows")).to_contain_text("'id' must be the hex digits")
    filter_by(page, id=id_of(run[1]))
    expect_listed(page, [run[1]])
    page.locator("#requests [name=id]").fill("")
    page.get_by_role("button", name="All its steps").click()
    expect_listed(page, run)


def test_a_row_keeps_the_focus_and_nothing_overlaps_on_a_phone(start, page):
    agent = start()
    first = agent.post([{"role": "system", "content": "x" * 400}, *lookup(orders_json())], says("Found"))
    agent.post([user("Hi")])
    page.set_viewport_size({"width": 360, "height": 740})
    visit(page, agent.stack)
    row = page.locator(f"[data-id='{id_of(first)}']")
    row.press("Enter")
    expect(page.locator("#request")).to_contain_text("Found")
    expect(row).to_have_attribute("aria-current", "true")
    agent.post([user("A new row")])
    expect(page.locator("#requests a")).to_have_count(3)
    expect(row).to_be_focused()

    page.get_by_text("Filter the requests").click()
    page.get_by_text("Tools and system prompt").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    table, dag = (page.locator(name).bounding_box() for name in ("#request table", ".dag"))
    assert table["x"] + table["width"] <= 360
    assert table["y"] + table["height"] <= dag["y"]
