import random
from datetime import UTC, datetime, timedelta

from tests.gateway.memory.conftest import KEYS, Member
from tests.samples import prose


def test_filters_narrow_a_search(ada):
    ada.save("Backup failed", time="2024-01-05", session="a")
    ada.save("Backup needs a key", time="2024-02-05", kind="fact", tags=["ops", "db"])
    ada.save("Backup steps", time="2024-03-05T23:00", kind="procedure", tags=["ops"])
    assert ada.found("backup", until="2024-01-31") == ada.found("backup", session="a") == ["Backup failed"]
    assert ada.found("backup", since="2024-03-05", until="2024-03-05") == ["Backup steps"]
    assert (
        ada.found("backup", tags=["ops", "db"]) == ada.found("backup", kind="fact") == ["Backup needs a key"]
    )
    assert ada.found("What happened on 5 February 2024?")[0] == "Backup needs a key"


def test_at_most_three_hits_come_from_one_session(ada):
    loud = [{"scope": ada.scope, "session": "loud", "text": f"Kite kite {at}"} for at in range(300)]
    ada.call("POST", "/import", {"memories": loud})
    ada.save(f"{prose(1)} And a kite.", session="quiet")
    assert sorted(each["session"] for each in ada.search("kite", limit=5)) == ["loud"] * 3 + ["quiet"]


def test_a_question_about_the_user_prefers_the_user_s_words(ada):
    ada.save("user: Tell me about pets.\rassistant: A parrot is a fine pet.")
    ada.save("user: My parrot woke the whole street again this morning.\nassistant: Oh dear.")
    assert ada.found("What did my parrot do?")[0].startswith("user: My parrot")
    assert ada.found("What did you tell me about a parrot?")[0].startswith("user: Tell me")


def test_the_graph_reaches_what_shares_no_word_with_the_question(ada):
    chain = [
        "Ingrid maintains src/billing.py",
        "billing.py calls charge_card",
        "charge_card times out at night",
    ]
    for text in (*chain, "Tomas maintains the wiki", "send_mail is slow"):
        ada.save(text)
    assert ada.found("ingrid") == chain[:1]
    assert ada.found("ingrid", streams=["lexical", "graph"]) == chain


def test_the_graph_follows_facts_of_several_sentences_but_no_chat(ada):
    ada.save("The owner of billing is Priya Rao. She took over in May.")
    ada.save(far := "Priya Rao is based in Pune. The office there opened last year, and has twelve desks.")
    ada.save(chat := "I met Priya Rao yesterday. My train was late.")
    found = ada.found("Which city is home to the owner of billing?")
    assert (far in found, chat in found) == (True, False)


def test_recency_and_use_count_only_when_asked_for(ada):
    now = datetime.now(UTC)
    old, new = "Standup standup at nine", "Standup at ten now"
    ada.save(old, time=(now - timedelta(days=400)).isoformat(), tags=["old"])
    ada.save(new, time=(now - timedelta(days=20)).isoformat())
    plain = ada.search("standup")
    assert [each["text"] for each in plain] == [old, new]
    assert ada.found("standup", recency=True, limit=1) == [new]
    for _ in range(2):
        ada.search("standup", recency=True, tags=["old"])
    assert ada.found("standup", recency=True, limit=1) == [old]
    assert ada.search("standup") == plain


def test_an_index_that_grew_change_by_change_ranks_like_one_built_at_once(ada, bob):
    rng, kept = random.Random(1), {}
    for at in range(150):
        saved = ada.save(prose(1, at), session=f"s{at % 40}", time=at)
        kept[saved["id"]] = saved
        if at % 5 == 4:
            ada.call("DELETE", f"/{kept.pop(rng.choice(list(kept)))['id']}")
            changed = rng.choice(list(kept))
            kept[changed] = ada.call("PATCH", f"/{changed}", {"text": prose(2, 1000 + at)})
            bob.save(prose(1, 2000 + at), visibility="private")
        if at % 3 == 0:
            ada.search("anything")
    fresh = ada.beside("eve")
    fresh.call("POST", "/import", {"memories": list(kept.values())})
    for query in (prose(1, seed)[:60] for seed in range(10)):
        assert ada.search(query) == fresh.search(query) != []


def test_scopes_that_push_each_other_out_of_the_index_miss_no_change(start):
    agent = start(api_keys=KEYS, memory_index_mb=1)
    members = [Member(agent, "ada", name) for name in ("north", "south", "west")]
    for each in members:
        each.save(prose(1500))
    for mascot in ("puffin", "walrus"):
        for each in members:
            each.save(text := f"The mascot of {each.scope} is a {mascot}", key="mascot")
            assert each.found("mascot") == [text]
