"""The store on a small file system of its own, which fills up."""

import base64
import random
from contextlib import suppress
from pathlib import Path

import pytest

from agentmem_bench.stack import Stack
from tests.conftest import Agent
from tests.samples import lookup, reference, steps, user
from tests.waiting import until

pytestmark = pytest.mark.real

MOUNTED = 'mkdir "$AGENTMEM_DATA_DIR" && mount -t tmpfs -o size=16m tmpfs "$AGENTMEM_DATA_DIR" && exec "$@"'


def noise(seed, size_bytes=150_000):
    """It does not compress, and is too long to pass whole."""
    return base64.encodebytes(random.Random(seed).randbytes(size_bytes)).decode()


def fill(stack):
    """As another program would."""
    with (
        suppress(OSError),
        Path(f"/proc/{stack.process.pid}/root{stack.data_dir}/other").open("ab", 0) as file,
    ):
        while True:
            file.write(bytes(4096))


def test_a_full_disk_is_named_and_deleting_makes_room(engine):
    stack, scope = Stack(engine.url, profile="fast"), {"x-agentmem-scope": "team"}
    stack.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNTED, "sh"]
    with stack:
        agent, client = Agent(stack, engine), stack.client

        def is_stored(seed):
            return agent.post(lookup(noise(seed), f"Task {seed}")).status == 200

        fact = client.call("/v1/memories", {"scope": "team", "text": "Lunch is at noon"})
        conversation = agent.post(lookup(noise("first"))).headers["x-agentmem-conversation"]
        seeds = iter(range(1000))
        paths = [f"/v1/refs/{reference(noise(0))[6:]}", f"/v1/memories/{fact['id']}"]
        for path in (*paths, f"/v1/conversations/{conversation}", "/v1/tenant"):
            while is_stored(next(seeds)):
                pass
            fill(stack)
            agent.post([user("This episode waits for room")], headers=scope)
            assert "disk is full" in until(lambda: client.call("/health").get("reason"))
            for refused in (
                client.request("POST", "/v1/memories", {"scope": "team", "text": noise("memory")[:90_000]}),
                agent.post([user("Go"), *steps(400)]),
            ):
                assert (refused.status, "disk is full" in refused.json()["error"]["message"]) == (503, True)
            assert client.request("DELETE", path).status == 204
        assert is_stored("last")
        until(lambda: client.call("/health") == {"status": "ok"})
        assert "Traceback" not in stack.log
