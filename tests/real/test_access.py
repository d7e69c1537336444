"""Keys, usage and limits over two gateways on PostgreSQL."""

import pytest

from agentmem_bench.cluster import Cluster
from tests.crowding import Gated
from tests.gateway.access.first_day import ROOT_KEY, ask, play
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
