"""Actions, checkpoints, routines and the checkup."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentmem_bench.faults import teamwork
from tests.conftest import Agent
from tests.gateway.assets.conftest import CODE, Member
from tests.waiting import until


def test_the_best_ready_action_is_claimed_and_none_before_what_it_waits_on(ada):
    design = ada.add("Design")
    ada.add("Build", priority=9, after=[design])
    ada.add("Docs")
    ada.add("Urgent", priority=5)
    assert [ada.finish() for _ in range(4)] == ["Urgent", "Design", "Build", "Docs"]
    assert ada.request("POST", "actions/claim", agent="a").status == 204


def test_of_agents_that_claim_at_once_only_one_gets_it(ada):
    ada.add("Only")
    with ThreadPoolExecutor(12) as threads:
        assert sum(map(bool, threads.map(lambda at: ada.claim(agent=f"a{at}"), range(12)))) == 1


def test_a_token_serves_only_the_owner_that_it_was_given_to(ada):
    action_id, bob = ada.add("Mine"), ada.using("bob")
    claim, lease = ada.claim(), ada.call("POST", "leases", name="db")
    for step in ("complete", "renew", "release"):
        assert bob.refusal("POST", f"actions/{action_id}/{step}", token=claim["token"])[0] == 403
    for step in ("renew", "release"):
        assert bob.refusal("POST", f"leases/{step}", name="db", token=lease["token"])[0] == 403
    assert ada.refusal("POST", f"actions/{action_id}/complete") == (
        400,
        "'token' is required. A claim gives it",
    )
    assert ada.refusal("POST", "actions", title=" ") == (400, "'title' is required")


def test_an_expired_holder_can_do_nothing_and_a_repeat_changes_nothing(ada):
    action_id, bob = ada.add("Migrate"), ada.using("bob")
    old = ada.claim(ttl_seconds=0.05)
    until(lambda: ada.status(action_id) == "ready")
    assert ada.refusal("POST", f"actions/{action_id}/complete", token=old["token"])[0] == 409
    new = bob.claim(ttl_seconds=30)
    assert new["token"] > old["token"]
    assert "token" not in ada.call("GET", f"actions/{action_id}")
    for step in ("complete", "renew", "release"):
        status, message = ada.refusal("POST", f"actions/{action_id}/{step}", token=old["token"])
        assert (status, "claimed by 'bob'" in message) == (409, True)
    assert (
        bob.call("POST", f"actions/{action_id}/renew", token=new["token"], ttl_seconds=99)["expires_ms"]
        > new["expires_ms"]
    )
    first, again = (
        bob.call("POST", f"actions/{action_id}/complete", token=new["token"], result=text, scope=None)
        for text in "ab"
    )
    assert (first["status"], first["result"], again) == ("done", "a", first)
    assert ada.refusal("POST", f"actions/{action_id}/complete", token=old["token"])[0] == 409


def test_a_claim_can_wait_for_new_work_a_release_and_an_expiry(ada):
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(ada.claim, wait=60)
        action_id = ada.add("Late")
        first = waiting.result(30)
        waiting = threads.submit(ada.claim, wait=60, ttl_seconds=0.3)
        ada.call("POST", f"actions/{action_id}/release", token=first["token"])
        assert waiting.result(30)["claims"] == 2
        assert threads.submit(ada.claim, wait=60).result(30)["claims"] == 3


def test_a_cycle_is_refused_by_name(ada):
    first = ada.add("Design")
    last = ada.add("Ship", after=[ada.add("Build", after=[first])])
    status, message = ada.refusal("PATCH", f"actions/{first}", after=[last])
    assert status == 400
    assert all(
        step in message
        for step in ("'Ship' waits on 'Build'", "'Build' waits on 'Design'", "'Design' waits on 'Ship'")
    )
    assert "'Loop' waits on 'Loop'" in ada.refusal("POST", "actions", title="Loop", key="x", after=["x"])[1]
    steps = [{"title": "Hen", "after": ["Egg"]}, {"title": "Egg", "after": ["Hen"]}]
    assert "'Egg' waits on 'Hen'" in ada.refusal("PUT", "routines/farm", actions=steps)[1]
    assert ada.finish() == "Design"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"title": ""}, "'title' is required"),
        ({"scope": ""}, "'scope' is required"),
        ({"title": "x" * 513}, "limit of 512"),
        ({"priority": "high"}, "'priority' is wrong"),
        ({"after": ["nothing\0"]}, "no action of this scope"),
        ({"status": "done"}, "'status' is set by the gateway"),
        ({"checkpoint": "time"}, "goes with 'at'"),
        ({"checkpoint": "time", "at": "soon"}, "ISO 8601"),
        ({"checkpoint": "time", "delay_seconds": "NaN"}, "'delay_seconds' must be from"),
    ],
)
def test_a_bad_action_is_refused_by_its_cause(ada, fields, words):
    status, message = ada.refusal("POST", "actions", **{"title": "Fine"} | fields)
    assert (status, words in message) == (400, True)
    assert ada.call("GET", "actions")["actions"] == []


def test_keys_pages_changes_and_tenants(ada):
    ids = [ada.add(f"Step {number}", key=f"k{number}") for number in range(3)]
    assert ada.add("Again", key="k0") == ids[0]
    page = ada.call("GET", "actions", limit=2)
    rest = ada.call("GET", "actions", limit=2, before=page["next"])
    assert ([one["id"] for one in page["actions"] + rest["actions"]], rest["next"]) == (ids[::-1], 0)
    assert ada.call("PATCH", "actions/k0", after=["k1"], priority=7)["status"] == "blocked"
    assert ada.refusal("DELETE", "actions/k1") == (409, "The action 'Step 0' waits on it")
    assert ada.call("PATCH", "actions/k0", not_after=["k1"])["status"] == "ready"
    ada.call("DELETE", "actions/k1")
    ada.call("PATCH", "actions/k0", status="cancelled")
    eve = ada.using("eve")
    assert (eve.claim(), eve.refusal("GET", f"actions/{ids[2]}", scope=None)[0]) == (None, 404)
    assert ada.claim()["id"] == ids[2]


def test_a_routine_s_checkpoints_wait_for_a_person_a_webhook_and_a_time(ada):
    steps = [
        {"title": "Deploy", "after": ["Soak"]},
        {"title": "Soak", "checkpoint": "time", "delay_seconds": 0.2, "after": ["ci"]},
        {"title": "CI is green", "key": "ci", "checkpoint": "webhook", "after": ["Approve"]},
        {"title": "Approve", "checkpoint": "person"},
    ]
    ada.call("PUT", "routines/release", actions=steps)
    approve, hook, soak, _ = ada.call("POST", "routines/release/run", key="v1")["actions"]
    assert (
        len(ada.call("POST", "routines/release/run", key="v1")["actions"])
        == len(ada.call("GET", "actions")["actions"])
        == 4
    )
    assert ada.using("bob").call("GET", f"actions/{hook['id']}")["webhook"] == ""
    client = ada.stack.client
    assert client.request("POST", hook["webhook"][:-1] + "x", b"").status == 404
    # It comes early, with no key and a body of its sender's own.
    assert client.request("POST", hook["webhook"], b"not=json").status == 204
    assert (ada.claim(), ada.status(hook["id"])) == (None, "blocked")
    assert ada.refusal("POST", f"actions/{approve['id']}/complete")[0] == 403
    assert ada.refusal("PATCH", f"actions/{hook['id']}", not_after=[approve["id"]])[0] == 403
    passed = ada.using("root").call("POST", f"actions/{approve['id']}/complete")
    assert ada.claim(wait=60)["title"] == "Deploy"
    assert ada.call("GET", f"actions/{soak['id']}")["ended_ms"] == passed["ended_ms"] + 200
    ada.call("DELETE", "routines/release")
    assert ada.call("GET", "routines")["routines"] == []


def test_the_doctor_finds_what_is_stuck_or_orphaned_and_mends_it_when_asked(ada, engine):
    root = Member(Agent(ada.stack, engine), "root", ada.scope)
    flaky = ada.add("Flaky")
    ada.add("After flaky", after=[flaky])
    ada.finish(failed=True)
    dropped = ada.add("Dropped")
    last = ada.add("Last", after=[ada.add("After dropped", after=[dropped])])
    ada.call("PATCH", f"actions/{dropped}", status="cancelled")
    lapsed = ada.add("Lapsed")
    ada.claim(ttl_seconds=0.01)
    until(lambda: ada.status(lapsed) == "ready")
    root.call("PUT", "assets/half", {"kind": "code", "files": [{"path": "a.py", "sha256": "0" * 64}]})
    root.add("code", "gone", CODE)
    root.call("PUT", "loadouts", {"owner": "bob", "assets": [{"scope": ada.scope, "name": "gone"}]})
    root.call("DELETE", "assets/gone")

    def findings(*flags):
        lines = root.command("doctor", "--upstream", engine.url, *flags).stdout.splitlines()
        return [line for line in lines if ada.scope in line]

    found = findings()
    for words in (
        "claim on 'Lapsed' expire",
        "'Flaky', which is failed",
        "'Dropped', which is cancelled",
        "'half' was never",
        "binds 'gone'",
    ):
        assert sum(words in line for line in found) == 1
    assert findings() == found
    assert ada.refusal("POST", "checkup", scope=None)[0] == 403
    assert all("Mended" in line for line in findings("--mend"))
    assert (findings(), ada.status(flaky), ada.status(last)) == ([], "ready", "cancelled")


@pytest.mark.real
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_twenty_agents_do_each_of_a_thousand_actions_once_under_kills(database):
    assert teamwork.run(database)
