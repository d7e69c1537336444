"""The measures of harm: blind steps, and the tasks for a real model."""

from contextlib import closing

from agentmem_bench.datasets.small_tasks import tasks
from agentmem_bench.scripted import MODEL
from agentmem_bench.tasks import attempt
from agentmem_cli.replaying.blind import BlindSteps, needs
from agentmem_kv.http_client import Client
from tests.samples import call, calls, lookup, recall, says


def test_a_need_is_a_rare_word_that_only_a_tool_result_gave():
    request = {
        "messages": lookup("ORD-1217 went to depot_north by TRK00042 today, see getRate", "Find ORD-1217")
    }
    reply = says("ORD-1217 left today, says getRate.", call("save", row={"at": ["depot_north", "new_word"]}))
    assert needs(request, reply) == ["depot_north", "getRate"]


def test_a_step_is_blind_if_the_prompt_lacks_one_of_its_needs():
    steps, prompt = BlindSteps(), {"messages": lookup("depot_north")}
    for needed in (["depot_north"], ["depot_north", "getRate"], []):
        steps.admit(needed, prompt)
    assert str(steps) == "1 of 2 (50.0%)"


def test_tasks_are_judged_by_their_answers_and_count_hidden_rounds(agent, engine):
    count, edit = tasks()[2], tasks()[-1]
    wrong, right = (
        calls(call("edit_file", path="fees.py", old_text="+ 135", new_text=text))
        for text in ("* 999", "+ 999")
    )
    scripts = [(count, [says("There were 112.")]), (edit, [wrong]), (edit, [right])]
    with closing(Client(engine.url)) as direct:
        solved = []
        for task, replies in scripts:
            engine.replies.extend(replies)
            solved.append(attempt(direct, MODEL, task).solved)
    assert solved == [False, False, True]
    engine.replies.extend([calls(recall(grep="refunded")), says("There were 12.")])
    outcome = attempt(agent.stack.client, MODEL, count)
    assert (outcome.solved, outcome.engine_calls) == (True, 2)
