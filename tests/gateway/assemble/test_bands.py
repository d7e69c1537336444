"""Prompt bands, and the prefix doctor."""

import json
import re

import pytest

from agentmem_canonicalizer.bands import Bands
from agentmem_gateway.inspector import line_changes
from tests.gateway.inspector.test_inspector import inspected
from tests.samples import TOOLS, lookup, orders_json, prose, says, steps, tool, user
from tests.test_command import run

TASK = user("Tidy up.")
RULES = prose(6)


def system(text):
    return {"role": "system", "content": text}


def tagged(band, text):
    return f"<agentmem:{band}>{text}</agentmem:{band}>"


@pytest.mark.parametrize(
    ("text", "head", "per_request"),
    [
        (
            f"{tagged('volatile', 'V')}\nA\n{tagged('context', 'C')}\n{tagged('stable', 'S')}\nB",
            "A\nS\nB\n\nC\n\nV",
            [],
        ),
        (
            "A\r\n<agentmem:volatile>\r\nV1\r\n\r\nV2\r\n</agentmem:volatile>\r\nB",
            "A\r\nB\n\nV1\r\n\r\nV2",
            [],
        ),
        (f"It is {tagged('per-request', 'noon')} now.\nB", "It is  now.\nB", ["noon"]),
        (tagged("context", f"C\n{tagged('per-request', 'T')}"), "C", ["T"]),
        (
            "Time: 1\nA\nSkill: x\nSkill: y\nB\ud83c\nTime: 2",
            "A\nB\ud83c\n\nSkill: x\nSkill: y",
            ["Time: 1", "Time: 2"],
        ),
        ("<agentmem:volatile>A</agentmem:context> <agentmem:other>\n\n", None, []),
    ],
)
def test_only_what_is_marked_or_named_moves(text, head, per_request):
    arranged = Bands({"per_request": ["^Time:"], "volatile": ["^Skill:"]}).arrange([text])
    assert (arranged.contents, arranged.per_request) == ({0: head or text}, per_request)


def test_an_edit_to_a_volatile_part_leaves_the_bands_before_it_alone(agent):
    def head(skills):
        agent.chat(
            [system(tagged("volatile", skills)), system(f"{tagged('context', 'Repo')}\nRules"), user("Hi")]
        )
        return agent.seen[:-1]

    assert [head(each) for each in "ab"] == [[system(f"Rules\n\nRepo\n\n{each}")] for each in "ab"]


def test_per_request_text_rides_on_the_newest_message_and_is_never_stored(start):
    agent, messages = start(), lookup(orders_json())
    reply = agent.chat([system(f"{tagged('per-request', 'Nonce zebra1')}\n{RULES}"), *messages])
    first = agent.seen
    response = agent.post(
        [system(f"{tagged('per-request', 'Nonce zebra2')}\n{RULES}"), *messages, reply, user("Thanks")]
    )
    assert first[-1]["content"] == agent.seen[3]["content"] + "\n\nNonce zebra1"
    assert (agent.seen[:3], agent.seen[0], agent.seen[-1]) == (
        first[:3],
        system(RULES),
        user("Thanks\n\nNonce zebra2"),
    )
    assert inspected(agent, response)["steps"][-1]["seen"][-1]["per_request"] == "Nonce zebra2"
    agent.stack.restart()
    detail = inspected(agent, response)
    assert ("zebra" in str(detail), "prefix_break" in detail, len(detail["steps"])) == (False, False, 5)


def diagnosed(agent, first, second, **options):
    agent.chat(first)
    return inspected(agent, agent.post(second, **options))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Current time: 2026-03-01T09:59:58Z", "Current time: 2026-03-01T10:00:01Z", "timestamp"),
        ("Today is Friday, 31 May (UTC).", "Today is Saturday, 1 June (UTC).", "timestamp"),
        ("[1772359198]", "[1772359204]", "timestamp"),
        ("x-session: v=2.1; tag=a41f0;", "x-session: v=2.1; tag=9be77;", "nonce"),
        ("3f2b8c1e-77aa-4c1d is this request's id", "b19d0e44-02fc-49e3 is this request's id", "nonce"),
        ("Skills: baking", "Skills: baking, brewing", "system_prompt_edited"),
    ],
)
def test_the_doctor_finds_the_line_and_a_setting_that_mends_it(agent, old, new, cause):
    history = [user("Hi"), says("Hello"), user(prose(3))]
    detail = diagnosed(
        agent,
        [system(f"Intro\n{old}\n{RULES}"), *history],
        [system(f"Intro\n{new}\n{RULES}"), *history, says("Done."), user("More")],
    )
    broken = detail["prefix_break"]
    assert (broken["cause"], broken["place"], detail["diagnosis"]["text"]) == (
        cause,
        "messages[0], line 2",
        new,
    )
    assert 0.9 < broken["cost_tokens"] / detail["tokens_after"] < 1.1
    if setting := re.search(r"AGENTMEM_BAND_PATTERNS='(.*)'", detail["diagnosis"]["advice"]):
        for line in (old, new):
            assert Bands(json.loads(setting[1])).arrange([f"Intro\n{line}\n{RULES}"]).per_request == [line]
    assert bool(setting) == (cause != "system_prompt_edited")


@pytest.mark.parametrize(
    ("line", "moved"),
    [
        ("Be kind. It is {} UTC. Be brief.", "It is {} UTC."),
        ("You are an agent, the time is {}, and you never delete files.", "the time is {},"),
        ("You work for ACME. Now: {}", "Now: {}"),
        (f"Be {'very ' * 50}kind, note that it is {{}}, and be brief.", "note that it is {},"),
        (f"be {'very ' * 50}kind as it is {{}} and be brief always", "as it is {} and be"),
    ],
)
def test_a_clock_inside_a_line_gets_a_setting_that_moves_only_its_part(agent, line, moved):
    first, second = ([system(f"{line.format(time)}\n{RULES}"), user(time)] for time in ("09:59", "10:00"))
    advice = diagnosed(agent, first, second)["diagnosis"]["advice"]
    bands = Bands(json.loads(re.search(r"AGENTMEM_BAND_PATTERNS='(.*)'", advice)[1]))
    arranged = bands.arrange([f"{line.format('23:15')}\n{RULES}"])
    assert arranged.per_request == [moved.format("23:15")]
    assert arranged.contents == {0: f"{line.replace(moved, '')}\n{RULES}"}


def test_the_doctor_tells_tools_edits_and_trimming_from_mere_growth(agent):
    first, more = [TASK, *steps(4)], steps(5)[-2:]
    masked = [*first[:4], first[4] | {"content": "Masked"}, *first[5:]]
    cases = {
        None: ([*first, *more], {"tools": TOOLS[::-1]}),
        ("tools_changed", "tools"): ([*first, *more], {"tools": [*TOOLS, tool("new")]}),
        ("history_edited", "messages[4]"): ([*masked, *more], {}),
        ("history_edited", "messages[0]"): ([*first[3:], *more], {}),
    }
    for expected, (second, options) in cases.items():
        agent.defaults["user"] += "+"
        broken = diagnosed(agent, first, second, **options).get("prefix_break")
        assert (broken and (broken["cause"], broken["place"])) == expected
    assert "prefix_break" not in diagnosed(
        agent, [system("A cook"), user("Hi")], [system("A pilot"), user("Hi")]
    )
    page = agent.stack.client.request("GET", "/metrics").content.decode()
    assert re.search(r'prefix_break_tokens_total\{cause="history_edited"\} [1-9]', page)


def test_a_fold_is_reported_and_shown(small):
    detail = diagnosed(small, [TASK, *steps(10)], [TASK, *steps(90)])
    assert (detail["prefix_break"]["cause"], detail["steps"][1]["folded"]) == ("fold", True)
    assert [each["text"] for step in detail["steps"] for each in step["seen"]] == [
        each["content"] or "" for each in small.seen
    ]


def test_the_command_names_what_the_engine_lacks(engine, stack):
    engine.replies.clear()
    printed = run("doctor", "--upstream", engine.url, "--url", stack.url).stdout
    assert re.search(
        r"ok +Engine.*note +Cached-token details.*--enable-prompt-tokens-details.*--kv-events-config",
        printed,
        re.DOTALL,
    )
    done = run("doctor", "--upstream", stack.url.replace("/v1", "/wrong/v1"), "--url", stack.url)
    assert (done.returncode, done.stdout.startswith("fail Engine")) == (1, True)


def test_a_part_without_a_type_passes(agent):
    parts = [{"type": "text", "text": "Be brief."}, {"image_url": "https://example.com/a.png"}]
    reply = agent.complete([{"role": "system", "content": parts}, {"role": "user", "content": "Hi"}])
    assert (agent.seen[0]["content"], reply["usage"]["agentmem"]["degraded"]) == (parts, [])


def test_mode_canonical_changes_the_head_and_nothing_else(agent):
    system = {"role": "system", "content": "<agentmem:per-request>10:00</agentmem:per-request>\nBe brief.  "}
    messages = [*lookup(orders_json()), says("Found."), user("And now?")]
    agent.chat([system, *messages], tools=TOOLS[::-1], headers={"x-agentmem-mode": "canonical"})
    assert agent.seen == [system | {"content": "Be brief."}, *messages[:-1], user("And now?\n\n10:00")]
    names = [[each["function"]["name"] for each in tools] for tools in (agent.prompts[0]["tools"], TOOLS)]
    assert names[0] == sorted(names[1])


def test_a_proposed_pattern_takes_no_other_line():
    pattern = line_changes.pattern_for("It is 14:02.", "It is 14:03.")
    assert [bool(re.search(pattern, each)) for each in ("It is 9:10.", "It is vital to ask.")] == [
        True,
        False,
    ]
    assert line_changes.holds_more("You are GPT-4. The time is 14:02.")
