"""Consolidation in the background: its manners on the engine, kills and replicas."""

import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentmem_bench.scripted import MODEL, ScriptedEngine
from agentmem_cli.replaying.prompts import extends
from tests.gateway.memory.conftest import KEYS, Member
from tests.gateway.memory.learning import answer, consolidate, lives_in, texts
from tests.samples import says, user
from tests.waiting import until

EAGER = {"api_keys": KEYS, "consolidation_model": MODEL, "consolidation_idle_s": 0.2}


@pytest.fixture
def engine():
    with ScriptedEngine(max_model_len=60_000) as own:
        yield own


def reading(body):
    return answer(*map(lives_in, re.findall(r"I live in (City\d+)", str(body["messages"]))))


def kill(stack):
    for pid in stack.pids().values():
        os.kill(pid, signal.SIGKILL)
    stack.stop()


def lessons(engine):
    return [each for each in engine.received if "response_format" in each.body]


def test_it_waits_while_an_agent_does_and_then_extends_the_cached_prompt(start, engine):
    ada, release = Member(start(**EAGER), "ada", "team"), threading.Event()
    engine.default = lambda body: (
        reading(body) if "response_format" in body else release.wait(60) and says("Noted.")
    )
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ada.chat, [user("I live in City1")])
        until(lambda: ada.listed())
        time.sleep(1.5)
        assert lessons(engine) == []
        release.set()
        waiting.result()
    until(lambda: ada.listed(kind="fact") == ["user lives in City1"])
    chat, lesson = engine.received
    assert extends(lesson.body, chat.body)
    assert (lesson.body["tool_choice"], lesson.headers["x-session-id"]) == (
        "none",
        chat.headers["x-session-id"],
    )
    metrics = ada.agent.stack.client.request("GET", "/metrics", headers=ada.headers).content.decode()
    assert re.search(
        r'consolidation_tokens_total\{kind="completion"\} [1-9].*consolidation_lag_seconds',
        metrics,
        re.DOTALL,
    )


def test_it_gives_way_to_a_queue_that_only_the_engine_knows_of(start, engine):
    engine.pages["/metrics"], engine.default = 'vllm:num_requests_waiting{engine="0"} 3\n', reading
    ada = Member(start(**EAGER), "ada", "team")
    ada.save("user: I live in City1")
    time.sleep(2)
    assert lessons(engine) == []
    engine.pages["/metrics"] = 'vllm:num_requests_waiting{engine="0"} 0\n'
    until(lambda: ada.listed(kind="fact"))


def test_what_the_cached_prompt_holds_beside_the_episodes_stays_out(start):
    ada = Member(start(**EAGER | {"consolidation_idle_s": 1000}), "ada", "team")
    ada.chat([user("I live in Oslo <private>with a ferret</private>")])
    report = consolidate(ada, answer(lives_in("Oslo"), summary="The user lives in Oslo with a ferret."))
    assert ("ferret" in str(ada.agent.prompts), texts(report)) == (True, ["user lives in Oslo"])


def test_a_tenant_s_budget_holds_across_a_restart(start):
    ada = Member(
        start(**EAGER | {"consolidation_idle_s": 1000, "consolidation_daily_tokens": 5}), "ada", "team"
    )
    for session in "ab":
        ada.save(f"user: I live in Oslo, said {session}", session=session)
    report = consolidate(ada, answer(lives_in("Oslo")))
    assert (
        report["cost"]["calls"],
        report["pending"],
        "consolidation_daily_tokens" in report["stopped"],
    ) == (1, 1, True)
    ada.agent.stack.restart()
    assert consolidate(ada)["cost"]["calls"] == 0
    (eve := ada.beside("eve")).save("user: I live in Oslo")
    assert texts(consolidate(eve, answer(lives_in("Oslo")))) == ["user lives in Oslo"]


def test_a_slow_model_elsewhere_harms_no_request_and_a_kill_loses_no_lesson(start):
    with ScriptedEngine() as apart:
        stuck = threading.Event()
        apart.default = lambda body: stuck.wait(60) and reading(body)
        ada = Member(
            start(**EAGER, consolidation_upstream=apart.url, upstream_api_key="secret"), "ada", "team"
        )
        ada.save("user: I live in City1")
        until(lambda: apart.received)
        assert "City1" in ada.ask("Where do I live?")
        assert "authorization" not in apart.received[0].headers
        kill(ada.agent.stack)
        stuck.set()
        ada.agent.stack.start()
        until(lambda: ada.listed(kind="fact") == ["user lives in City1"], 60)


def test_an_answered_turn_s_episodes_survive_a_kill(start):
    ada = Member(start(api_keys=KEYS), "ada", "team")
    ada.chat([user("Our mascot is a puffin")], says("A fine bird"))
    kill(ada.agent.stack)
    ada.agent.stack.start()
    assert ada.listed() == ["assistant: A fine bird", "user: Our mascot is a puffin"]


@pytest.mark.real
def test_two_gateways_read_each_lesson_once(start, engine, postgres):
    shared = EAGER | {"database_url": postgres.create("lessons"), "internal_token": "same"}
    members = [Member(start(**shared), "ada", "team") for _ in range(2)]
    engine.default = lambda body: time.sleep(0.1) or reading(body)
    for number in range(20):
        members[number % 2].save(f"user: I live in City{number}", session=str(number), time=number)
    until(lambda: len(members[0].listed(kind="fact", history="true")) == 20, 60)
    assert (len(lessons(engine)), members[1].listed(kind="fact")) == (20, ["user lives in City19"])
