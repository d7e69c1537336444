"""Memories on each database: across replicas, retention, backups and a tenant's deletion."""

from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import lookup, orders_json, reference, says, user
from tests.store.test_transfer import command
from tests.waiting import until


def member(start, settings, **more):
    return Member(
        start(api_keys=KEYS, **settings.model_dump(mode="json", exclude_unset=True) | more), "root", "team"
    )


def test_a_memory_s_whole_life(start, settings):
    root = member(start, settings)
    root.save("The region is Oslo \0\ud83c", key="region", tags=["ops"], time=-5)
    assert "Oslo" in root.ask("Which region?", "Oslo.")
    second = root.save("The region is Lima", key="region", pinned_for=["bob"])
    assert "Oslo" not in root.ask("Which region?")
    assert root.listed(kind="fact", history="true", limit=1) == ["The region is Lima"]
    root.call("PATCH", f"/{second['id']}", {"text": "The region is Rome"})
    assert root.found("region", kind="fact", recency=True) == ["The region is Rome"]
    root.call("DELETE", f"/{second['id']}")
    assert [action for action, _ in root.trail(id=second["id"])] == ["created", "updated", "deleted"]
    assert command(settings, "verify").returncode == 0


def test_a_backup_brings_back_a_deleted_tenant_but_not_a_deleted_memory(start, settings):
    root = member(start, settings)
    root.save("A kept kite")
    dropped = root.save("A dropped kite")
    backup = command(settings, "export", "-").stdout
    root.call("DELETE", f"/{dropped['id']}")
    assert command(settings, "import", "-", content=backup).returncode == 0
    assert root.found("kite") == ["A kept kite"]
    assert root.agent.stack.client.request("DELETE", "/v1/tenant", headers=root.headers).status == 204
    root.save("A new kite")
    assert (root.found("kite"), root.trail()) == (["A new kite"], [("created", "ops")])
    assert command(settings, "import", "-", content=backup).returncode == 0
    assert sorted(root.found("kite")) == ["A dropped kite", "A kept kite", "A new kite"]


def test_a_backup_brings_back_no_superseded_fact(start, settings):
    root = member(start, settings)
    root.save("The region is Oslo", key="region")
    messages = [user("Which region?")]
    messages += [root.chat(messages, says("I see."), inject="true"), user("Good")]
    backup = command(settings, "export", "-").stdout
    for emptied in (False, True):
        if emptied:
            root.agent.stack.client.request("DELETE", "/v1/tenant", headers=root.headers)
        root.save("The region is Lima", key="region")
        assert command(settings, "import", "-", content=backup).returncode == 0
        assert root.listed(kind="fact") == root.found("region", kind="fact") == ["The region is Lima"]
        root.chat(messages, inject="true")
        assert "Oslo" not in str(root.agent.seen)


def test_retention_keeps_what_a_memory_reaches(start, settings):
    root = member(start, settings, retention_days=1e-6, retention_grace_s=1)
    remembered, forgotten = orders_json(seed=91), orders_json(seed=92)
    root.chat(lookup(remembered))
    root.chat([user("Next"), *lookup(forgotten)], scope=None)

    def status(text):
        return root.agent.stack.client.request(
            "GET", f"/v1/refs/{reference(text)[6:]}", headers=root.headers
        ).status

    until(lambda: status(forgotten) == 404)
    assert status(remembered) == 200
