"""The page's assets."""

import pytest
from playwright.sync_api import expect

from agentmem_bench.scripted import MODEL
from tests.gateway.assets.conftest import CODE, KEYS, Member, skill, write
from tests.gateway.assets.test_with_a_model import learn_a_procedure
from tests.real.page.conftest import visit
from tests.real.page.test_page import HOSTILE

pytestmark = pytest.mark.real


def test_a_folder_is_added_tried_bound_rolled_back_and_deleted(start, page, tmp_path):
    ada = Member(start(api_keys=KEYS), "ada", "team")
    page.on("dialog", lambda dialog: dialog.accept())
    visit(page, ada.agent.stack, key="root", tab="assets")
    panel, cards = page.locator("#assets"), page.locator("#assets article")
    panel.get_by_text("Add a folder").click()
    panel.get_by_label("The folder", exact=True).set_input_files(
        write(tmp_path / "app", CODE | {".gitignore": "x.py", "x.py": "", "e.py": ""})
    )
    panel.get_by_label("Add it to").fill("team")
    panel.get_by_role("button", name="Add").click()
    expect(panel).to_contain_text("The folder has no SKILL.md.")
    panel.get_by_label("What the folder holds").select_option("code")
    panel.get_by_role("button", name="Add").click()
    expect(cards).to_contain_text("ready")
    assert ada.get("assets/app")["files"] == 4
    panel.get_by_text("Loadouts").click()
    panel.get_by_label("Owner", exact=True).fill("bob")
    panel.get_by_label("Assets to bind").select_option(index=0)
    panel.get_by_role("button", name="Set").click()
    expect(panel.locator(".loadouts")).to_contain_text("bob")
    cards.get_by_text("Try it").click()
    cards.get_by_label("Query").fill("callers of vat")
    cards.get_by_role("button", name="Read").click()
    expect(cards).to_contain_text("app/cart.py:4 total")
    cards.get_by_label("The agent's owner").fill("bob")
    cards.get_by_role("button", name="Explain").click()
    expect(cards).to_contain_text("✓ permitted: The agent's loadout binds it")
    ada.using("root").add("code", "app", CODE)
    expect(cards).to_contain_text("version 2")
    cards.get_by_text("Versions").click()
    cards.get_by_role("button", name="Serve").click()
    expect(cards).to_contain_text("version 1")
    cards.get_by_role("button", name="Delete").click()
    expect(cards).to_have_count(0)


def test_text_stays_text_and_a_proposal_is_approved(start, page):
    ada = Member(start(api_keys=KEYS, consolidation_model=MODEL), "ada", "<b id=planted>team</b>")
    ada.add("skill", "sly", skill("sly", f"A {HOSTILE}"))
    learn_a_procedure(ada)
    visit(page, ada.agent.stack, key="root", tab="assets")
    page.get_by_text("Proposed skills").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#assets article")).to_have_count(2)
    assert (page.locator("#planted").count(), page.evaluate("window.ran")) == (0, None)


def test_setting_one_field_of_a_loadout_keeps_the_others(start, page):
    root = Member(start(api_keys=KEYS), "root", "team")
    root.add("code", "app", CODE)
    loadout = {
        "owner": "bob",
        "assets": [{"scope": "team", "name": "app"}],
        "scopes": ["all"],
        "model": "big",
    }
    root.call("PUT", "loadouts", loadout)
    before = root.get("loadouts")["loadouts"][0]
    visit(page, root.agent.stack, key="root", tab="assets")
    page.get_by_text("Loadouts").click()
    page.get_by_label("Open requests").fill("7")
    page.get_by_label("Owner", exact=True).fill("bob")
    expect(page.get_by_label("Model")).to_have_value("big")
    page.get_by_role("button", name="Set").click()
    expect(page.locator(".loadouts")).to_contain_text("7")
    assert root.get("loadouts")["loadouts"] == [before | {"open_requests": 7}]


def test_a_skill_has_its_own_name_all_its_files_can_be_read_and_a_refresh_loses_nothing(
    start, page, tmp_path
):
    root = Member(start(api_keys=KEYS), "root", "team")
    visit(page, root.agent.stack, key="root", tab="assets")
    page.get_by_text("Add a folder").click()
    files = skill("Ship It", "Ships") | {"scripts/run.sh": f"echo é {HOSTILE}"}
    page.get_by_label("The folder", exact=True).set_input_files(write(tmp_path / "some folder", files))
    page.get_by_label("Add it to").fill("team")
    page.get_by_role("button", name="Add").click()
    card = page.locator("#assets article", has_text="skill:ship-it")
    expect(card).to_contain_text("ready")
    card.get_by_text("Files", exact=True).click()
    card.get_by_text("scripts/run.sh").click()
    expect(card).to_contain_text(f"echo é {HOSTILE}")

    card.get_by_text("Try it").click()
    card.get_by_label("Query").fill("half a thought")
    page.get_by_text("Loadouts").click()
    page.get_by_label("Assets to bind").select_option(index=0)
    root.add("code", "app", CODE)
    root.add("skill", "ship-it", files | {"more.md": "More"})
    expect(card).to_contain_text("more.md")
    expect(page.locator("#assets article")).to_have_count(2)
    expect(card.get_by_label("Query")).to_have_value("half a thought")
    expect(page.locator("option:checked", has_text="ship-it, in team")).to_have_count(1)
