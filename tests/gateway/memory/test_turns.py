"""What is worth a prompt's room: a question with its answer, and nothing that is beside the point."""

import pytest

from agentmem_hooks.sending import ROUTE
from tests.samples import call, calls, recall, result, says, user

PROBLEM = "The invoice export crashes with a KeyError on currency"
FIX = "Legacy rows lack that column. Backfill them with migration 0042."
OTHER_WORK = [
    ("Rename the sidebar component", "It is called Drawer now, in all six places."),
    ("Write a commit message", "Rename Sidebar to Drawer in the storefront"),
    ("Why is the nightly backup slow?", "It compresses on one core. Pass -T0 to zstd."),
]


def observe(member, session, *messages, day=1):
    """Each message is a role with its text, and perhaps more fields."""
    listed = [
        {"role": role, "text": text, "time_ms": day * 86_400_000 + at} | (more[0] if more else {})
        for at, (role, text, *more) in enumerate(messages)
    ]
    body = {"scope": member.scope, "session": session, "messages": listed, "shared": True}
    assert member.agent.stack.client.request("POST", ROUTE, body, member.headers).status == 200


def injected(member, prompt):
    member.ask(prompt)
    return "".join(each["content"] for each in member.agent.seen if each["role"] == "tool")


@pytest.fixture
def team(ada, bob):
    for number, (prompt, answer) in enumerate(OTHER_WORK):
        observe(ada, f"other {number}", ("user", prompt), ("assistant", answer))
    return ada, bob


def test_a_colleague_s_problem_comes_with_its_answer_and_nothing_else(team):
    ada, bob = team
    work = [user(PROBLEM), says("Let me look.", call("Read", file_path="export.py"))]
    ada.chat([*work, result("def invoice_export(): return row['currency']")], says(FIX), visibility="shared")
    for member in (bob, ada):
        shown = injected(member, "The invoice export crashes with a KeyError, on currency again")
        assert [line.strip() for line in shown.splitlines()[2::2]][:2] == [
            f"user: {PROBLEM}",
            f"assistant: {FIX}",
        ]
        assert not any(word in shown for word in ("Let me look", "def invoice_export", "Drawer", "zstd"))


def test_the_very_same_prompt_leads_to_its_earlier_answer(team):
    ada, _ = team
    ada.chat([user(PROBLEM)], says(FIX), session="monday")
    shown = injected(ada, PROBLEM)
    assert (FIX in shown, PROBLEM in shown) == (True, False)


def test_a_newer_answer_goes_first_and_each_has_its_date(team):
    ada, bob = team
    observe(ada, "old", ("user", "Which port has the staging database?"), ("assistant", "Port 5432."), day=10)
    observe(
        ada,
        "new",
        ("user", "Staging database: which port, again?"),
        ("assistant", "It moved to 6543."),
        day=40,
    )
    shown = injected(bob, "Which port has the staging database?")
    assert shown.index("1970-02-10") < shown.index("6543") < shown.index("1970-01-11") < shown.index("5432")


@pytest.mark.parametrize("prompt", ["Write a commit message", "ok, commit and push", "Fix it", "yes"])
def test_a_prompt_that_only_steers_gets_nothing(team, prompt):
    ada, bob = team
    ada.save("The message queue is RabbitMQ")
    assert injected(bob, prompt) == ""


def test_what_was_saved_about_the_routine_is_given(team):
    ada, bob = team
    ada.save(rule := "A commit message starts with a verb", kind="procedure")
    observe(ada, "tests", ("user", "How do I run the tests?"), ("assistant", "With `just check`."))
    assert rule in injected(bob, "Write a commit message")
    assert "just check" in injected(bob, "How can I run the tests?")


@pytest.mark.parametrize(
    "made",
    [
        call("Read", file_path="/repo/limits.py"),
        call("bash", command="cd repo && sed -n 1,40p limits.py"),
        call("exec_command", cmd="rg -n MAX_PARCEL_KG"),
        call("Grep", pattern="MAX_PARCEL_KG"),
        call("shell", command="git show HEAD:limits.py"),
        call("shell", command="cat limits.py" + " " * 300),
    ],
    ids=range(6),
)
def test_a_file_s_old_text_is_found_by_a_search_but_not_injected(ada, made):
    ada.chat([user("Look"), calls(made), result("MAX_PARCEL_KG = 31")])
    assert "= 31" in ada.found("MAX_PARCEL_KG")[0]
    assert injected(ada, "What is MAX_PARCEL_KG for parcels?") == ""


def test_an_answer_is_not_put_down_to_another_question(team):
    ada, bob = team
    said = [("user", PROBLEM), ("assistant", FIX), ("user", "Why is the nightly backup slow?")]
    # The second prompt is stored only once, and moves on to the last session that said it.
    observe(ada, "first", *said, ("assistant", "The disk is shared."), day=2)
    observe(ada, "second", said[2], day=3)
    shown = injected(bob, "The invoice export crashes on currency")
    assert (FIX in shown, "disk is shared" in shown) == (True, False)


def test_a_private_answer_does_not_come_with_a_shared_prompt(team):
    ada, bob = team
    observe(ada, "work", ("user", PROBLEM), ("assistant", FIX))
    (answer,) = ada.search("Backfill")
    ada.call("PATCH", f"/{answer['id']}", {"visibility": "private"})
    assert "Backfill" not in injected(bob, "The invoice export crashes on currency")
    assert "Backfill" in injected(ada, "The invoice export crashes on currency, again")


def test_recall_gives_turns_too(team):
    _, bob = team
    bob.chat([user("Hello")], calls(recall(ref="memory", query="nightly backup")), says("Done."))
    assert "Pass -T0 to zstd" in bob.agent.seen[-1]["content"]


def test_an_answer_that_was_edited_stays_with_its_question(team):
    ada, bob = team
    observe(ada, "work", ("user", PROBLEM), ("assistant", FIX))
    (answer,) = ada.search("Backfill")
    ada.call("PATCH", f"/{answer['id']}", {"text": "assistant: Run migration 0043."})
    assert "0043" in injected(bob, "The invoice export crashes on currency")
