"""A long result that comes again."""

import re

from tests.samples import call, calls, lookup, orders, orders_json, reference, result, says, steps, user

TEXT = orders_json(seed=21)
AGAIN = lookup(TEXT)[1:]
BETWEEN = [calls(call("save", text="x")), result("Saved")]


def shown(message):
    return set(re.findall(r"TRK\d+", message["content"]))


def test_a_view_that_is_in_the_prompt_is_not_shown_twice(agent):
    agent.chat([*lookup(TEXT), *BETWEEN, *AGAIN])
    assert agent.seen[-1]["content"] == f"[{reference(TEXT)} again: the same result as shown at step 1.]"


def test_a_call_repeated_at_once_shows_what_was_not_seen(agent):
    messages = lookup(TEXT)
    for _ in range(3):
        agent.chat(messages := [*messages, *AGAIN])
    parts = [shown(each) for each in agent.seen if each["role"] == "tool"]
    assert all(len(each) > 3 for each in parts)
    assert len(set().union(*parts)) == sum(map(len, parts))


def test_another_need_gets_its_own_evidence(agent):
    agent.chat(
        [
            *lookup(TEXT),
            says("Found."),
            user("Go on."),
            calls(call("list_orders", shop="ORD-1111")),
            result(TEXT),
        ]
    )
    assert orders(seed=21)[111]["tracking"] in shown(agent.seen[-1])
    assert shown(agent.seen[-1]).isdisjoint(shown(agent.seen[2]))


def test_a_view_that_is_folded_away_is_shown_again(small):
    tracking = orders(seed=21)[217]["tracking"]
    for count in range(12, 24):  # At one of these lengths the fold comes with the repeat itself.
        messages = [*lookup(TEXT), *steps(count)]
        small.chat(messages, user=str(count))
        small.chat([*messages, *AGAIN], user=str(count))
        assert sum(tracking in (each["content"] or "") for each in small.seen) == 1


def test_a_reminder_neither_hides_a_repeat_nor_takes_the_question_s_place(agent):
    reminder = user("<system-reminder>9,000 tokens are left.</system-reminder>")
    agent.chat([lookup(TEXT)[0], *BETWEEN, reminder, *AGAIN, reminder | {"content": "<a>8,000</a>"}, *AGAIN])
    first, second = (shown(each) for each in agent.seen if reference(TEXT) in (each["content"] or ""))
    assert (orders(seed=21)[217]["tracking"] in first, len(second - first) > 3) == (True, True)
