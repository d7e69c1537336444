"""Matching results to their calls, and telling people's messages from programs'."""

import pytest

from agentmem_gateway.conversation.history import find_origins, routine_messages
from agentmem_gateway.conversation.tokens import Limits
from agentmem_gateway.wire.chat.messages import read_message
from tests.samples import call, calls, result, says, user


def read(*messages):
    return [*map(read_message, messages)]


@pytest.mark.parametrize(
    ("call_ids", "result_ids", "names"),
    [("ab", "ba", ["second", "first"]), ("aa", "aa", ["first", "second"]), ("ab", "xy", ["first", "second"])],
)
def test_a_result_answers_the_call_with_its_id_or_else_the_next_call(call_ids, result_ids, names):
    step = calls(call("first", call_ids[0]), call("second", call_ids[1]))
    origins = find_origins(read(user("Go"), step, *(result("", call_id) for call_id in result_ids)))
    assert [origin.call.name for origin in origins.values()] == names


def test_a_reminder_does_not_replace_the_question():
    step = [says("Reading.", call("read")), result("")]
    messages = read(user("Find the leak"), *step, user("<note>3 steps left</note>"), *step)
    assert find_origins(messages)[5].question == "Find the leak\n<note>3 steps left</note>"
    assert routine_messages(messages) == {3}


@pytest.mark.parametrize(
    ("limits", "fold_tokens"),
    [
        (Limits(None, None, None, True), None),
        (Limits(8000, None, None, True), 6000),
        (Limits(8000, 20_000, None, True), 7900),
        (Limits(8000, None, 500, False), 7400),
    ],
)
def test_the_size_at_which_a_prompt_is_folded(limits, fold_tokens):
    assert limits.fold_tokens == fold_tokens
