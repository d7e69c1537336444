"""Taking turns, with what a team really runs: vLLM, its router, and replicas of the gateway."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from agentmem_bench.cluster import Cluster
from agentmem_bench.fleet import peers
from agentmem_bench.fleet.real_gpu import RealGpu
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack
from agentmem_cli.simulation.gpu import Gpu, Hardware
from agentmem_kv.http_client import Client
from tests.bench.test_gpu import serve
from tests.crowding import CACHE_TOKENS, KEYS, Crowd, Gated, task
from tests.gateway.wire.dialects import DIALECTS
from tests.real.engines import BLOCK_TOKENS, MODEL, ROOT
from tests.samples import prose, says, user
from tests.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(1200)]


def test_the_model_of_a_gpu_finds_cached_what_vllm_finds(vllm):
    """Six conversations with one head outgrow the cache, of whose 300 blocks vLLM keeps one for itself."""
    chance, options = random.Random(0), {"model": MODEL, "max_tokens": 1, "cache_salt": secrets.token_hex(8)}
    gpu, pairs = Gpu(Hardware(cache_tokens=299 * BLOCK_TOKENS)), []

    def tokens(count):
        return chance.choices(range(100, 40_000), k=count)

    head = tokens(500)
    prompts = [head + tokens(1000) for _ in range(6)]
    for prompt in chance.choices(prompts, k=40):
        prompt += tokens(chance.randrange(50, 400))
        usage = vllm[1].call("/v1/completions", options | {"prompt": prompt})["usage"]
        ends = range(BLOCK_TOKENS, len(prompt) + 1, BLOCK_TOKENS)
        blocks = [(hash(tuple(prompt[:end])), BLOCK_TOKENS) for end in ends]
        pairs.append((usage["prompt_tokens_details"]["cached_tokens"], serve(gpu, *blocks).cached_tokens))
    print(pairs)
    assert sum(real < 1000 for real, _ in pairs[10:]) >= 2
    assert max(abs(real - modelled) for real, modelled in pairs) <= 2 * BLOCK_TOKENS


@pytest.mark.parametrize("path", DIALECTS)
def test_behind_vllm_s_router_a_conversation_stays_with_its_prefix(routed, path):
    for number in range(4):
        history = [task(f"{path} {number}", 0.1)]
        for at in range(3):
            assert routed.ask(*history, path=path).result().status == 200
            history += [says("Done."), user(f"Go on with part {at}.")]
        assert sorted(each.arrived.count(f"{path} {number}") for each in routed.engines) == [0, 3]


@pytest.fixture(scope="module")
def routed():
    with (
        Gated() as one,
        Gated() as two,
        peers.router(ROOT / ".venv-schedulers/bin", [one.url, two.url], "--policy", "consistent_hash") as url,
        Stack(url, profile="fast", api_keys=KEYS) as stack,
        ThreadPoolExecutor() as threads,
    ):
        yield Crowd([one, two], stack, threads)


def test_replicas_share_the_seats_and_a_killed_one_leaks_none():
    with (
        Gated() as engine,
        Cluster(engine.url, {"gateway": 2}, api_keys=KEYS) as cluster,
        closing(Client(cluster.of("gateway")[1].url)) as client,
        ThreadPoolExecutor() as threads,
    ):
        doomed, other = (
            Crowd([engine], SimpleNamespace(url=each.url, client=client), threads)
            for each in cluster.of("gateway")
        )
        engine.gates = doomed.gates
        until(lambda: other.figures.get("room_tokens") == CACHE_TOKENS)
        try:
            doomed.occupy()
            doomed.queue("lost")
            waiting = other.queue("third")
            cluster.of("gateway")[0].process.kill()
            assert (waiting.result(20).status, engine.arrived) == (200, ["holder", "third"])
            assert [seat for seat in other.figures["seats"] if seat["state"] != "idle"] == []
        finally:
            doomed.release()


def test_the_fleet_s_replies_are_the_recorded_ones_and_their_usage_is_vllm_s(vllm):
    request = {"messages": [user(prose(5))]}
    counted = vllm[1].call("/tokenize", request)["count"]
    for _ in range(2):  # A later run finds nothing of an earlier one.
        with ScriptedEngine(gpu=RealGpu(vllm[0])) as engine, closing(Client(engine.url)) as client:
            replies = [client.call("/v1/chat/completions", request) for _ in range(2)]
            assert b"vllm:cache_config_info" in client.request("GET", "/metrics").content
        assert {each["choices"][0]["message"]["content"] for each in replies} == {"Done."}
        assert [
            (each["usage"]["prompt_tokens"], each["usage"]["prompt_tokens_details"]["cached_tokens"])
            for each in replies
        ] == [(counted, 0), (counted, (counted - 1) // BLOCK_TOKENS * BLOCK_TOKENS)]
