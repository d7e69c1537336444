"""Random kills and stalls under load."""

import hashlib
import json
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from agentmem_bench.cluster import Cluster, Replica
from agentmem_bench.faults.agents import Agent, Model
from agentmem_bench.faults.history import Fault, History
from agentmem_bench.report import print_table
from agentmem_bench.scripted import ScriptedEngine
from agentmem_kv.http_client import Client

_REPLICAS = {"gateway": 2, "retriever": 2, "segment_store": 2}
_AGENTS = 6
# Faults overlap, so that both replicas of a service are sometimes down.
_LANES = 2
_PAUSE_S = 0.1
_BUDGET_TOKENS = 8000
_SETTLING_S = 6.0


@dataclass(frozen=True)
class _Planned:
    # An index into the replicas. The one past their end is PostgreSQL.
    target: int
    kind: str
    duration_s: float
    rest_s: float


def run(seed: int, faults: int, history_file: Path | None) -> bool:
    """Whether the promises held. The seed fixes faults and conversations, but not their interleaving."""
    history, model, stop = History(), Model(), threading.Event()
    with (
        ScriptedEngine(max_model_len=128_000) as engine,
        Cluster(engine.url, _REPLICAS, context_budget=_BUDGET_TOKENS) as cluster,
        ThreadPoolExecutor(_AGENTS + _LANES) as pool,
    ):
        engine.default, started = model.reply, time.monotonic()
        plan, injector = _plan(seed, faults, len(cluster.replicas) + 1), _Injector(cluster, history)

        def converse(worker: int) -> None:
            rng = random.Random(f"{seed} {worker}")
            for number in count():
                agent = Agent(f"agent-{seed}-{worker}-{number}", model)
                while not agent.finished:
                    if stop.wait(_PAUSE_S):
                        return
                    # As a load balancer would, it leaves out gateways that are known to be dead.
                    if alive := [each for each in cluster.of("gateway") if each.address not in injector.dead]:
                        gateway = rng.choice(alive)
                        history.attempts.append(agent.attempt(gateway.address, gateway.url))
                    engine.received.clear()

        agents = [pool.submit(converse, each) for each in range(_AGENTS)]
        try:
            for lane in [pool.submit(injector.inject, plan[at::_LANES]) for at in range(_LANES)]:
                lane.result()
            calm = time.monotonic() + _SETTLING_S
            time.sleep(_SETTLING_S + 2)
        finally:
            stop.set()
        for each in agents:
            each.result()
        with closing(Client(cluster.of("gateway")[0].url)) as client:
            violations = history.violations(
                lambda digits: (
                    hashlib.sha256(client.request("GET", f"/v1/refs/{digits}").content)
                    .hexdigest()
                    .startswith(digits)
                )
            )
        late = [each for each in history.attempts if each.started > calm]
        violations["Recovery with no restart"] = [
            f"{each.tag} is still degraded" for each in late if each.status != 200 or each.usage["degraded"]
        ] + ["no request was served at the end"] * (not late)
        violations["No unexpected error"] = [
            f"{each.service}: {line}"
            for each in cluster.replicas
            for line in cluster.log(each).splitlines()
            if "Traceback" in line
        ]
        _report(history, violations, time.monotonic() - started)
    if history_file:
        with history_file.open("w") as file:
            file.writelines(json.dumps(vars(each)) + "\n" for each in (*history.faults, *history.attempts))
    return not any(violations.values())


def _plan(seed: int, faults: int, targets: int) -> list[_Planned]:
    """Some stalls outlast every deadline but the retriever's."""
    rng = random.Random(seed)
    return [
        _Planned(
            rng.randrange(targets),
            rng.choice(["kill", "stall"]),
            rng.choice([0.2, 0.5, 1, 1, 2, 7]),
            rng.uniform(0.3, 1.5),
        )
        for _ in range(faults)
    ]


class _Injector:
    def __init__(self, cluster: Cluster, history: History) -> None:
        self._cluster, self._history = cluster, history
        self.dead: set[str] = set()
        self._busy: dict[int, threading.Lock] = defaultdict(threading.Lock)

    def inject(self, plan: list[_Planned]) -> None:
        replicas = self._cluster.replicas
        for each in plan:
            replica = replicas[each.target] if each.target < len(replicas) else None
            with self._busy[each.target]:
                fault = Fault(
                    each.kind,
                    replica.service if replica else "postgres",
                    replica.address if replica else "",
                    time.monotonic(),
                )
                self._history.faults.append(fault)
                (self._kill if each.kind == "kill" else self._stall)(replica, each.duration_s)
                fault.ended = time.monotonic()
            time.sleep(each.rest_s)

    def _stall(self, replica: Replica | None, duration_s: float) -> None:
        send = replica.process.send_signal if replica else self._cluster.postgres.send
        send(signal.SIGSTOP)
        time.sleep(duration_s)
        send(signal.SIGCONT)

    def _kill(self, replica: Replica | None, duration_s: float) -> None:
        (replica.process if replica else self._cluster.postgres).kill()
        self.dead.add(address := replica.address if replica else "")
        time.sleep(min(duration_s, 1))
        if replica:
            self._cluster.restart(replica)
        else:
            self._cluster.postgres.start()
        self.dead.discard(address)


def _report(history: History, violations: dict[str, list[str]], elapsed_s: float) -> None:
    made = Counter((each.service, each.kind) for each in history.faults)
    services = sorted({service for service, _ in made})
    print_table(
        ["Part", "Kills", "Stalls"], ([each, made[each, "kill"], made[each, "stall"]] for each in services)
    )
    answered = [each for each in history.attempts if each.status == 200]
    failed = Counter(history.excuse(each) for each in history.attempts if each.status != 200)
    figures = {
        "Duration": f"{elapsed_s:.0f} s",
        "Requests": len(history.attempts),
        "Answered": len(answered),
        "Answered, but degraded": sum(bool(each.usage["degraded"]) for each in answered),
        "Folds": sum("folded" in each.usage for each in answered),
        "Failed, in flight on a killed gateway": failed["killed gateway"],
        "Failed with 503, a reference to resolve while the store was down": failed["store down"],
        "Failed otherwise": failed[None],
        "Slowest request": f"{max(each.ended - each.started for each in history.attempts):.1f} s",
        "References that reached the engine": len(history.references()),
    }
    print_table(["Measure", "Value"], figures.items())
    print_table(["Check", "Violations"], ([name, len(found)] for name, found in violations.items()))
    for found in violations.values():
        print(*found[:10], sep="\n", end="\n" * bool(found))
