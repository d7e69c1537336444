"""Folding for the sake of a cache that agents share."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.crowding import LARGE, LEAST, SMALL
from tests.gateway.wire.dialects import DIALECTS
from tests.test_command import run
from tests.waiting import until


@pytest.mark.parametrize("path", DIALECTS)
def test_agents_that_evict_each_other_fold_and_then_stay_cached(team, path):
    crowded = team(SMALL)
    crowded.work(30, path=path)
    assert crowded.prefill_share < 1 / 3
    folds_of = [sum(folded for agent, folded in crowded.log if agent == number) for number in range(6)]
    assert 1 <= min(folds_of) <= max(folds_of) <= 4


def test_the_engine_s_usage_alone_is_enough(team):
    crowded = team(SMALL, metrics=False)
    crowded.work(30)
    assert crowded.prefill_share < 1 / 3


def test_the_engine_s_size_alone_is_enough(team):
    crowded = team(SMALL)
    crowded.engine.tells_cached = False
    crowded.work(30)
    assert crowded.prefill_share < 1 / 3
    assert "evicted_prefill_tokens" not in crowded.figures


@pytest.mark.real
def test_replicas_need_not_agree(team, postgres):
    crowded = team(SMALL, replicas=2, database_url=postgres.create("crowded"), internal_token="token")
    crowded.work(30)
    assert crowded.prefill_share < 1 / 3


def test_with_room_nothing_folds_even_if_the_engine_loses_its_cache(team):
    roomy = team(LARGE)
    roomy.work(20)
    roomy.cache.clear()
    roomy.work(10)
    figures = roomy.figures
    assert (roomy.folds, figures["under_pressure"], figures["budget_tokens"]) == (0, False, 45_000)
    assert (figures["active_conversations"], figures["evicted_prefill_tokens"]) == (6, 0)
    assert figures["conversations_that_fit"] == pytest.approx(
        0.9 * LARGE / figures["held_tokens"] * 6, rel=0.1
    )


def test_a_lower_tier_that_keeps_the_prefixes_is_room(team):
    tiered = team(SMALL)
    tiered.cache.capacity_tokens = LARGE
    tiered.work(30)
    assert tiered.folds == 0


def test_a_least_budget_at_the_context_budget_turns_it_off(team):
    crowded = team(SMALL, min_context_budget=45_000)
    crowded.work(20)
    assert (crowded.folds, crowded.figures["under_pressure"]) == (0, False)
    assert "min_context_budget" in crowded.figures["reason"]


def test_a_model_that_cannot_recall_loses_nothing_to_pressure(team):
    crowded = team(SMALL)
    crowded.work(20, tool_choice="none")
    assert crowded.figures["evicted_prefill_tokens"] > SMALL
    assert crowded.folds == 0


def test_the_budget_keeps_to_its_least_does_not_swing_and_rises_when_agents_leave(team):
    crowded = team(20_000)
    crowded.work(12)
    budgets = []
    for _ in range(15):
        crowded.work(1)
        budgets.append(crowded.figures["budget_tokens"])
    assert set(budgets) == {LEAST}
    crowded.work(15, agents=[0])
    folds = crowded.folds
    crowded.work(10, agents=[0])
    assert (crowded.folds, crowded.figures["under_pressure"]) == (folds, False)


def test_top_doctor_and_the_metrics_tell_the_budget_and_why(team):
    crowded = team(SMALL)
    crowded.work(20)
    stack, figures = crowded.stacks[0], crowded.figures
    assert LEAST < figures["budget_tokens"] < SMALL / 5
    assert 0 < figures["evicted_prefill_tokens"] < crowded.cache.uncached_tokens
    assert figures["conversations_that_fit"] < 6 < figures["conversations_that_fit_folded"]

    def samples():
        families = text_string_to_metric_families(stack.client.request("GET", "/metrics").content.decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    until(lambda: samples()["agentmem_gateway_cache_budget_tokens"] == figures["budget_tokens"])
    assert samples()["agentmem_gateway_pressure_folds_total"] == crowded.folds
    assert samples()["agentmem_gateway_evicted_prefill_tokens_total"] == figures["evicted_prefill_tokens"]
    breaks = [request.get("prefix_break") for request in stack.client.call("/ui/api/overview")["requests"]]
    assert {broken["cause"] for broken in breaks if broken} == {"cache_pressure"}
    for command in (["top", "--once"], ["doctor", "--upstream", crowded.engine.url]):
        crowded.work(1)
        shown = run(*command, "--url", stack.url, COLUMNS="200").stdout
        assert "so each gets a fair share" in shown
        assert "such conversations, or" in shown
