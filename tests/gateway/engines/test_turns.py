"""Taking turns at one engine, through a real gateway."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agentmem_bench.scripted import MODEL
from tests.crowding import CACHE_TOKENS, CHAT, Gated, crowd_on, task
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import calls, recall, says, step, user
from tests.test_command import run
from tests.waiting import until

HELD = "x-agentmem-held-ms"


@pytest.fixture(scope="module")
def shared():
    with crowd_on([Gated()], keep_alive_s=0.2, max_waiting_requests=4) as crowd:
        yield crowd
        assert "Traceback" not in crowd.stack.log


@pytest.fixture
def crowd(shared):
    yield shared
    shared.reset()


@pytest.fixture(scope="module")
def shared_hasty():
    with crowd_on([Gated()], max_hold_s=0.5, keep_alive_s=0.1, min_context_budget=4000) as crowd:
        yield crowd


@pytest.fixture
def hasty(shared_hasty):
    yield shared_hasty
    shared_hasty.reset()


@contextmanager
def connection(crowd, path, body):
    """A request of Bob's, whose answer is read as it comes."""
    url, content = urlsplit(crowd.stack.url), json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nhost: {url.netloc}\r\nauthorization: Bearer bob\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(content)}\r\n\r\n"
    with socket.create_connection((url.hostname, url.port), 20) as line:
        line.sendall(head.encode() + content)
        with line.makefile("rb") as lines:
            yield lines


def test_with_room_nobody_is_held(crowd):
    crowd.occupy(share=0.2)
    response = crowd.ask(task("second", 0.2)).result()
    assert (response.headers[HELD], response.json()["usage"]["agentmem"].get("held_ms", 0)) == ("0", 0)


@pytest.mark.parametrize("mode", ["auto", "off"])
@pytest.mark.parametrize("path", DIALECTS)
def test_a_request_that_would_evict_another_waits_and_is_told_how_long(crowd, path, mode):
    crowd.occupy()
    waiting = crowd.queue("second", path=path, headers={"x-agentmem-mode": mode})
    assert crowd.arrived == ["holder"]
    crowd.release()
    response = waiting.result()
    assert (response.status, crowd.arrived) == (200, ["holder", "second"])
    assert int(response.headers[HELD]) > 0
    if mode == "auto":
        assert response.json()["usage"]["agentmem"]["held_ms"] == int(response.headers[HELD])


def test_a_request_that_only_passes_through_waits_too(crowd):
    crowd.occupy()
    with ThreadPoolExecutor() as threads:
        body = {"model": MODEL, "prompt": task("second")["content"]}
        waiting = threads.submit(crowd.post, "/v1/completions", body)
        crowd.until_waiting(1)
        crowd.release()
    assert int(waiting.result().headers[HELD]) > 0


def test_a_small_request_passes_the_queue(crowd):
    crowd.occupy()
    crowd.queue("second")
    assert crowd.ask(user("title: Name this chat.")).result().headers[HELD] == "0"


def test_hidden_rounds_keep_the_seat(crowd):
    crowd.engine.replies.extend([calls(recall(grep="box")), says("Done.")])
    crowd.occupy()
    waiting = crowd.queue("second")
    crowd.release()
    assert (waiting.result().status, crowd.arrived) == (200, ["holder", "holder", "second"])


def test_no_client_jumps_the_queue(crowd):
    crowd.occupy()
    crowd.queue("second")
    pushy = crowd.queue(
        "third", priority=-100, headers={"x-vllm-priority": "-100", "x-data-parallel-rank": "1"}
    )
    crowd.release()
    assert (pushy.result().status, crowd.arrived) == (200, ["holder", "second", "third"])
    got = crowd.engine.received[-1]
    assert not {"priority", "x-vllm-priority", "x-data-parallel-rank"} & {*got.body, *got.headers}


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_loses_its_place(crowd, stream):
    holder = crowd.occupy()
    with connection(crowd, CHAT, crowd.body(task("second"), stream=stream)):
        crowd.until_waiting(1)
    crowd.until_waiting(0)
    crowd.release()
    assert (holder.result().status, crowd.arrived) == (200, ["holder"])


@pytest.mark.parametrize(
    ("path", "sign"),
    [
        (CHAT, b": waiting"),
        ("/v1/messages", b"event: ping"),
        ("/v1/responses", b"event: response.in_progress"),
    ],
)
def test_a_waiting_client_gets_keep_alives_in_its_own_form(crowd, path, sign):
    crowd.occupy()
    with connection(crowd, path, crowd.body(task("second"), path=path, stream=True)) as lines:
        assert b" 200 " in next(lines)
        signs = (line for line in lines if line.startswith(sign))
        assert next(signs) == next(signs)
    assert crowd.arrived == ["holder"]


@pytest.mark.parametrize("path", DIALECTS)
def test_the_official_sdk_reads_a_stream_that_was_held(hasty, path):
    crowd = hasty
    crowd.occupy()
    request, before = crowd.body(task("second"), path=path), crowd.figures["overdue_requests"]
    message = DIALECTS[path].ask(crowd.stack.url, request, stream=True)
    assert crowd.figures["overdue_requests"] == before + 1
    assert message == DIALECTS[path].ask(crowd.stack.url, crowd.body(user("Hi."), path=path), stream=True)


def test_past_the_most_waiters_comes_a_429_but_not_for_another_owner(crowd):
    crowd.occupy()
    for number in range(4):
        crowd.queue(f"agent {number}")
    refused = crowd.ask(task("one more")).result()
    assert (refused.status, int(refused.headers["retry-after"]) >= 1) == (429, True)
    assert "max_waiting_requests" in refused.json()["error"]["message"]
    other = crowd.queue("bob's", key="bob")
    crowd.release()
    assert other.result().status == 200


def test_the_operator_sees_who_waits(crowd):
    crowd.occupy()
    waiting = [crowd.queue("second", key="bob"), crowd.queue("third", key="eve")]
    seats = [(seat["owner"], seat["state"]) for seat in crowd.figures["seats"] if seat["state"] != "idle"]
    assert seats == [("ada", "running"), ("bob", "waiting"), ("", "waiting")]

    def samples():
        families = text_string_to_metric_families(crowd.admin("GET", "/metrics").content.decode())
        return {sample.name: sample.value for family in families for sample in family.samples}

    until(lambda: samples()["agentmem_gateway_cache_waiting_requests"] == 2)
    before = samples()["agentmem_gateway_held_seconds_count"]
    shown = run("top", "--once", "--url", crowd.stack.url, "--key", "root", COLUMNS="200").stdout
    assert ("(bob 1)" in shown, "so another would help" in shown, "eve" in shown.split()) == (
        True,
        True,
        False,
    )
    crowd.release()
    assert [each.result().status for each in waiting] == [200, 200]
    assert samples()["agentmem_gateway_held_seconds_count"] == before + 2


def test_agents_that_would_evict_each_other_stay_cached_with_no_fold():
    def work(crowd, number):
        history = [task(f"agent {number}", 0.3)]
        for at in range(12):
            response = crowd.ask(*history).result()
            assert not response.json()["usage"]["agentmem"].get("folded")
            history += step(100 * number + at, paragraphs=1)

    with crowd_on([engine := Gated(speed=1)]) as crowd, ThreadPoolExecutor(6) as agents:
        engine.default = step(0)[0]
        list(agents.map(work, [crowd] * 6, range(6)))
        assert crowd.figures["held_requests"] >= 3
        assert engine.gpu.uncached_tokens < engine.gpu.prompt_tokens / 4


def test_where_requests_keep_getting_no_seat_in_time_one_goes_folded(hasty):
    crowd = hasty
    for name in ("holder", "late", "later"):
        crowd.occupy(name)
    history = [user("long: Check all."), *(each for at in range(30) for each in step(at, paragraphs=8))]
    usage = crowd.ask(*history).result().json()["usage"]
    assert (usage["agentmem"]["held_ms"] >= 500, usage["agentmem"]["folded"]) == (True, True)
    assert usage["prompt_tokens"] < CACHE_TOKENS * 0.4


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_without_the_monitor_nobody_waits_and_then_it_learns_the_seats_again(crowd, fault):
    crowd.occupy()
    waiting, monitor = crowd.queue("second"), crowd.stack.service_pid("kv_monitor")
    os.kill(monitor, fault)
    assert waiting.result().status == 200
    if fault == signal.SIGSTOP:
        os.kill(monitor, signal.SIGCONT)

    def states():
        seats = crowd.admin("GET", "/v1/kv").json().get("pressure", {}).get("seats", ())
        return [seat["state"] for seat in seats if seat["state"] != "idle"]

    until(lambda: states() == ["running"] and crowd.figures.get("room_tokens"))
    crowd.queue("third")
