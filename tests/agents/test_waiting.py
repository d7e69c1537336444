"""Real agents outlast the longest hold, with the default settings."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agentmem_kv.settings import Settings
from tests.agents.test_agents import AGENTS, only_loopback, run_agent  # noqa: F401
from tests.crowding import KEYS, Gated, crowd_on
from tests.samples import says

pytestmark = [pytest.mark.agents, pytest.mark.timeout(900)]
NAMES = ("claude", "codex", "opencode")


def test_each_agent_waits_out_the_longest_hold_and_sends_its_request_once(tmp_path):
    engine, max_hold_s = Gated(100_000), Settings().max_hold_s
    engine.default = says("All is well.")
    keys = ",".join([KEYS, "dummy-key:acme:agents"])
    with crowd_on([engine], api_keys=keys) as crowd, ThreadPoolExecutor() as threads:

        def work(name):
            (folder := tmp_path / name).mkdir()
            return run_agent(crowd.stack, folder, name, *AGENTS[name][0], timeout_s=2 * max_hold_s)

        crowd.occupy(share=4.8)
        for done in threads.map(work, NAMES):
            assert (done.returncode, "All is well." in done.stdout) == (0, True), done.stderr[-2000:]
        figures = crowd.admin("GET", "/v1/kv?window_s=900").json()["pressure"]
        assert (figures["overdue_requests"], figures["held_requests"]) == (3, 3)
        assert figures["held_ms"] >= 3 * 1000 * max_hold_s
        assert sum(bool(each.body.get("tools")) for each in engine.received) == 3
        requests = crowd.admin("GET", "/ui/api/requests").json()["requests"]
        assert {each["status"] for each in requests} == {200}
