import time

from tests.gateway.memory.conftest import KEYS, Member
from tests.gateway.memory.learning import answer, consolidate, lives_in
from tests.test_command import run
from tests.waiting import until


def test_an_expired_memory_is_hidden_at_once_and_then_deleted_with_what_rests_on_it(learner, ada):
    gone = ada.save("A kite", expires_at="2020-01-01")
    assert (ada.found("kite"), ada.listed(), ada.request("GET", f"/{gone['id']}").status) == ([], [], 404)
    saved = learner.save("user: I live in Oslo", expires_at=time.time() + 4)
    (fact,) = consolidate(learner, answer(lives_in("Oslo")))["memories"]
    assert fact["expires_at"] == saved["expires_at"]
    until(lambda: ("expired", "retention") in learner.trail(id=saved["id"]))
    assert learner.trail(id=fact["id"])[-1][0] in ("expired", "erased")


def test_a_cap_evicts_the_least_useful_episodes_after_a_dry_run(ada, root):
    fields = {
        "fact": {"kind": "fact"},
        "dear": {"importance": 0.9},
        "used": {},
        "old": {},
        "new": {},
        "trivial": {"importance": 0.1},
    }
    ids = {name: ada.save(f"The {name} one", **more)["id"] for name, more in fields.items()}
    ada.search("used", recency=True)
    wanted = {"scope": ada.scope, "cap": 3}
    assert ada.request("POST", "/evict", wanted).status == 403
    assert root.request("POST", "/evict", {"scope": ada.scope}).json()["error"]["param"] == "cap"
    doomed = [ids[name] for name in ("trivial", "old", "new")]
    flags = ["--scope", ada.scope, "--cap", "3", "--url", ada.agent.stack.url, "--key", "root"]
    assert run("memories", "evict", "--dry-run", *flags).stdout.splitlines() == [
        *doomed,
        "Would evict 3, which leaves 3.",
    ]
    assert len(ada.found("one")) == 6
    assert root.call("POST", "/evict", wanted) == {"evicted": 3, "kept": 3, "ids": doomed}
    assert (len(ada.found("one")), ada.trail(id=ids["old"])[-1]) == (3, ("evicted", "ops"))


def test_the_setting_keeps_every_scope_under_the_cap_and_facts_outlive_their_episodes(start):
    settings = {
        "memory_scope_cap": 3,
        "retention_grace_s": 1,
        "consolidation_model": "m",
        "consolidation_idle_s": 1000,
    }
    ada = Member(start(api_keys=KEYS, **settings), "ada", "team")
    ada.save("user: I live in Oslo")
    consolidate(ada, answer(lives_in("Oslo")))
    for number in range(4):
        ada.save(f"Note {number}")
    until(lambda: sorted(ada.listed()) == ["- user lives in Oslo", "Note 3", "user lives in Oslo"])
