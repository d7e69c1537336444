"""What holds, with no model: facts, near-duplicates, outdated results and hops."""

import pytest

from tests.samples import call, calls, result, says, user


def state(member, value, time, **fields):
    fact = {"scope": member.scope, "subject": "the office", "relation": "is in", "value": value, "time": time}
    return member.call("POST", "", fact | fields)


def test_facts_are_ordered_by_their_time_whenever_they_come(ada):
    for value, year in (("Oslo", 2020), ("Rome", 2024), ("Bergen", 2022)):
        last = state(ada, value, f"{year}-01-01")
    assert (last["valid_to"], ada.found("office")) == ("2024-01-01T00:00:00Z", ["the office is in Rome"])
    held = [ada.found("office", as_of=f"{year}-06-01") for year in (2019, 2021, 2023, 2025)]
    assert held == [[], *([f"the office is in {city}"] for city in ("Oslo", "Bergen", "Rome"))]


def test_as_of_searches_a_key_s_history_too(ada):
    for city, year in (("Oslo", 2020), ("Rome", 2024), ("Bergen", 2022)):
        ada.save(f"Office: {city}", key="office", time=f"{year}-01-01")
    for year, city in ((2021, "Oslo"), (2023, "Bergen"), (2025, "Rome")):
        assert (
            ada.found("office", as_of=f"{year}-01-01")
            == ada.listed(as_of=f"{year}-01-01")
            == [f"Office: {city}"]
        )


@pytest.mark.parametrize("unclear", [{"confidence": 0.5}, {"time": "2020-01-01"}, {"several": True}])
def test_where_it_is_unclear_both_are_shown_as_a_conflict(ada, unclear):
    old = state(ada, "Oslo", "2020-01-01")
    new = state(ada, "Rome", **{"time": "2024-01-01"} | unclear)
    assert {hit["id"]: hit["conflicts_with"] for hit in ada.search("Oslo")} == {
        old["id"]: [new["id"]],
        new["id"]: [old["id"]],
    }
    assert ada.ask("Where is the office?").count("may conflict") == 2
    ada.call("DELETE", f"/{new['id']}")
    assert "conflicts_with" not in ada.call("GET", f"/{old['id']}")


def test_several_values_and_other_owners_users_do_not_conflict(ada, bob):
    for member, relation, value, several in (
        (ada, "likes", "tea", True),
        (ada, "likes", "jazz", True),
        (ada, "lives in", "Oslo", False),
        (bob, "lives in", "Rome", False),
    ):
        state(member, value, None, subject="user", relation=relation, several=several)
    assert [hit.get("conflicts_with") for hit in ada.search("user", kind="fact")] == [None] * 4


@pytest.mark.parametrize(
    ("question", "old", "new", "conflict"),
    [
        (
            "Which port does the staging database use?",
            "Staging database port: 5432",
            "The staging database has now moved over to port 6543, says Tom",
            True,
        ),
        ("Is the deploy job enabled?", "The deploy job is enabled", "The deploy job is not enabled", True),
        (
            "Where is the capital of Germany?",
            "The capital of Germany is Berlin",
            "The capital of West Germany is Bonn",
            False,
        ),
        ("What does billing depend on?", "Billing depends on Redis", "Billing depends on Postgres", False),
        ("What depends on Redis?", "Billing depends on Redis", "Search depends on Redis", False),
        ("Which port does the API use?", "The API uses port 80", "The API uses port 8080", True),
        ("What does billing use?", "Billing uses Redis", "Billing now uses Valkey", True),
        ("Where does billing run?", "Billing runs in Oslo", "Billing also runs in Rome", False),
        ("Who maintains the parser?", "Ingrid maintains the parser", "Tomas maintains the wiki", False),
        (
            "What about Jane Austen?",
            "Jane Austen wrote Emma",
            "Jane Austen was born in Steventon in winter",
            False,
        ),
    ],
)
def test_near_duplicates_that_disagree_are_shown_together_the_newest_first(ada, question, old, new, conflict):
    ada.save(old, time="2020-01-01")
    ada.save(new, time="2024-01-01")
    found = ada.search(question)
    texts = [hit["text"] for hit in found]
    assert texts == [new, old] if conflict else sorted(texts) == sorted([old, new])
    assert ["conflicts_with" in hit for hit in found] == [conflict] * 2


def test_a_question_of_two_hops_finds_both_by_their_current_values(ada):
    for text in (
        "The owner of the billing service is Ingrid Holm",
        "Ingrid Holm works from Oslo",
        "Tomas Berg works from Lisbon",
        "The owner of the wiki is Tomas Berg",
        "The owner of the billing service is Priya Rao",
        "Priya Rao is based in Pune",
    ):
        ada.save(text)
    question = "In which city would I meet the owner of the billing service?"
    assert "Priya Rao is based in Pune" in ada.found(question, limit=3)
    assert "Priya Rao is based in Pune" not in ada.found(question, streams=["lexical"])
    assert "Pune" in ada.ask(question)


@pytest.mark.parametrize(
    ("edit", "output"),
    [
        (call("edit_file", "c2", path="/repo/src/rates.py", old="0.19", new="0.21" + " " * 300), "Edited"),
        (call("bash", "c2", command="sed -i s/0.19/0.21/ src/rates.py"), ""),
        (call("read_file", "c2", path="src/rates.py"), "VAT_RATE = 0.21"),
    ],
)
def test_a_file_that_has_changed_since_is_not_given_to_the_model(ada, edit, output):
    reads = [
        call("read_file", f"c{at}", path=path) for at, path in enumerate(("src/rates.py", "old/rates.py"))
    ]
    history = [
        user("Mend it"),
        calls(*reads),
        result("VAT_RATE = 0.19", "c0"),
        result("VAT_RATE = 0.07", "c1"),
    ]
    history += [ada.chat(history, calls(edit)), result(output, "c2")]
    history.append(ada.chat(history, says("The VAT rate is mended.")))
    assert "VAT_RATE = 0" not in ada.ask("What is VAT_RATE?")
    assert [hit["text"][-4:] for hit in ada.search("VAT_RATE", per_session=9) if "outdated_by" in hit] == [
        "0.19"
    ]

    ada.chat(
        [
            *history,
            user("Undo that"),
            calls(call("read_file", "c3", path="src/rates.py")),
            result("VAT_RATE = 0.19", "c3"),
        ]
    )
    held = [hit["text"][-4:] for hit in ada.search("VAT_RATE", per_session=9) if "outdated_by" not in hit]
    assert "0.19" in held


def test_an_edit_that_failed_outdates_nothing(ada):
    read, edit = (
        call("read_file", "c1", path="rates.py"),
        call("edit_file", "c2", path="rates.py", old="x", new="y"),
    )
    ada.chat(
        [user("Go"), calls(read), result("VAT = 19", "c1"), calls(edit), result("Error: no match", "c2")]
    )
    assert "outdated_by" not in ada.search("VAT")[0]


def test_subjects_that_only_look_alike_are_kept_apart_and_profiles_follow_the_facts(ada):
    for number, subject in enumerate(("http port", "https port", "Model A", "Model S", "Model")):
        state(ada, str(number), f"200{number}-01-01", subject=subject)
    assert len(ada.listed(kind="fact")) == 5
    state(ada, "Oslo", "2020-01-01", subject="user")
    copy = ada.beside(scope=f"{ada.scope} copy")
    exported = ada.call("GET", "/export", scope=ada.scope)["memories"]
    copy.call("POST", "/import", {"memories": [memory | {"scope": copy.scope} for memory in exported]})
    assert sorted(copy.listed(kind="profile")) == sorted(ada.listed(kind="profile"))
    state(copy, "Rome", "2020-01-01", subject="user")
    assert "Oslo" not in str(copy.listed(kind="profile"))


def test_chat_is_neither_followed_nor_taken_for_a_conflict(ada):
    for text in (
        "Mel: We took Oscar to the park. It was fun!",
        "Mel: Oscar hid his bone",
        "Mel: The park was fun!",
    ):
        ada.save(text)
    found = ada.search("Which park did we visit on Sunday?")
    assert [("park" in hit["text"], "conflicts_with" in hit) for hit in found] == [(True, False)] * 2


def test_an_earlier_question_is_no_hop(ada):
    for text in ("The author of Emma is Jane Austen", "user: Where was Jane Austen born?"):
        ada.save(text)
    assert "born" not in ada.ask("Who is the author of Emma married to?")
