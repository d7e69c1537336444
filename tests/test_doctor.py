"""The doctor's check of the engine's parsers. tests/real shows that vLLM's parsers read the same samples."""

import pytest

from agentmem_cli import parsers
from tests.model_replies import CALLS
from tests.samples import call, calls, says
from tests.test_command import run

CALLED = calls(call("get_weather", city="Oslo"))


def findings(message, finish_reason="stop"):
    return {
        each.subject: each for each in parsers.examine({"message": message, "finish_reason": finish_reason})
    }


@pytest.mark.parametrize(("parser", "text"), CALLS.items())
def test_a_call_that_came_back_as_text_names_its_parser(parser, text):
    (found,) = findings(says(text)).values()
    assert (found.verdict, found.text.split()[-1]) == ("fail", parser)


@pytest.mark.parametrize(
    ("message", "finish_reason", "verdicts"),
    [
        (CALLED, "tool_calls", {"Tool parser": "ok"}),
        (CALLED | {"reasoning": "Hm."}, "tool_calls", {"Tool parser": "ok", "Reasoning parser": "ok"}),
        (
            CALLED | {"content": "Hm.</think>"},
            "tool_calls",
            {"Tool parser": "ok", "Reasoning parser": "fail"},
        ),
        (says("") | {"reasoning": CALLS["hermes"]}, "stop", {"Reasoning parser": "fail"}),
        (says("") | {"reasoning": "Hm"}, "length", {"Tool parser": "note", "Reasoning parser": "ok"}),
        (says("It is sunny."), "stop", {"Tool parser": "note"}),
    ],
)
def test_thinking_is_told_from_a_reply(message, finish_reason, verdicts):
    assert {name: each.verdict for name, each in findings(message, finish_reason).items()} == verdicts


def test_the_command_fails_on_wrong_parsers(engine, stack):
    engine.replies.clear()
    engine.replies.extend([says("Hi")] * 4 + [says(f"<think>Hm.</think>{CALLS['qwen3_xml']}")])
    done = run("doctor", "--upstream", engine.url, "--url", stack.url)
    assert done.returncode == 1
    assert "ENGINE_TOOL_PARSER in compose) to qwen3_xml" in done.stdout
    assert "ENGINE_REASONING_PARSER in compose) to qwen3" in done.stdout
