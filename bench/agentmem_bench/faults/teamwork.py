"""Many agents work through dependent actions while they, and their gateways, are killed."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any

from agentmem_bench.cluster import Cluster
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_bench.stack import Stack, free_port
from agentmem_kv.errors import AgentMemError, Unavailable
from agentmem_kv.http_client import Client
from agentmem_kv.text import JsonObject

_SCOPE = "work"
_TTL_S = 3.0
# Of the claims, the share whose agent dies, and the share whose agent stalls and then tries to complete.
_DEATHS, _STALLS = 0.02, 0.02
_ACTIONS_PER_KILL = 200
_LIMIT_S = 500


@dataclass
class _History:
    # By action: the tokens with which a completion was accepted.
    accepted: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    claims: list[JsonObject] = field(default_factory=list)
    sent: set[str] = field(default_factory=set)
    faults: Counter[str] = field(default_factory=Counter)
    violations: list[str] = field(default_factory=list)


class _Caller:
    """It sends a request again, to the next gateway, until one answers."""

    def __init__(self, urls: Sequence[str], first: int, deadline: float) -> None:
        self._clients, self._deadline = [Client(url, timeout_s=20) for url in urls], deadline
        self._next = itertools.islice(itertools.cycle(self._clients), first, None)

    def __call__(self, method: str, path: str, body: JsonObject | None = None) -> tuple[int, Any]:
        while time.monotonic() < self._deadline:
            with suppress(Unavailable):
                if (response := next(self._next).request(method, f"/v1/{path}", body)).status < 500:
                    return response.status, response.json() if response.content else None
            time.sleep(0.05)
        raise AgentMemError(f"The work was not done within {_LIMIT_S} s")

    def close(self) -> None:
        for client in self._clients:
            client.close()


def _work(call: _Caller, name: str, history: _History, count: int, rng: random.Random) -> None:
    while len(history.accepted) < count:
        status, action = call(
            "POST", "actions/claim", {"scope": _SCOPE, "agent": name, "ttl_seconds": _TTL_S, "wait": 1}
        )
        if status == 204:
            continue
        history.claims.append(action)
        for earlier in action["after"]:
            if call("GET", f"actions/{earlier}")[1]["status"] != "done":
                history.violations.append(f"{action['title']} was claimed before {earlier} was done")
        if (luck := rng.random()) < _DEATHS:  # A killed agent only falls silent.
            history.faults["agents"] += 1
            continue
        if is_stalled := luck < _DEATHS + _STALLS:
            history.faults["stalls"] += 1
            time.sleep(_TTL_S + 0.2)
        if call("POST", f"actions/{action['id']}/complete", {"token": action["token"]})[0] == 200:
            history.violations += [f"An expired holder completed {action['title']}"] * is_stalled
            signal = {"scope": _SCOPE, "agent": name, "text": action["id"], "key": str(action["token"])}
            history.sent.add(call("POST", "signals", signal)[1]["id"])
            history.accepted[action["id"]].add(action["token"])


def _listen(call: _Caller, is_over: threading.Event) -> list[str]:
    heard, cursor = list[str](), 0
    while True:
        was_over = is_over.is_set()
        answer = call("GET", f"signals?scope={_SCOPE}&agent=listener&wait=1&cursor={cursor}")[1]
        heard, cursor = heard + [signal["id"] for signal in answer["signals"]], answer["cursor"]
        if was_over and not answer["signals"]:
            return heard


def _exercise(
    urls: Sequence[str], kill: Callable[[int], None], count: int, agents: int, seed: int
) -> _History:
    rng, history, is_over, deadline = (
        random.Random(seed),
        _History(),
        threading.Event(),
        time.monotonic() + _LIMIT_S,
    )
    with ExitStack() as stack, ThreadPoolExecutor(agents + 1) as threads:
        stack.callback(is_over.set)
        call, listener, *callers = (
            stack.enter_context(closing(_Caller(urls, at, deadline))) for at in range(agents + 2)
        )
        ids = list[str]()
        for number in range(count):
            after = rng.sample(ids[-100:], min(len(ids), rng.randint(0, 3)))
            new = {"scope": _SCOPE, "title": f"Step {number}", "priority": rng.randint(0, 5), "after": after}
            ids.append(call("POST", "actions", new)[1]["id"])
        listening = threads.submit(_listen, listener, is_over)
        working = [
            threads.submit(_work, caller, f"agent-{at}", history, count, random.Random(rng.random()))
            for at, caller in enumerate(callers)
        ]
        while not any(future.done() for future in working):
            if len(history.accepted) >= (history.faults["gateways"] + 0.5) * _ACTIONS_PER_KILL:
                kill(history.faults["gateways"])
                history.faults["gateways"] += 1
            time.sleep(0.05)
        try:
            for future in working:
                future.result()
        finally:
            is_over.set()
        heard = listening.result()
        done = {
            action["id"]: action
            for action in call("GET", f"actions?scope={_SCOPE}&status=done&limit=1000")[1]["actions"]
        }
    checks = {
        "An action was completed twice, or not at all": all(len(history.accepted[one]) == 1 for one in ids),
        "An action is not done in the store": done.keys() == set(ids),
        "An action ended before one that it waits on": all(
            one["ended_ms"] >= done.get(earlier, one)["ended_ms"]
            for one in done.values()
            for earlier in one["after"]
        ),
        "Two claims had one token": len({claim["token"] for claim in history.claims}) == len(history.claims),
        "A signal was lost or repeated": sorted(heard) == sorted(history.sent) and len(heard) == count,
    }
    history.violations += (text for text, holds in checks.items() if not holds)
    return history


def run(database: str, count: int = 1000, agents: int = 20, seed: int = 1) -> bool:
    """On PostgreSQL, one of two gateways and stores is killed. On SQLite, all services are."""
    started = time.monotonic()
    with ExitStack() as stack:
        engine = stack.enter_context(ScriptedEngine())
        if database == "postgres":
            cluster = stack.enter_context(Cluster(engine.url, {"gateway": 2, "segment_store": 2}))
            urls = [gateway.url for gateway in cluster.of("gateway")]

            def kill(number: int) -> None:
                for service in ("gateway", "segment_store"):
                    cluster.restart(cluster.of(service)[number % 2])
        else:
            single = stack.enter_context(Stack(engine.url, profile="fast", http_port=free_port()))
            urls = [single.url]

            def kill(number: int) -> None:
                single.kill()
                single.start()

        history = _exercise(urls, kill, count, agents, seed)
    faults = [history.faults[name] for name in ("agents", "stalls", "gateways")]
    print_table(
        [
            "Database",
            "Actions",
            "Claims",
            "Agents' deaths",
            "Expired completions refused",
            "Kills",
            "Violations",
            "Time",
        ],
        [
            [
                database,
                count,
                len(history.claims),
                *faults,
                len(history.violations),
                f"{time.monotonic() - started:.0f} s",
            ]
        ],
    )
    print(*history.violations[:20], sep="\n")
    return not history.violations and all(faults)
