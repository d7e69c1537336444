"""Keys, usage and limits over two gateways on PostgreSQL."""

import re

import pytest

from agentmem_bench.cluster import Cluster
from agentmem_bench.stack import Stack
from agentmem_cli.estimate import hardware
from tests.crowding import Gated
from tests.gateway.access.first_day import ROOT_KEY, ask, play
from tests.gateway.wire.dialects import DIALECTS
from tests.real.engines import BLOCK_TOKENS, MODEL
from tests.samples import TOOLS, steps, user
from tests.waiting import until

pytestmark = pytest.mark.real


def test_an_admin_s_first_day_on_two_gateways_and_then_a_start_without_the_store():
    with Gated() as engine, Cluster(engine.url, {"gateway": 2}, api_keys=ROOT_KEY) as cluster:
        gateways, (store,) = cluster.of("gateway"), cluster.of("segment_store")

        def restart():
            for gateway in gateways:
                gateway.process.terminate()
                gateway.process.wait()
                cluster.restart(gateway)
            return [each.url for each in gateways]

        key = play(engine, [each.url for each in gateways], restart)[0]["key"]
        store.process.kill()
        assert ask(gateways[0].url, key).status == 200
        cluster.restart(gateways[0])
        assert [ask(gateways[0].url, each).status for each in (key, "root", "wrong")] == [503, 200, 401]
        cluster.restart(store)
        until(lambda: ask(gateways[0].url, key).status == 200)


@pytest.mark.timeout(1200)
def test_the_report_s_prefill_is_what_vllm_counts_and_the_page_has_each_request_s_blocks(vllm):
    def computed():
        page = vllm[1].request("GET", "/metrics").content.decode()
        return float(re.search(r'prompt_tokens_by_source_total\{.*"local_compute".* (\S+)', page)[1])

    with Stack(vllm[0], profile="fast") as stack:
        before = computed()
        for path, dialect in DIALECTS.items():
            limit = {"max_output_tokens" if path == "/v1/responses" else "max_tokens": 4}
            for count in (1, 2):
                body = dialect.request(
                    {"model": MODEL, "tools": TOOLS, "messages": [user(path), *steps(count)]}
                )
                id_ = stack.client.request("POST", path, body | limit).headers["x-agentmem-request-id"]
            until(
                lambda id_=id_: stack.client.call(f"/ui/api/requests/{id_}")["rounds"][0].get("peak_blocks"),
                20,
            )
        total = stack.client.call("/v1/usage")["total"]
        assert (total["requests"], total["prefill_tokens"]) == (6, computed() - before)
        assert 0 < total["cached_tokens"] == total["prompt_tokens"] - total["prefill_tokens"]
        machine = hardware.of_engine(vllm[0], "", hardware.preset("h100"))
        assert (machine.name, machine.hardware.cache_tokens) == (
            MODEL,
            pytest.approx(300 * BLOCK_TOKENS, rel=0.01),
        )
