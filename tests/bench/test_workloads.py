import json

import pytest

from agentmem_bench.datasets import longmemeval_v2
from agentmem_bench.scripted import Raw, calling
from agentmem_bench.suite import arms, matrix, workloads
from agentmem_bench.suite.bfcl import Episode
from agentmem_bench.suite.ground_truth import GroundTruth
from agentmem_bench.suite.sender import Sender
from agentmem_kv.errors import AgentMemError
from tests.bench import fixtures
from tests.samples import TOOLS, lookup, orders_json, says, user

EVERYONE = {"models": ["m"], "arms": ["a"]}


@pytest.fixture
def sender(engine):
    engine.replies.clear()
    engine.received.clear()
    return Sender(arms.Arm(engine.url), {"model": "m"})


def test_the_projection_keeps_twelve_trajectories_of_six_short_states(tmp_path):
    fixtures.longmemeval_v2(tmp_path, paragraphs=6)
    projected, full = (
        longmemeval_v2.questions(tmp_path, projected=each)[0].request()["messages"][-1]["content"]
        for each in (True, False)
    )
    assert [projected.count(each) for each in ("# Trajectory", "## State", "Footer")] == [12, 72, 0]
    assert [full.count(each) for each in ("# Trajectory", "## State", "Footer")] == [14, 112, 112]


def test_failed_requests_score_nothing_and_judged_questions_stand_apart(tmp_path, engine, sender):
    spec = matrix.LongMemEval(kind="longmemeval_v2", **EVERYONE)
    engine.replies.extend([says(r"\boxed{lever 1 0}"), Raw(400, [b"{}"]), says("Nothing")])
    scores = workloads.of_longmemeval(spec, fixtures.longmemeval_v2(tmp_path), 1).run(sender, tmp_path)
    assert [(each.id, each.value) for each in scores] == [("q1", 1), ("q2", 0), ("q3", None)]
    assert [(each.status, each.ttft_ms is None) for each in sender.requests] == [
        (200, False),
        (400, True),
        (200, False),
    ]
    assert json.loads((tmp_path / "replies.json").read_text())["q3"] == "Nothing"


@pytest.mark.parametrize(("question", "last_role"), [("before", "tool"), ("after", "user")])
def test_locomo_is_sampled_from_one_half_in_either_order(tmp_path, engine, sender, question, last_role):
    spec = matrix.Locomo(kind="locomo", half="other", per_conversation=3, question=question, **EVERYONE)
    engine.replies.extend([says("7")] * 15)
    scores = workloads.of_locomo(spec, fixtures.locomo(tmp_path), 1).run(sender, tmp_path)
    assert [(each.id.split("-")[0], each.value) for each in scores] == [
        (str(number), float(number == 8)) for number in range(6, 11) for _ in range(3)
    ]
    assert {each.body["messages"][-1]["role"] for each in engine.received} == {last_role}


def test_a_recorded_run_is_sent_step_by_step(tmp_path, engine, sender):
    fixtures.write_lines(tmp_path / "mine.jsonl", [{"messages": [*lookup("A result"), says("Recorded.")]}])
    spec = matrix.Replay(kind="replay", files="*.jsonl", **EVERYONE)
    workloads.Replayed(spec, tmp_path).run(sender, tmp_path)
    assert [each.body["messages"] for each in engine.received] == [lookup("A result")[:1], lookup("A result")]
    fixtures.write_lines(tmp_path / "mine.jsonl", [{"turns": []}])
    with pytest.raises(AgentMemError, match="run 1: 'messages'"):
        workloads.Replayed(spec, tmp_path)


def test_hidden_rounds_are_counted(agent):
    agent.engine.replies.append(calling("agentmem_recall", "recall001", lines="1-2"))
    sender = Sender(arms.Arm(agent.stack.url), agent.defaults)
    assert sender.ask({"messages": lookup(orders_json()), "tools": TOOLS}) == "Done."
    (timed,) = sender.requests
    # The scripted engine counts messages as tokens.
    assert (timed.hidden_rounds, timed.hidden_prompt_tokens, timed.prompt_tokens) == (1, 3, 5)


def test_the_ground_truth_goes_call_by_call_and_skips_recall():
    episode = Episode(
        "e",
        [],
        [["Sort it."]],
        [["cd(folder='a')", "sort('b', n=-1)"]],
        {"cd": ["folder"], "sort": ["file", "n"]},
    )
    truth, messages = GroundTruth([episode]), [user("Sort it."), calling("agentmem_recall", "r")]
    for _ in range(3):
        messages.append(truth.reply({"messages": messages}))
    made = [call["function"] for each in messages[2:] for call in each.get("tool_calls", ())]
    assert [(each["name"], json.loads(each["arguments"])) for each in made] == [
        ("cd", {"folder": "a"}),
        ("sort", {"file": "b", "n": -1}),
    ]
    assert truth.reply({"messages": [user("Sort it!")]}).status == 400
