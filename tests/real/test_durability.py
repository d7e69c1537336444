"""An original is synced to disk before the engine sees its reference.

A kill cannot show this, because the page cache outlives the process. So the test reads the system
calls of all five services, with each sync slowed down so that a gateway that does not wait gets ahead.
"""

import hashlib
import re

import pytest

from agentmem_bench.stack import Stack
from tests.conftest import Agent
from tests.samples import lookup, orders_json, steps, user
from tests.waiting import until

pytestmark = pytest.mark.real

STRACE = [
    *(
        "strace",
        "--daemonize",
        "--follow-forks",
        "--seccomp-bpf",
        "--decode-fds=path",
        "--string-limit=200000",
    ),
    "--trace=pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg",
    "--inject=fsync,fdatasync:delay_enter=200ms",
]
WAL = "store.sqlite-wal>"


def synced_when_shown(calls, digest):
    """Whether a sync of the log began after the original was written, and ended before it was shown."""
    written = next(at for at, call in enumerate(calls) if WAL in call and digest in call)
    shown = next(
        at
        for at, call in enumerate(calls)
        if "messages" in call and f"mem://{digest[:12]}" in call and "cache_salt" in call
    )
    syncing = set()
    for call in calls[written:shown]:
        thread = call.split()[0]
        if re.match(r"\d+ +f(data)?sync\(", call) and WAL in call:
            syncing.add(thread)
        # strace ends the call on the same line, or on the thread's next one if other calls came between.
        if thread in syncing and re.search(r"\) += 0", call):
            return True
    return False


@pytest.mark.parametrize(
    "messages",
    [lookup(orders_json()), [user("A long run."), *steps(50)]],
    ids=["a view", "a fold"],
)
def test_an_original_is_on_disk_before_the_engine_sees_its_reference(engine, tmp_path, messages):
    stack = Stack(engine.url, profile="fast", context_budget=4000)
    stack.launcher = [*STRACE, f"--output={tmp_path / 'calls'}"]
    with stack:
        agent = Agent(stack, engine)
        agent.chat([user("The first write syncs the log's header, whatever it writes.")])
        agent.chat(messages)
        references = set(re.findall(r"mem://(\w{12})", str(agent.seen)))
        originals = [stack.client.request("GET", f"/v1/refs/{digits}").content for digits in references]
    until(lambda: re.search(rf"^{stack.process.pid} +\+\+\+ exited", (tmp_path / "calls").read_text(), re.M))
    calls = (tmp_path / "calls").read_text().splitlines()
    assert {synced_when_shown(calls, hashlib.sha256(text).hexdigest()) for text in originals} == {True}
