"""An engine that cuts a prompt to its window, and does not say so."""

import json

import pytest

from agentmem_bench.scripted import ScriptedEngine
from agentmem_kv.tokens import ESTIMATE
from tests.samples import prose, says, steps, user


def cutting(window_tokens):
    def reply(body):
        tokens = ESTIMATE.count(json.dumps([message["content"] for message in body["messages"]]))
        choice = {
            "index": 0,
            "message": says("Whole." if tokens < window_tokens else "Cut."),
            "finish_reason": "stop",
        }
        return {
            "choices": [choice],
            "usage": {"prompt_tokens": min(tokens, window_tokens), "completion_tokens": 2},
        }

    return reply


@pytest.mark.parametrize("window_tokens", [4096, 4000])
def test_the_prompt_is_fitted_to_the_window_that_the_engine_has(start, window_tokens):
    agent, replies = start(), [cutting(window_tokens)] * 2
    for rounds, task in ((2, "Go."), (1, "Go on.")):
        assert agent.chat([user(task), *steps(60)], *replies)["content"] == "Whole."
        assert len(agent.prompts) == rounds


def test_what_cannot_be_fitted_or_has_been_streamed_fails_with_the_cause(start):
    agent, replies = start(), [cutting(4096)] * 3
    streamed = agent.post([user("Go."), *steps(60)], *replies, stream=True)
    whole = agent.post([user(prose(200))], *replies)
    assert (whole.status, [b"silently dropped" in one.content for one in (streamed, whole)]) == (
        400,
        [True] * 2,
    )


@pytest.mark.parametrize(("listed", "rounds"), [(None, 2), (60_000, 1)])
def test_an_odd_count_tells_of_a_cut_only_if_the_engine_lists_no_window(start, listed, rounds):
    with ScriptedEngine(max_model_len=listed) as engine:
        engine.default = cutting(3000)
        start(upstream=engine.url).chat([user("Go."), *steps(60)])
        assert len(engine.received) == rounds
