"""Several engines behind one gateway."""

import socket
from contextlib import suppress

import pytest

from agentmem_bench.scripted import MODEL, Raw
from tests.crowding import CACHE_TOKENS, Gated, crowd_on, task
from tests.gateway.wire.dialects import DIALECTS
from tests.samples import says, user
from tests.test_command import run
from tests.waiting import until


class Mortal(Gated):
    """It can die with its connections, and come back on the same port."""

    def __init__(self):
        super().__init__()
        self.name, self.is_dead, self._lines = self.url.split("/")[2], False, []
        self._server.verify_request = lambda line, _: not self.is_dead and not self._lines.append(line)

    def die(self):
        self.is_dead = True
        for line in self._lines:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def shared():
    with crowd_on([Mortal(), Mortal()]) as crowd:
        yield crowd
        assert "Traceback" not in crowd.stack.log


@pytest.fixture
def crowd(shared):
    yield shared
    for engine in shared.engines:
        engine.is_dead = False
    shared.reset()
    until(lambda: all(samples_up(shared)))


def samples_up(crowd):
    lines = crowd.admin("GET", "/metrics").content.decode().splitlines()
    return [line.endswith("1.0") for line in lines if line.startswith("agentmem_gateway_engine_up")]


def holder_of(crowd, name):
    (engine,) = [each for each in crowd.engines if name in each.arrived]
    return engine


def test_a_new_conversation_goes_where_there_is_room_and_then_stays_with_its_prefix(crowd):
    answers = [crowd.occupy("first"), crowd.occupy("second")]
    assert holder_of(crowd, "first") is not holder_of(crowd, "second")
    crowd.release()
    assert [each.result().headers["x-agentmem-held-ms"] for each in answers] == ["0", "0"]
    for name in ("second", "second", "first"):
        usage = crowd.ask(task(name), says("Done."), user("Go on.")).result().json()["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] > CACHE_TOKENS / 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", DIALECTS)
def test_an_engine_that_dies_loses_no_request_that_had_not_begun_to_answer(crowd, path, stream):
    answer = crowd.occupy(path=path, stream=stream)
    holder_of(crowd, "holder").die()
    until(lambda: crowd.arrived == ["holder"] * 2)
    crowd.release()
    assert (answer.result().status, b"Done." in answer.result().content) == (200, True)


def test_an_engine_that_was_dead_gets_work_again(crowd):
    crowd.engine.die()
    until(lambda: not all(samples_up(crowd)))
    assert [each["id"] for each in crowd.admin("GET", "/v1/models").json()["data"]] == [MODEL]
    assert crowd.post("/v1/completions", {"model": MODEL, "prompt": "Hi"}).status == 200
    crowd.occupy("first")
    crowd.engine.is_dead = False
    until(lambda: all(samples_up(crowd)))
    assert crowd.ask(task("second")).result(20).status == 200
    assert holder_of(crowd, "second") is crowd.engine


def test_with_all_engines_dead_the_client_is_told_at_once(crowd):
    for engine in crowd.engines:
        engine.die()
    assert crowd.ask(task("first")).result(20).status == 502


def test_a_refusal_is_not_taken_to_another_engine(crowd):
    for engine in crowd.engines:
        engine.default = Raw(400, [b'{"error": {"message": "No such tool"}}'])
    assert (crowd.ask(task("first")).result().status, crowd.arrived) == (400, ["first"])


def test_a_drained_engine_finishes_its_requests_and_gets_no_more(crowd):
    def engines(*arguments):
        return run("engines", *arguments, "--url", crowd.stack.url, "--key", "root")

    answer = crowd.occupy(share=0.2)
    busy = holder_of(crowd, "holder")
    (other,) = set(crowd.engines) - {busy}
    assert crowd.post("/v1/engines/drain", {"name": busy.name}, "ada").status == 403
    assert crowd.admin("POST", "/v1/engines/drain", {"name": busy.name}).status == 200
    assert f"{busy.name}: up, drained, 1 running" in engines("list").stdout
    assert "last engine" in engines("drain", other.name).stderr
    assert busy.name in engines("drain", "nowhere:1").stderr
    crowd.release()
    assert engines("drain", busy.name).stdout == f"{busy.name}: up, drained, 0 running\n"
    assert (
        answer.result().status == crowd.ask(task("holder", 0.2), says("Done."), user("On.")).result().status
    )
    assert (busy.arrived, other.arrived) == (["holder"], ["holder"])
    assert engines("drain", busy.name, "--undo").stdout == f"{busy.name}: up, 0 running\n"


def test_data_parallel_ranks_count_as_engines():
    engine = Gated()
    engine.pages["/metrics"] = "".join(
        f'vllm:cache_config_info{{engine="{rank}",kv_cache_size_tokens="{CACHE_TOKENS}"}} 1.0\n'
        for rank in "01"
    )
    with crowd_on([engine], 2 * CACHE_TOKENS) as crowd:
        answers = [crowd.occupy("first"), crowd.occupy("second")]
        crowd.release()
        assert [each.result().headers["x-agentmem-held-ms"] for each in answers] == ["0", "0"]
        assert sorted(each.headers["x-data-parallel-rank"] for each in engine.received) == ["0", "1"]
