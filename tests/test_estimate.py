"""`agentmem-kv estimate`, on made-up transcripts."""

import json
import re

import pytest

from agentmem_bench.scripted import ScriptedEngine
from agentmem_cli.estimate import hardware
from tests.samples import orders_json, prose
from tests.test_command import run

SECRET = "plumtree"


def listing(seed):
    lines = prose(12, seed).replace(". ", ".\n").split("\n")
    return "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, 1))


def claude(name, steps=12):
    """It reads files and lists orders, and its last reply quotes an order that no view shows."""

    def record(kind, at, content, **more):
        message = {"role": kind, "content": content, **more}
        return {
            "type": kind,
            "sessionId": name,
            "timestamp": f"2026-03-01T09:{at:02}:00Z",
            "message": message,
        }

    yield record("user", 0, f"Tidy up the {SECRET} of {name}.")
    for at in range(steps):
        call, text = {"name": "Read", "input": {"file_path": f"/{SECRET}/{at}.md"}}, listing(f"{name}{at}")
        if at == steps - 1:
            call, text = {"name": "list_orders", "input": {}}, orders_json()
        yield record(
            "assistant",
            at,
            [{"type": "tool_use", "id": f"t{at}"} | call],
            id=f"m{at}",
            usage={"output_tokens": 200},
        )
        yield record("user", at, [{"type": "tool_result", "tool_use_id": f"t{at}", "content": text}])
    quoted = " ".join(re.findall(r"ORD-11\d\d", text))
    yield record("assistant", steps, [{"type": "text", "text": f"See {quoted}."}], id="last")


def codex():
    def item(**payload):
        return {"type": "response_item", "timestamp": "2026-03-01T09:00:00Z", "payload": payload}

    yield {"type": "session_meta", "payload": {"id": "c1"}}
    yield item(type="message", role="user", content=[{"type": "input_text", "text": "Read it."}])
    yield item(type="function_call", call_id="c", name="exec_command", arguments='{"cmd": "nl -ba a.md"}')
    yield item(type="function_call_output", call_id="c", output=listing(0))
    yield item(type="message", role="assistant", content=[{"type": "output_text", "text": "Done."}])


def save(path, records, end=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in records) + end)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    save(home / f".claude/projects/{SECRET}/one.jsonl", claude("one"))
    save(home / f".claude/projects/{SECRET}/cut.jsonl", claude("two"), '{"type": "user", "mess')
    save(home / ".codex/sessions/2026/rollout.jsonl", codex())
    save(home / ".codex/sessions/2026/future.jsonl", [{"kind": "of a later version"}])
    return home


def test_it_finds_this_machine_s_transcripts_names_the_bad_ones_and_writes_a_page_without_their_text(
    home, tmp_path
):
    page = tmp_path / "estimate.html"
    done = run(
        "estimate", "--html", str(page), "--people", "6", HOME=str(home), HF_HOME=str(tmp_path), COLUMNS="120"
    )
    assert done.returncode == 0, done.stderr
    for words in (
        "3 sessions with 28 steps",
        "cut.jsonl: line 27 is cut off",
        "future.jsonl",
        "Tokens were estimated",
        "Views of",
    ):
        assert words in done.stdout
    assert re.search(r"Blind steps +0 +2 of 2", done.stdout)
    text = page.read_text()
    assert (text.count("<polyline"), SECRET in text, "jsonl" in text, "http" in text) == (
        2,
        False,
        False,
        False,
    )


@pytest.mark.real
def test_its_tokens_and_blind_steps_are_the_replay_benchmark_s(home):
    table = run("bench", "replay", "--data", str(home), "--arm", "gateway").stdout
    found = json.loads(run("estimate", str(home), "--json").stdout)
    for arm in ("direct", "gateway"):
        rows = re.findall(rf"\| {arm.title()} \| ([\d,]+).*?\| ([\d,]+).*?\| (\d+) of", table)
        sums = [sum(int(cell.replace(",", "")) for cell in column) for column in zip(*rows, strict=True)]
        assert sums == [
            found[arm].get(name, 0) for name in ("prompt_tokens", "uncached_tokens", "blind_steps")
        ]
    saved = found["gateway"]["saved_tokens"]
    assert (saved["views"] > 0, saved["shorter_forms"] > 0, -300 * 28 < saved["recall"] < 0) == (
        True,
        True,
        True,
    )
    assert found["gateway"]["people"] >= found["direct"]["people"] > 0


def test_with_no_transcript_it_says_where_it_looked(tmp_path):
    done = run("estimate", HOME=str(tmp_path))
    assert (
        done.returncode,
        f"{tmp_path}/.claude/projects and {tmp_path}/.codex/sessions" in done.stderr,
    ) == (1, True)
    assert "h100, " in run("estimate", "--gpu", "abacus").stderr


def test_an_engine_s_size_and_speed_are_read_from_its_metrics():
    usual = hardware.preset("H100")
    with ScriptedEngine(max_model_len=50_000) as engine:
        with pytest.raises(Exception, match="Use --gpu"):
            hardware.of_engine(engine.url, "", usual)
        engine.pages["/metrics"] = 'vllm:cache_config_info{engine="0",kv_cache_size_tokens="90000"} 1.0\n'
        new = hardware.of_engine(engine.url, "", usual)
        engine.pages["/metrics"] += (
            'vllm:prompt_tokens_by_source_total{source="local_compute"} 1e6\n'
            "vllm:request_prefill_time_seconds_sum 50\n"
            "vllm:inter_token_latency_seconds_sum 20\nvllm:inter_token_latency_seconds_count 1000\n"
        )
        used = hardware.of_engine(engine.url, "", usual).hardware
    assert (new.window_tokens, new.hardware.cache_tokens, new.hardware.prefill_s) == (
        50_000,
        90_000,
        usual.hardware.prefill_s,
    )
    assert (used.prefill_s, used.iteration_s, engine.received) == (50e-6, 0.02, [])
