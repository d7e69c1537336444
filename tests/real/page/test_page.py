"""Signing in, hostile text, and the shared cache."""

import pytest
from playwright.sync_api import expect

from agentmem_bench.collector import Collector
from tests.crowding import Gated, crowd_on
from tests.samples import call, calls, lookup, prose, recall, reference, result, says

pytestmark = pytest.mark.real

HOSTILE = (
    '<script>window.ran = 1</script><img src=x onerror="window.ran = 2"><b id=planted>bold</b>'
    '</pre></textarea><svg onload="window.ran = 3"><a href="javascript:window.ran = 4">link</a>'
)


def test_the_page_asks_for_a_key_and_shows_hostile_output_as_text(start, page):
    with Collector() as collector:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "1"}
        agent = start(variables, api_keys="root:acme::admin,plain:acme,other:rival::admin")
    text, plain = f"{HOSTILE}\n\n{prose()}\n\nThe very end.", {"authorization": "Bearer plain"}
    messages = [
        {"role": "system", "content": HOSTILE},
        *lookup(text, HOSTILE),
        calls(call(HOSTILE)),
        result(HOSTILE),
    ]
    agent.post(messages[:2], says("An earlier reply"), headers=plain, model=HOSTILE)
    response = agent.post(
        messages,
        calls(recall(ref=reference(text), grep="planted")),
        says(HOSTILE),
        headers=plain,
        model=HOSTILE,
    )
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    origin = agent.stack.url.removesuffix("/v1")
    page.goto(f"{origin}/ui")

    def sign_in(key):
        page.get_by_label("admin key").fill(key)
        page.get_by_role("button", name="Open").click()

    sign_in("plain")
    expect(page.get_by_role("alert")).to_have_text("That is not an admin key.")
    sign_in("root")
    expect(page.locator("#requests a")).to_have_count(2)
    expect(page.locator("#charts h2")).to_have_text(
        ["Tokens saved", "Cache hit rate", "Active KV, all tenants", "Latency"]
    )
    expect(page.locator("figure").first.locator("rect").first).to_be_visible()
    page.get_by_text("Tools and system prompt").click()
    view = page.locator(".pair", has_text="[Excerpt of")
    expect(view.locator("> div").first).to_contain_text(HOSTILE)
    expect(view.locator(".decision")).to_contain_text("view because it is data")
    expect(page.locator(".message.added").last).to_contain_text("<b id=planted>")
    expect(page.locator(".dag circle")).to_have_count(7)
    trace_id = response.headers["x-agentmem-trace-id"]
    expect(page.get_by_text("Open its trace")).to_have_attribute(
        "href", f"http://127.0.0.1:16686/trace/{trace_id}"
    )

    view.get_by_role("button", name=reference(text)).last.click()
    expect(page.locator("dialog pre")).to_contain_text("The very end.")
    assert page.locator("dialog pre").text_content() == text
    page.get_by_role("button", name="Close").click()
    assert page.evaluate("window.ran") is None
    expect(page.locator("#planted, main img, main script, dialog img")).to_have_count(0)
    page.locator("#requests a").last.click()
    expect(page.locator("#request")).to_contain_text("An earlier reply")

    page.evaluate("document.querySelectorAll('main input:not([type=file])').forEach(one => one.value = '7')")
    with page.expect_navigation():
        page.get_by_text("Forget the key").click()
    assert page.evaluate("[...document.querySelectorAll('input, textarea')].every(one => one.value !== '7')")
    sign_in("other")
    expect(page.locator("#requests")).to_contain_text("None yet")
    assert "planted" not in page.content()
    assert all(url.startswith(f"{origin}/") and "root" not in url for url in fetched)


def test_the_page_shows_who_has_a_seat_and_who_waits_and_remembers_a_burst(page):
    with crowd_on([Gated()]) as crowd:
        answers = [crowd.occupy(key="ada"), crowd.queue("second", key="bob"), crowd.queue("third", key="eve")]
        page.goto(crowd.stack.url.replace("/v1", "/ui#cache"))
        page.locator("#key").fill("root")
        page.keyboard.press("Enter")
        card = page.locator("#cache")
        expect(card.locator("strong")).to_have_text(["1", "2", "0 of 1", "–", "3"])
        expect(card.locator("td:nth-child(1)")).to_have_text(["bob", "another tenant", "ada"])
        expect(card.locator("td:nth-child(2)")).to_have_text(["waiting", "waiting", "running"])
        crowd.release()
        assert [each.result().status for each in answers] == [200] * 3
        expect(card).to_contain_text("took turns")
        expect(card).to_contain_text("2 at the peak")
        expect(card).to_contain_text("so another would help")
