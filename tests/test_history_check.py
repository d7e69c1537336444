"""The check of a fault run must notice each broken promise."""

import pytest

from agentmem_bench.faults.history import Attempt, Fault, History
from tests.samples import TOOLS, result, says, user

REFERENCE = "0123456789ab"


def prompt(messages, **changes):
    return {"messages": messages, "tools": TOOLS, "cache_salt": "salt"} | changes


def sound():
    first = [user("Go"), result(f"[Excerpt of mem://{REFERENCE}]")]
    prompts = [
        [first],
        [second := [*first, says("Done"), user("More")], [*second, result("Recalled", "own1")]],
    ]
    attempts = [
        Attempt(
            str(at),
            "talk",
            "gateway",
            at,
            at + 1,
            200,
            usage={"rounds": len(each), "degraded": []},
            echo=str(at),
            prompts=[prompt(messages) for messages in each],
        )
        for at, each in enumerate(prompts)
    ]
    return History(
        attempts, [Fault("kill", "retriever", "retriever", 0, 9), Fault("stall", "gateway", "gateway", 0, 9)]
    )


def broken(history, stored=(REFERENCE,)):
    return {name for name, found in history.violations(stored.__contains__).items() if found}


def test_a_sound_history_passes_unless_a_reference_is_lost():
    assert (broken(sound()), broken(sound(), ())) == (set(), {"Lossless"})


@pytest.mark.parametrize(
    ("change", "promise"),
    [
        ({"prompts": [prompt([user("Else")])], "usage": {"rounds": 1, "degraded": []}}, "Append-only"),
        ({"calls": [{"name": "agentmem_recall", "arguments": "{}"}]}, "Invisible"),
        ({"calls": [{"name": "save", "arguments": '{"text": "a"}'}], "expected": "b"}, "Invisible"),
        ({"echo": ""}, "Invisible"),
        ({"status": 0}, "Never in the way"),
        ({"status": 503, "retry_after": True, "expected": "a"}, "Never in the way"),
        ({"ended": 99}, "Never in the way"),
        ({"usage": {"rounds": 1, "degraded": []}}, "No LLM call builds a view"),
    ],
)
def test_each_fault_is_noticed(change, promise):
    vars((history := sound()).attempts[1]).update(change)
    assert broken(history) == {promise}


@pytest.mark.parametrize("change", [{"tools": TOOLS[::-1]}, {"cache_salt": "other"}])
def test_a_prompt_with_other_tools_or_another_salt_does_not_extend_the_last(change):
    history = sound()
    history.attempts[0].prompts[0].update(change)
    assert broken(history) == {"Append-only"}
